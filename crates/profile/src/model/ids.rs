//! The numbers by which records refer to the entries of a profile's tables.

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub(crate) u32);

        impl $name {
            #[inline]
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

ids! {
    /// The default is the empty string.
    StringId,
    ModuleId,
    FrameId,
    /// A frame and its callers. The default is the empty stack.
    StackId,
    ThreadId,
}

impl StackId {
    pub const EMPTY: StackId = StackId(0);
}
