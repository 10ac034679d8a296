//! Code to test on.

use std::{ops::Range, rc::Rc};

use super::isa::{Comeback, Followed, Image, Isa, Way};

pub const START: u64 = 0x1000;
/// A function that never returns.
pub const ABORT: u64 = 0x2000;

/// One function without unwind data, and whatever follows it.
pub struct Sample {
    pub isa: Isa,
    pub bytes: Vec<u8>,
    pub len: usize,
    pub landing_pads: Vec<u64>,
}

impl Image for Sample {
    fn read(&self, range: Range<u64>) -> Option<Vec<u8>> {
        self.bytes.get(range.start.checked_sub(START)? as usize..(range.end - START) as usize).map(Vec::from)
    }

    fn is_position_independent(&self) -> bool {
        true
    }

    fn piece_around(&mut self, _: u64) -> Option<Range<u64>> {
        None
    }

    fn has_frame(&mut self, _: u64) -> Option<bool> {
        None
    }

    fn landing_pads(&mut self, _: &Range<u64>) -> Option<Vec<u64>> {
        Some(self.landing_pads.clone())
    }

    fn comeback(&mut self, callee: u64) -> Comeback {
        if callee == ABORT { Comeback::Never } else { Comeback::Usual }
    }
}

impl Sample {
    pub fn body(&mut self) -> Rc<dyn Followed> {
        (self.isa.follow)(START..START + self.len as u64, None, false, self).unwrap()
    }

    /// The offsets of the returns and escapes, and whether they are all.
    pub fn exits(&mut self) -> (Vec<u64>, bool) {
        let (ways, is_complete) = self.body().ways_out();
        let exits = ways.iter().filter(|(_, way)| matches!(way, Way::Return | Way::Escape));
        (exits.map(|(place, _)| place.address - START).collect(), is_complete)
    }
}
