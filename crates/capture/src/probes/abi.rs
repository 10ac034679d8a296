//! What the recorder and the program on uprobes share. `bpf/probes.h` is its twin and has the comments.

use dawdle_probes::{Fetch, Hit, MAX_FETCHES, MAX_STEPS, MAX_TEXTS, Operation, Rewind, SavedCall, Site, Step};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

const NO_FETCH: u8 = 255;
const HAS_TEXT: u8 = 1;
const IS_CUT: u8 = 2;
const IS_GUESS: u8 = 4;

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct StepEntry {
    add: i32,
    /// Whether it adds the guess, whether it loads, its bytes, and whether it is signed.
    manner: [u8; 4],
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct FetchEntry {
    offset: i64,
    /// The base, the index, the scale and the number of steps.
    shape: [u8; 4],
    unused: u32,
    steps: [StepEntry; MAX_STEPS],
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct SiteEntry {
    fetches: [FetchEntry; MAX_FETCHES],
    guess: u16,
    searches: u8,
    lacks_offset: u8,
    fetch_count: u8,
    text_count: u8,
    rewind: u8,
    function: u8,
    texts: [[u8; 2]; MAX_TEXTS],
    depth: i32,
    /// Whether it saves, repeats and restores, and whether it is Go's.
    call: [u8; 4],
}

/// The text follows.
#[derive(FromBytes)]
#[repr(C)]
pub struct HitHeader {
    time: u64,
    image: u64,
    pc: u64,
    values: [u64; MAX_FETCHES],
    pid: u32,
    tid: u32,
    site: u32,
    pub lost: u32,
    pub spent_ns: u32,
    guess: u16,
    failed: u8,
    flags: u8,
}

const _: () = assert!(size_of::<SiteEntry>() == 536 && size_of::<HitHeader>() == 112);

impl SiteEntry {
    pub fn new(site: &Site) -> SiteEntry {
        let SavedCall { function, depth, is_go, saves, repeats, restores } = site.call.unwrap_or_default();
        let mut entry = SiteEntry {
            function,
            depth: depth as i32,
            call: [saves, repeats, restores, is_go].map(u8::from),
            searches: site.searches.into(),
            lacks_offset: site.lacks_offset().into(),
            fetch_count: site.fetches.len() as u8,
            text_count: site.texts.len() as u8,
            rewind: match site.rewind {
                Rewind::Never => 0,
                Rewind::Always => 1,
                Rewind::UnlessPushed(register) => 2 + register,
            },
            ..SiteEntry::new_zeroed()
        };
        for (into, Fetch { base, index, scale, offset, steps }) in entry.fetches.iter_mut().zip(&site.fetches) {
            (into.offset, into.shape) = (*offset, [*base, *index, *scale, steps.len() as u8]);
            for (into, &Step { add, adds_guess, operation, bytes, is_signed }) in into.steps.iter_mut().zip(steps) {
                let loads = operation == Operation::Load;
                *into = StepEntry { add, manner: [adds_guess.into(), loads.into(), bytes, is_signed.into()] };
            }
        }
        for (into, (start, len)) in entry.texts.iter_mut().zip(&site.texts) {
            *into = [*start, len.unwrap_or(NO_FETCH)];
        }
        entry
    }

    /// Its search is over. Without a guess it reads no text, and nothing that would rest on one.
    pub fn settled(mut self, guess: Option<u32>) -> SiteEntry {
        (self.searches, self.guess) = (0, guess.unwrap_or(0) as u16);
        if guess.is_none() {
            self.text_count = 0;
            let guesses = |fetch: &&mut FetchEntry| fetch.steps.iter().any(|step| step.manner[0] != 0);
            self.fetches.iter_mut().filter(guesses).for_each(FromZeros::zero);
        }
        self
    }
}

impl HitHeader {
    /// `clock_offset` is how far the recorder's clock is ahead of the kernel's.
    pub fn hit<'a>(&self, text: &'a [u8], clock_offset: i64) -> Hit<'a> {
        let HitHeader { image, pc, values, pid, tid, site, failed, flags, .. } = *self;
        let (time, is_cut) = (self.time.saturating_add_signed(clock_offset), flags & IS_CUT != 0);
        let (guess, text) =
            ((flags & IS_GUESS != 0).then_some(self.guess.into()), (flags & HAS_TEXT != 0).then_some(text));
        Hit { time, pid, tid, image, site, guess, pc, values, failed, text, is_cut }
    }
}
