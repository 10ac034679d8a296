//! Reading one process's journal.

use std::{
    fs::{self, File, OpenOptions},
    io,
    os::fd::AsRawFd,
    rc::Rc,
    sync::atomic::Ordering::{Acquire, Relaxed, Release},
};

use dawdle::journal::{MAGIC, MAX_NAME_BYTES, RING_COUNT, RING_WORDS, kind};
use dawdle_events::{RequestChange, RequestEvent};
use dawdle_profile::RequestSource;
use rustc_hash::FxHashMap;

use super::shared::Shared;

const RECORD_WORDS: u64 = 3;
/// How far ahead of the recorder's clock a record's time is believed.
const CLOCK_SLACK_NS: u64 = 1_000_000_000;
/// So that one process cannot fill the recorder's memory in one go.
const MAX_ENTRIES_AT_ONCE: usize = 1 << 18;
/// Each goes through all the process's threads, and it can claim any number of ids that none of them has.
const MAX_LISTINGS_AT_ONCE: u32 = 16;

#[derive(Default)]
pub struct Losses {
    pub dropped: u64,
    pub corrupt: u64,
    pub threads: u64,
    /// Journals that another recorder has.
    pub taken: u64,
}

/// The reader's own idea of a ring, since what is in shared memory can be changed under it.
#[derive(Default)]
struct Ring {
    tail: u64,
    dropped: u32,
    tid: u32,
    last_time: u64,
    last_name: (Vec<u8>, Rc<str>),
}

pub struct Reader {
    pub pid: u32,
    shared: Shared,
    /// False if another reader has the lock, or the journal is corrupt.
    is_reading: bool,
    rings: Vec<Ring>,
    /// Takes the process's times to the recorder's.
    clock_offset: i64,
    /// From the process's thread ids to the recorder's, if it is in another PID namespace.
    foreign_tids: Option<FxHashMap<u32, u32>>,
    listings_left: u32,
    threads_without_ring: u64,
    /// Nothing in it is older.
    opened_at: u64,
    /// When it was last found sound.
    read_at: u64,
}

impl Reader {
    /// What a journal from before `start_ns` holds is stale: only its threads' activities count.
    pub fn open(
        pid: u32,
        handle: &File,
        start_ns: u64,
        into: &mut Vec<RequestEvent>,
        losses: &mut Losses,
    ) -> io::Result<Reader> {
        // Opened anew, or the lock would belong to the target as well, and outlive the recorder.
        let file = OpenOptions::new().read(true).write(true).open(format!("/proc/self/fd/{}", handle.as_raw_fd()))?;
        let shared = Shared::map(&file)?;
        let header = shared.header();
        let activity_offset =
            (header.magic.load(Acquire) == MAGIC).then(|| header.activity_offset.load(Relaxed) as i64);
        let activity_offset = activity_offset.and_then(|it| it.try_into().ok()).ok_or(io::ErrorKind::InvalidData)?;
        let own_offset = dawdle_procfs::monotonic_offset(std::process::id());
        let clock_offset =
            if dawdle_procfs::exists(pid) { own_offset - dawdle_procfs::monotonic_offset(pid) } else { 0 };
        let created = header.created.load(Relaxed).saturating_add_signed(clock_offset).min(dawdle_perf::now());
        // The lock lasts as long as the mapping does, and so needs no descriptor.
        let (time, is_reading) = (created.max(start_ns), file.try_lock().is_ok());
        into.push(said(time, pid, 0, RequestChange::JournalOpened { activity_offset, is_read: is_reading }));
        losses.taken += u64::from(!is_reading);

        let is_foreign = dawdle_procfs::status(pid, "NSpid").is_some_and(|ids| ids.contains('\t'));
        let foreign_tids = is_foreign.then(FxHashMap::default);
        let mut reader = Reader {
            pid,
            shared,
            is_reading,
            rings: Vec::new(),
            clock_offset,
            foreign_tids,
            listings_left: MAX_LISTINGS_AT_ONCE,
            threads_without_ring: 0,
            opened_at: time,
            read_at: time,
        };
        if is_reading && created < start_ns {
            reader.skip_the_past(time, into);
        }
        Ok(reader)
    }

