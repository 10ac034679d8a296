//! A short way to declare the protobuf messages that are written.

/// Each field is its prost attributes in brackets, its name and its type.
macro_rules! messages {
    ($($(#[$doc:meta])* $name:ident { $([$($wire:tt)*] $field:ident: $type:ty,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, PartialEq, prost::Message)]
        pub struct $name {
            $(#[prost($($wire)*)] pub $field: $type,)*
        }
    )*};
}

pub(crate) use messages;
