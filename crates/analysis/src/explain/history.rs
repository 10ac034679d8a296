//! What a thread had worked for before some moment. A lock is often taken by one request and let go by a later one.

use dawdle_profile::Request;
use rustc_hash::FxHashMap;

use crate::view::View;

const MOST_IN_TRANSACTION: usize = 8;
const MOST_OTHERWISE: usize = 3;

/// The requests that were kept, by the thread that worked for them last, in order of their ends.
pub(super) struct Histories<'a>(FxHashMap<u32, Vec<&'a Request>>);

/// When the transaction began in which a request left its thread.
pub(super) fn transaction_start(request: &Request) -> Option<u64> {
    request.transaction_ns.map(|age| request.end_ns().saturating_sub(age))
}

impl<'a> Histories<'a> {
    pub fn of(view: &'a View) -> Self {
        let mut by_thread = FxHashMap::<u32, Vec<&Request>>::default();
        for request in view.all_requests() {
            if let Some(last) = request.stints.iter().max_by_key(|stint| stint.to_ns) {
                by_thread.entry(last.tid).or_default().push(request);
            }
        }
        by_thread.values_mut().for_each(|requests| requests.sort_by_key(|request| request.end_ns()));
        Histories(by_thread)
    }

    /// The last few that had ended by `time`, oldest first. If they left a transaction open, only those inside it.
    pub fn before(&self, pid: u32, tid: u32, time: u64) -> &[&'a Request] {
        let all = self.0.get(&tid).map_or(&[][..], Vec::as_slice);
        let ended = &all[..all.partition_point(|request| request.end_ns() <= time)];
        let transaction = ended.last().and_then(|last| transaction_start(last));
        let belongs = |request: &&&Request| {
            request.pid == pid && (transaction.is_none() || transaction_start(request) == transaction)
        };
        let most = if transaction.is_some() { MOST_IN_TRANSACTION } else { MOST_OTHERWISE };
        &ended[ended.len() - ended.iter().rev().take(most).take_while(belongs).count()..]
    }
}
