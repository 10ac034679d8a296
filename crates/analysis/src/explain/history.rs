//! What a thread had worked for before some moment. A lock is often taken by one request and let go by a later one.

use dawdle_profile::{Request, Requests};
use rustc_hash::FxHashMap;

use crate::view::View;

const MOST_IN_TRANSACTION: usize = 8;
const MOST_OTHERWISE: usize = 3;

/// The requests that were kept, by the thread that worked for them last, in order of their ends.
pub(super) struct Histories<'a> {
    all: &'a Requests,
    places: FxHashMap<u32, Vec<u32>>,
}

/// When the transaction began in which a request left its thread.
pub(super) fn transaction_start(request: &Request) -> Option<u64> {
    request.transaction_ns.map(|age| request.end_ns().saturating_sub(age))
}

impl<'a> Histories<'a> {
    pub fn of(view: &'a View) -> Self {
        let (all, mut places) = (view.all_requests(), FxHashMap::<u32, Vec<u32>>::default());
        all.heads()
            .filter(|head| head.last_tid != 0)
            .for_each(|head| places.entry(head.last_tid).or_default().push(head.place));
        // Most are written as they end.
        places.values_mut().for_each(|places| places.sort_by_cached_key(|&place| all.head(place).end_ns()));
        Histories { all, places }
    }

    /// The last few that had ended by `time`, oldest first. If they left a transaction open, only those inside it.
    pub fn before(&self, pid: u32, tid: u32, time: u64) -> Vec<Request> {
        let places = self.places.get(&tid).map_or(&[][..], Vec::as_slice);
        let ended = &places[..places.partition_point(|&place| self.all.head(place).end_ns() <= time)];
        let mut latest = ended.iter().rev().map(|&place| self.all.get(place)).peekable();
        let transaction = latest.peek().and_then(transaction_start);
        let belongs = |request: &Request| {
            request.pid == pid && (transaction.is_none() || transaction_start(request) == transaction)
        };
        let most = if transaction.is_some() { MOST_IN_TRANSACTION } else { MOST_OTHERWISE };
        let mut found = Vec::from_iter(latest.take(most).take_while(belongs));
        found.reverse();
        found
    }
}
