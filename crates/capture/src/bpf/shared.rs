//! Declaring what Rust shares with the C in `bpf/`, in a way that lets a test compare the two.

/// Structures, each after its name in C. `layout` gives C's assertions on the offset and size of every field.
macro_rules! structures {
    ($($c_name:literal $name:ident { $($field:ident: $type:ty,)* })*) => {
        $(
            #[derive(Clone, Copy, zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)]
            #[repr(C)]
            pub struct $name {
                $(pub $field: $type,)*
            }
        )*

        #[cfg(test)]
        fn layout() -> Vec<String> {
            let mut claims = Vec::new();
            $(
                let c_type = format!("struct {}", $c_name);
                claims.push(format!("sizeof({c_type}) == {}", size_of::<$name>()));
                $(
                    let (field, offset) = (stringify!($field), std::mem::offset_of!($name, $field));
                    claims.push(format!("__builtin_offsetof({c_type}, {field}) == {offset}"));
                    claims.push(format!("sizeof((({c_type} *)0)->{field}) == {}", size_of::<$type>()));
                )*
            )*
            claims
        }
    };
}

/// Constants, in a module each, with the prefix that their names have in C. `numbers` gives C's assertions on them.
macro_rules! constants {
    ($($module:ident $prefix:literal: $type:ty { $($name:ident = $number:expr),* $(,)? })*) => {
        $(pub mod $module {
            $(pub const $name: $type = $number;)*
        })*

        #[cfg(test)]
        fn numbers() -> Vec<String> {
            vec![$($(format!("{}{} == {}", $prefix, stringify!($name), $module::$name),)*)*]
        }
    };
}

pub(crate) use constants;
pub(crate) use structures;

/// Has clang check each claim against a header of `bpf/`.
#[cfg(test)]
pub fn assert_in_c(header: &str, claims: impl IntoIterator<Item = String>) {
    use std::{
        io::Write,
        process::{Command, Stdio},
    };

    let mut clang = Command::new("clang-19");
    clang.args([
        "-target",
        "bpfel",
        "-fsyntax-only",
        &format!("-DFOR_{}", std::env::consts::ARCH),
        "-xc",
        "-",
        "-I",
        concat!(env!("CARGO_MANIFEST_DIR"), "/../../bpf"),
    ]);
    let Ok(mut clang) = clang.stdin(Stdio::piped()).spawn() else {
        assert_ne!(std::env::var("CI").as_deref(), Ok("true"), "this test needs clang-19");
        return eprintln!("skipped: this test needs clang-19");
    };
    let asserts = String::from_iter(claims.into_iter().map(|claim| format!("_Static_assert({claim}, \"\");\n")));
    write!(clang.stdin.take().unwrap(), "#include \"{header}\"\n{asserts}").unwrap();
    assert!(clang.wait().unwrap().success(), "Rust and {header} differ");
}
