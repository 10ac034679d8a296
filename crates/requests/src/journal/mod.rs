//! The journals of the targets that link the library, merged into one stream in time order.

mod inbox;
mod reader;
mod shared;

use std::{cmp::Reverse, fs::File, os::unix::fs::MetadataExt};

use dawdle_events::RequestEvent;
use dawdle_profile::{Counters, counter};
use inbox::Inbox;
use reader::{Losses, Reader};
use rustc_hash::FxHashMap;

/// Each takes 4 GB of address space, and no memory until it is written to.
const MAX_JOURNALS: usize = 8192;

pub struct Journals {
    start_ns: u64,
    inbox: Option<Inbox>,
    /// By inode.
    readers: FxHashMap<u64, Reader>,
    /// The latest first.
    held: Vec<RequestEvent>,
    losses: Losses,
}

impl Journals {
    pub fn new(start_ns: u64, is_launching: bool) -> Journals {
        let inbox = is_launching.then(Inbox::open).and_then(Result::ok);
        Journals { start_ns, inbox, readers: FxHashMap::default(), held: Vec::new(), losses: Losses::default() }
    }

    pub fn environment(&self) -> Option<(&'static str, &str)> {
        Some((dawdle::journal::SOCKET_VARIABLE, &self.inbox.as_ref()?.name))
    }

    pub fn is_empty(&self) -> bool {
        self.readers.is_empty()
    }

    /// Starts reading those that are new.
    pub fn adopt(&mut self, journals: impl IntoIterator<Item = (u32, File)>) {
        let mut fresh = Vec::new();
        for (pid, file) in journals {
            let Some(inode) =
                file.metadata().ok().map(|status| status.ino()).filter(|inode| !self.readers.contains_key(inode))
            else {
                continue;
            };
            let has_room = self.readers.len() < MAX_JOURNALS && rustix::fs::fcntl_get_seals(&file).is_ok();
            match has_room.then(|| Reader::open(pid, &file, self.start_ns, &mut fresh, &mut self.losses)) {
                Some(Ok(reader)) => self.readers.entry(inode).or_insert(reader).read(&mut fresh, &mut self.losses),
                _ => self.losses.corrupt += 1,
            }
        }
        self.hold(fresh);
    }

    pub fn read(&mut self) {
        let mut fresh = Vec::new();
        self.readers.values_mut().for_each(|reader| reader.read(&mut fresh, &mut self.losses));
        self.hold(fresh);
        if let Some(mut inbox) = self.inbox.take() {
            self.adopt(inbox.receive());
            self.inbox = Some(inbox);
        }
    }

    /// How many entries have been read and not passed on.
    pub fn held(&self) -> usize {
        self.held.len()
    }

    /// Passes on what has been read from before `time`.
    pub fn pass_on(&mut self, time: u64, mut visit: impl FnMut(RequestEvent)) {
        while let Some(entry) = self.held.pop_if(|entry| entry.time < time) {
            visit(entry);
        }
    }

    /// Lets go of the journals of processes that have gone.
    pub fn sweep(&mut self) {
        let mut last = Vec::new();
        self.readers
            .extract_if(|_, reader| !dawdle_procfs::exists(reader.pid))
            .for_each(|(_, mut reader)| reader.read(&mut last, &mut self.losses));
        self.hold(last);
    }

    pub fn count(&self, counters: &mut Counters) {
        let Losses { dropped, corrupt, threads, taken } = self.losses;
        for (cause, count) in [
            ("journal_full", dropped),
            ("journal_corrupt", corrupt),
            ("journal_threads", threads),
            ("journal_taken", taken),
        ] {
            counters.set(format!("{}{cause}", counter::LOST), count);
        }
    }

    /// Entries with the same time keep their order.
    pub fn hold(&mut self, mut fresh: Vec<RequestEvent>) {
        if !fresh.is_empty() {
            fresh.reverse();
            fresh.append(&mut self.held);
            fresh.sort_by_key(|entry| Reverse(entry.time));
            self.held = fresh;
        }
    }
}
