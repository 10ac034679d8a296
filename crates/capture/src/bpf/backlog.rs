//! What has been read from the rings and not yet passed on.

use dawdle_events::{Input, Rest};
use rustc_hash::FxHashMap;
use zerocopy::FromBytes;

use super::{
    abi,
    decode::{Decoder, Written},
};

/// So many inputs may wait in memory while the recorder catches up, in some 300 MB.
pub const MOST_HELD: usize = 500_000;
/// A long round would outlast the small rings of a large machine.
const INPUTS_BETWEEN_READS: usize = 8192;

/// An address and the bytes there.
type Page = (u64, Box<[u8]>);

/// A CPU, and the number of a copy made there.
type CopyId = (u32, u32);

/// What an event says of its thread's running time.
#[derive(Clone, Copy, Default)]
pub struct Running {
    pub cpu_time_ns: u64,
    /// Those before a sample that were let pass, because walks took too long.
    pub rested_ticks: u16,
}

pub struct Backlog {
    pub decoder: Decoder,
    pub inputs: Vec<(Input, Running)>,
    /// The events read in this round that have a copy, by their place among the inputs.
    unfinished: Vec<(usize, CopyId)>,
    /// With the round in which the first page came. A copy's event comes after them.
    pages: FxHashMap<CopyId, (u64, Vec<Page>)>,
    round: u64,
    /// Some event refers to generated code that has to be named while it is there.
    pub has_new_code: bool,
}

impl Backlog {
    pub fn new(decoder: Decoder) -> Backlog {
        let (inputs, unfinished, pages) = Default::default();
        Backlog { decoder, inputs, unfinished, pages, round: 0, has_new_code: false }
    }

    /// Passes on what happened before `horizon`. `read` empties the rings, at first and then now and again.
    pub fn drain(&mut self, horizon: u64, mut read: impl FnMut(&mut Backlog), mut visit: impl FnMut(Input, Running)) {
        read(self);
        // Inputs are large, so it is their places that are sorted. Those of each ring are in order already.
        let times = (0..).zip(&self.inputs).map(|(place, (input, _))| (input.time(), place));
        let mut order: Vec<(u64, usize)> = times.filter(|&(time, _)| time < horizon).collect();
        order.sort_by_key(|&(time, _)| time);
        for (passed, (_, place)) in (1..).zip(order) {
            let (input, running) = &mut self.inputs[place];
            visit(std::mem::replace(input, Input::SideBandLost { time: 0 }), *running);
            if passed % INPUTS_BETWEEN_READS == 0 && self.inputs.len() < MOST_HELD + passed {
                read(self);
            }
        }
        self.inputs.retain(|(input, _)| !matches!(input, Input::SideBandLost { time: 0 }));
    }

    /// Whether it has something that the tables are waiting for.
    pub fn take_urgency(&mut self) -> bool {
        let is_urgent = |(input, _): &(Input, Running)| match input {
            Input::Event(event) => matches!(event.context.stack.rest, Rest::Unfinished(_)),
            Input::Request(_) | Input::Transfer(_) | Input::Code(_) | Input::Readying(_) => false,
            _ => true,
        };
        std::mem::take(&mut self.has_new_code) && !self.inputs.is_empty()
            || self.inputs.iter().any(is_urgent)
            || !self.pages.is_empty()
    }

    pub fn add_event(&mut self, mut bytes: &[u8]) {
        if let Some(read) = self.decoder.socket_read(bytes) {
            return self.inputs.push((Input::Request(read), Running::default()));
        }
        if let Some(readying) = self.decoder.readying(bytes) {
            return self.inputs.push((Input::Readying(readying), Running::default()));
        }
        let Some(written) = Written::split(&mut bytes) else { return };
        if written.header.stop == abi::stop::UNFINISHED {
            self.unfinished.push((self.inputs.len(), (written.header.cpu.into(), written.header.copy)));
        }
        let running = Running { cpu_time_ns: written.header.cpu_time, rested_ticks: written.header.rested_ticks };
        self.inputs.extend(self.decoder.event(&written).map(|event| (Input::Event(Box::new(event)), running)));
    }

    pub fn add_transfer(&mut self, bytes: &[u8]) {
        let transfer = super::details::transfer(bytes, |time| self.decoder.own_time(time));
        self.inputs.extend(transfer.map(|transfer| (Input::Transfer(transfer), Running::default())));
    }

    pub fn add_page(&mut self, bytes: &[u8]) {
        let Ok((page, _)) = abi::Page::read_from_prefix(bytes) else { return };
        let pages = &mut self.pages.entry((page.cpu, page.copy)).or_insert((self.round, Vec::new())).1;
        pages.push((page.address, page.words.into()));
    }

    pub fn join_copies(&mut self) {
        for (place, copy) in self.unfinished.drain(..) {
            if let Some((Input::Event(event), _)) = self.inputs.get_mut(place)
                && let Rest::Unfinished(rest) = &mut event.context.stack.rest
            {
                let (_, pages) = self.pages.remove(&copy).unwrap_or_default();
                pages.into_iter().for_each(|(address, page)| rest.memory.add(address, page));
            }
        }
        // Their event was lost.
        self.pages.retain(|_, (round, _)| self.round - *round < 16);
        self.round += 1;
    }
}
