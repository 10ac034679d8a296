//! What the recorder and the program on uprobes share. `bpf/common/probes_abi.h` has the comments.

use dawdle_requests::probes::{
    Fetch, Hit, MAX_FETCHES, MAX_STEPS, MAX_TEXTS, Operation, Rewind, SavedCall, Site, Step,
};
use zerocopy::FromZeros;

use crate::bpf::shared::{constants, structures};

structures! {
    "step" StepEntry { add: i32, adds_guess: u8, loads: u8, bytes: u8, is_signed: u8, }
    "fetch" FetchEntry {
        offset: i64, base: u8, index: u8, scale: u8, step_count: u8, unused: u32, steps: [StepEntry; MAX_STEPS],
    }
    "site" SiteEntry {
        fetches: [FetchEntry; MAX_FETCHES], guess: u16, searches: u8, lacks_offset: u8, fetch_count: u8, text_count: u8,
        rewind: u8, function: u8, texts: [[u8; 2]; MAX_TEXTS], depth: i32, saves: u8, repeats: u8, restores: u8, is_go: u8,
    }
    "hit_header" HitHeader {
        time: u64, image: u64, pc: u64, values: [u64; MAX_FETCHES], pid: u32, tid: u32, site: u32, lost: u32,
        spent_ns: u32, guess: u16, failed: u8, flags: u8,
    }
}

constants! {
    fetch "": u8 { NO_FETCH = 255 }
    flag "": u8 { HAS_TEXT = 1, IS_CUT = 2, IS_GUESS = 4 }
    plaintext "": u16 { HAS_PLAINTEXT = 1, WRITES_PLAINTEXT = 2, COUNTS_APART = 4 }
    rewind "REWIND_": u8 { NEVER = 0, ALWAYS = 1, UNLESS_PUSHED = 2 }
}

impl SiteEntry {
    pub fn new(site: &Site) -> SiteEntry {
        let SavedCall { function, depth, is_go, saves, repeats, restores } = site.call.unwrap_or_default();
        let mut entry = SiteEntry {
            function,
            depth: depth as i32,
            saves: saves.into(),
            repeats: repeats.into(),
            restores: restores.into(),
            is_go: is_go.into(),
            searches: site.searches.into(),
            lacks_offset: site.lacks_offset().into(),
            fetch_count: site.fetches.len() as u8,
            text_count: site.texts.len() as u8,
            rewind: match site.rewind {
                Rewind::Never => rewind::NEVER,
                Rewind::Always => rewind::ALWAYS,
                Rewind::UnlessPushed(register) => rewind::UNLESS_PUSHED + register,
            },
            guess: site.plaintext.map_or(0, |it| {
                plaintext::HAS_PLAINTEXT
                    + u16::from(it.is_write) * plaintext::WRITES_PLAINTEXT
                    + u16::from(it.counts_apart) * plaintext::COUNTS_APART
            }),
            ..SiteEntry::new_zeroed()
        };
        for (into, Fetch { base, index, scale, offset, steps }) in entry.fetches.iter_mut().zip(&site.fetches) {
            (into.offset, into.base, into.index, into.scale) = (*offset, *base, *index, *scale);
            into.step_count = steps.len() as u8;
            for (into, &Step { add, adds_guess, operation, bytes, is_signed }) in into.steps.iter_mut().zip(steps) {
                let loads = operation == Operation::Load;
                *into = StepEntry {
                    add,
                    adds_guess: adds_guess.into(),
                    loads: loads.into(),
                    bytes,
                    is_signed: is_signed.into(),
                };
            }
        }
        for (into, (start, len)) in entry.texts.iter_mut().zip(&site.texts) {
            *into = [*start, len.unwrap_or(fetch::NO_FETCH)];
        }
        entry
    }

    /// Its search is over. Without a guess it reads no text, and nothing that would rest on one.
    pub fn settled(mut self, guess: Option<u32>) -> SiteEntry {
        (self.searches, self.guess) = (0, guess.unwrap_or(0) as u16);
        if guess.is_none() {
            self.text_count = 0;
            let guesses = |fetch: &&mut FetchEntry| fetch.steps.iter().any(|step| step.adds_guess != 0);
            self.fetches.iter_mut().filter(guesses).for_each(FromZeros::zero);
        }
        self
    }
}

impl HitHeader {
    /// `clock_offset` is how far the recorder's clock is ahead of the kernel's.
    pub fn hit<'a>(&self, text: &'a [u8], clock_offset: i64) -> Hit<'a> {
        let HitHeader { image, pc, values, pid, tid, site, failed, flags, .. } = *self;
        let (time, is_cut) = (self.time.saturating_add_signed(clock_offset), flags & flag::IS_CUT != 0);
        let (guess, text) =
            ((flags & flag::IS_GUESS != 0).then_some(self.guess.into()), (flags & flag::HAS_TEXT != 0).then_some(text));
        Hit { time, pid, tid, image, site, guess, pc, values, failed, text, is_cut }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_field_and_number_is_as_in_the_c() {
        let bases =
            [("BASE_PC", Fetch::PC), ("BASE_ZERO", Fetch::ZERO)].map(|(name, base)| format!("{name} == {base}"));
        crate::bpf::shared::assert_in_c("common/probes_abi.h", [layout(), numbers(), bases.into()].concat());
    }
}
