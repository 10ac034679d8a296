//! Joining a call to the request that serves it. The two are the same bytes of one connection.

use dawdle_events::Position;
use dawdle_profile::RequestId;
use rustc_hash::FxHashMap;

/// The calls of all processes that have no answer yet: the request that made each, and the one that serves it.
#[derive(Default)]
pub(crate) struct Links(FxHashMap<Position, (RequestId, Option<RequestId>)>);

/// A call without an answer.
#[derive(Clone, Copy)]
pub(super) struct OpenCall {
    pub number: u64,
    /// Its place among its request's calls.
    pub index: usize,
    pub position: Option<Position>,
}

impl Links {
    pub(super) fn call(&mut self, position: Position, caller: RequestId) {
        self.0.insert(position, (caller, None));
    }

    /// Gives the caller.
    pub(super) fn serve(&mut self, position: Position, server: RequestId) -> Option<RequestId> {
        let (caller, served_by) = self.0.get_mut(&position)?;
        // A request that the same bytes began before has turned out to be none.
        let is_free = served_by.is_none() || matches!(position, Position::Tcp(_));
        is_free.then(|| {
            *served_by = Some(server);
            *caller
        })
    }

    /// Gives the server.
    pub(super) fn end(&mut self, call: &OpenCall) -> Option<RequestId> {
        self.0.remove(&call.position?)?.1
    }
}
