//! The bound on what all open requests hold together.

use dawdle_profile::Request;

/// Of all open requests together; a request that needs more is marked as partial.
const MAX_STINTS: usize = 1 << 20;

/// What all processes' open requests hold, so that the total can be bounded.
#[derive(Default)]
pub(crate) struct Capacity {
    pub requests: usize,
    pub stints: usize,
    /// The limits are halved this many times.
    pub shrink: u32,
}

impl Capacity {
    pub fn reduced() -> Capacity {
        Capacity { shrink: 2, ..Capacity::default() }
    }

    pub(super) fn has_room_for_stint(&self) -> bool {
        self.stints < MAX_STINTS >> self.shrink
    }

    pub(super) fn release(&mut self, request: &Request) {
        self.requests -= 1;
        self.stints -= request.stints.len() + request.wakes.len() + request.calls.len();
    }
}
