//! Which sources of rules to use.

use crate::rule::Entry;

/// Which sources a table may use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Method {
    /// Each in turn, then the code itself, then the frame pointer.
    #[default]
    Auto,
    Sframe,
    EhFrame,
    /// Frame pointers, with tables only to recognise outermost frames and signals.
    FramePointer,
}

impl Method {
    /// The rule for code of which nothing is known, such as a JIT compiler's.
    pub fn last_resort(self) -> Entry {
        match self {
            Method::Auto | Method::FramePointer => Entry::FRAME_POINTER,
            Method::Sframe | Method::EhFrame => Entry::UNKNOWN,
        }
    }
}
