//! Keeping the last requests of a long transaction. Whoever waits for its lock is waiting for one of those, which may
//! have been too quick and too common to be kept for itself.

use std::collections::VecDeque;

use dawdle_profile::{Request, Writer};
use rustc_hash::FxHashMap;

const LONG_NS: u64 = 20_000_000;
const LAST_KEPT: usize = 8;

struct Transaction {
    since: u64,
    unwritten: VecDeque<Request>,
}

/// One process's open ones, by thread.
#[derive(Default)]
pub(crate) struct Transactions(FxHashMap<u32, Transaction>);

impl Transaction {
    fn write_if_long(&mut self, time: u64, writer: &mut Writer) {
        if time.saturating_sub(self.since) >= LONG_NS {
            self.unwritten.drain(..).for_each(|request| writer.request(&request));
        }
    }
}

impl Transactions {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn unwritten(&mut self) -> impl Iterator<Item = &mut Request> {
        self.0.values_mut().flat_map(|transaction| &mut transaction.unwritten)
    }

    pub fn set(&mut self, tid: u32, is_open: bool, time: u64, writer: &mut Writer) {
        if is_open {
            self.0.entry(tid).or_insert(Transaction { since: time, unwritten: VecDeque::new() });
        } else if let Some(mut transaction) = self.0.remove(&tid) {
            transaction.write_if_long(time, writer);
        }
    }

    pub fn age(&self, tid: u32, time: u64) -> Option<u64> {
        self.0.get(&tid).map(|transaction| time.saturating_sub(transaction.since))
    }

    /// The thread has ended a request, which is `unwritten` unless it is in the file.
    pub fn add(&mut self, tid: u32, time: u64, unwritten: Option<Request>, writer: &mut Writer) {
        let Some(transaction) = self.0.get_mut(&tid) else { return };
        // After a pause, those before it matter.
        if transaction.unwritten.back().is_some_and(|last| time.saturating_sub(last.end_ns()) >= LONG_NS) {
            transaction.write_if_long(time, writer);
        }
        transaction.unwritten.extend(unwritten);
        transaction.unwritten.drain(..transaction.unwritten.len().saturating_sub(LAST_KEPT));
    }

    pub fn finish(&mut self, time: u64, writer: &mut Writer) {
        self.0.drain().for_each(|(_, mut transaction)| transaction.write_if_long(time, writer));
    }
}
