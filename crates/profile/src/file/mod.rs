//! The bytes of a profile, which `docs/reference/format.md` describes.

mod chunk;
pub(crate) mod damage;
mod decode;
pub(crate) mod encode;
mod kind;
mod read;
pub(crate) mod wire;
