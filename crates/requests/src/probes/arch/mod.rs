//! Everything that knows registers and instructions. An architecture is a folder that provides the names below.

mod x86_64;

pub use x86_64::{
    flow::{Body, Image},
    instructions::Comeback,
    operands::{DIRECT_CALL, POINTER_ROTATION, ProbePoint, SP},
    probe_points::Way,
};
pub(crate) use x86_64::{instructions, operands};