    pub fn read(&mut self, into: &mut Vec<RequestEvent>, losses: &mut Losses) {
        if !self.is_reading {
            return;
        }
        let header = self.shared.header();
        if header.magic.load(Relaxed) != MAGIC || header.rings_used.load(Relaxed) > RING_COUNT as u64 {
            return self.give_up(into, losses);
        }
        // Every time: a process that could not reach the socket takes it back.
        self.shared.header().is_read.store(1, Release);
        let limit = into.len() + MAX_ENTRIES_AT_ONCE;
        self.listings_left = MAX_LISTINGS_AT_ONCE;
        let unused = || Ring { last_time: self.opened_at, ..Ring::default() };
        self.rings.resize_with(self.rings_used().max(self.rings.len()), unused);
        for index in 0..self.rings.len() {
            let mut ring = std::mem::take(&mut self.rings[index]);
            let mut dropped = 0;
            if self.read_ring(index, &mut ring, limit, into, &mut dropped).is_none() {
                return self.give_up(into, losses);
            }
            self.rings[index] = ring;
            losses.dropped += dropped;
        }
        self.read_at = dawdle_perf::now();
        let without_ring = self.shared.header().threads_without_ring.load(Relaxed).min(u32::MAX.into());
        losses.threads += without_ring.saturating_sub(self.threads_without_ring);
        self.threads_without_ring = without_ring.max(self.threads_without_ring);
    }

    /// Once something has written over the journal, nothing in it can be believed.
    fn give_up(&mut self, into: &mut Vec<RequestEvent>, losses: &mut Losses) {
        losses.corrupt += 1;
        self.shared.header().is_read.store(0, Release);
        self.is_reading = false;
        into.push(said(self.read_at, self.pid, 0, RequestChange::Gap { until: u64::MAX }));
    }

    fn rings_used(&self) -> usize {
        (self.shared.header().rings_used.load(Acquire) as usize).min(RING_COUNT)
    }

    fn skip_the_past(&mut self, time: u64, into: &mut Vec<RequestEvent>) {
        for index in 0..self.rings_used() {
            let control = self.shared.control(index);
            let tail = control.head.load(Acquire);
            control.free(tail);
            // From here on records fit, so none is dropped after the count is read.
            self.shared.header().is_read.store(1, Release);
            let (dropped, owner, activity) =
                (control.dropped.load(Acquire) as u32, control.tid.load(Relaxed), control.activity.load(Relaxed));
            let tid = self.own_tid(owner);
            into.extend((owner != 0).then_some(said(time, self.pid, tid, RequestChange::Activity(activity))));
            self.rings.push(Ring { tail, dropped, tid, last_time: time, ..Ring::default() });
        }
    }

    /// `None` if the ring is corrupt.
    fn read_ring(
        &mut self,
        index: usize,
        ring: &mut Ring,
        limit: usize,
        into: &mut Vec<RequestEvent>,
        lost: &mut u64,
    ) -> Option<()> {
        let (dropped, head) = self.shared.control(index).dropped_and_head();
        let dropped = dropped as u32;
        if (head, dropped) == (ring.tail, ring.dropped) {
            return Some(());
        }
        let (pid, now) = (self.pid, dawdle_perf::now());
        let mut gap = |ring: &mut Ring, dropped: u32, until, into: &mut Vec<RequestEvent>| {
            *lost += u64::from(dropped.wrapping_sub(std::mem::replace(&mut ring.dropped, dropped)));
            into.push(said(ring.last_time, pid, ring.tid, RequestChange::Gap { until }));
        };
        let is_newer = |dropped: u32, ring: &Ring| dropped.wrapping_sub(ring.dropped) as i32 > 0;
        (head.wrapping_sub(ring.tail) <= RING_WORDS as u64).then_some(())?;
        while ring.tail != head && into.len() < limit {
            let owner = ring.tid;
            let (tag, time, change) = self.record(index, ring, head, now)?;
            release(pid, owner, ring, into);
            if is_newer((tag >> 32) as u32, ring) {
                gap(ring, (tag >> 32) as u32, time, into);
                // The ring may have changed hands in the gap.
                self.find_owner(index, ring, into);
            }
            ring.last_time = time;
            into.push(said(time, pid, ring.tid, change));
        }
        if ring.tail == head && is_newer(dropped, ring) {
            gap(ring, dropped, now, into);
            self.find_owner(index, ring, into);
        }
        self.shared.control(index).free(ring.tail);
        Some(())
    }

