//! What a stack means: its functions' names, which of them matter, and whether it waits for work.

pub(crate) mod focus;
pub(crate) mod idle;
mod library;
pub(crate) mod named;
pub(crate) mod origin;
mod runtime_focus;
pub(crate) mod subject;