    fn find_owner(&mut self, index: usize, ring: &mut Ring, into: &mut Vec<RequestEvent>) {
        let before = std::mem::replace(&mut ring.tid, self.own_tid(self.shared.control(index).tid.load(Relaxed)));
        release(self.pid, before, ring, into);
    }

    /// The next record's tag, time and meaning; `None` if it is no record.
    fn record(&mut self, index: usize, ring: &mut Ring, head: u64, now: u64) -> Option<(u64, u64, RequestChange)> {
        let (words, at) = (self.shared.words(index), ring.tail);
        let word = |offset: u64| words[at.wrapping_add(offset) as usize % RING_WORDS].load(Relaxed);
        let (tag, time, id) = (word(0), word(1).saturating_add_signed(self.clock_offset), word(2));
        let name_len = usize::from((tag >> 8) as u8);
        let len = RECORD_WORDS + name_len.div_ceil(8) as u64;
        if name_len > MAX_NAME_BYTES
            || len > head.wrapping_sub(at)
            || time > now + CLOCK_SLACK_NS
            || time < ring.last_time.saturating_sub(CLOCK_SLACK_NS)
        {
            return None;
        }
        let change = match tag as u8 {
            kind::ACTIVITY => RequestChange::Activity(id),
            kind::BEGIN => {
                let mut name = [0; MAX_NAME_BYTES];
                name.chunks_mut(8)
                    .zip(RECORD_WORDS..len)
                    .for_each(|(part, at)| part.copy_from_slice(&word(at).to_le_bytes()));
                if ring.last_name.0 != name[..name_len] {
                    ring.last_name = (name[..name_len].into(), String::from_utf8_lossy(&name[..name_len]).into());
                }
                RequestChange::Begin { activity: id, name: ring.last_name.1.clone(), is_counted: true }
            }
            kind::END => RequestChange::End(id),
            kind::WAKE => RequestChange::Wake(id),
            kind::OWNER => {
                if id != 0 {
                    ring.tid = self.own_tid(id);
                }
                RequestChange::Activity(0)
            }
            _ => return None,
        };
        ring.tail = at.wrapping_add(len);
        Some((tag, time.max(ring.last_time), change))
    }

    /// 0 for a thread in another PID namespace that has gone before it could be looked up.
    fn own_tid(&mut self, theirs: u64) -> u32 {
        let theirs = theirs as u32;
        let Some(known) = self.foreign_tids.as_mut().filter(|_| theirs != 0) else { return theirs };
        if !known.contains_key(&theirs) && self.listings_left > 0 {
            self.listings_left -= 1;
            let threads = fs::read_dir(format!("/proc/{}/task", self.pid)).into_iter().flatten().flatten();
            let inner = |ours: u32| {
                Some((dawdle_procfs::status(ours, "NSpid")?.split_whitespace().last()?.parse().ok()?, ours))
            };
            let before: FxHashMap<u32, u32> = known.drain().map(|(theirs, ours)| (ours, theirs)).collect();
            let pair = |ours: u32| before.get(&ours).map(|&theirs| (theirs, ours)).or_else(|| inner(ours));
            known.extend(threads.filter_map(|thread| pair(thread.file_name().to_str()?.parse().ok()?)));
        }
        known.get(&theirs).copied().unwrap_or(0)
    }
}

fn said(time: u64, pid: u32, tid: u32, change: RequestChange) -> RequestEvent {
    RequestEvent { time, pid, tid, source: RequestSource::Library, change }
}

/// A thread that has lost its ring has exited. Unless that is said, each id that a process makes up is kept for ever.
fn release(pid: u32, tid: u32, ring: &Ring, into: &mut Vec<RequestEvent>) {
    if tid != ring.tid && tid != 0 {
        into.push(said(ring.last_time, pid, tid, RequestChange::Activity(0)));
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        if self.is_reading {
            self.shared.header().is_read.store(0, Release);
        }
    }
}
