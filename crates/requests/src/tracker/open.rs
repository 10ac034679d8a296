//! A request that has not ended.

use dawdle_profile::{Call, Request, Stint};

use super::{
    calls::{Links, OpenCall},
    capacity::Capacity,
    log::keep_longest_stints,
};

/// Of stints, of wakes and of calls.
pub(super) const MOST_OF_ONE: usize = 4096;

#[derive(Clone)]
pub(super) struct Open {
    pub request: Request,
    /// Later than its start if it lay in a socket.
    pub begun: u64,
    /// A sample or a wait has it as its activity.
    pub is_named: bool,
    /// It may be over, or be no request.
    pub is_doubtful: bool,
    calls: Vec<OpenCall>,
}

impl Open {
    pub fn new(request: Request, begun: u64) -> Open {
        Open { request, begun, is_named: false, is_doubtful: false, calls: Vec::new() }
    }

    pub fn add_stint(&mut self, tid: u32, since: u64, until: u64, held: &mut Capacity) {
        let (request, from_ns) = (&mut self.request, since.max(self.begun));
        if let Some(last) =
            request.stints.last_mut().filter(|last| last.tid == tid && (last.from_ns..=last.to_ns).contains(&from_ns))
        {
            last.to_ns = last.to_ns.max(until);
            return;
        }
        if request.stints.len() == MOST_OF_ONE {
            held.stints -= keep_longest_stints(request, MOST_OF_ONE / 2);
        }
        if !held.has_room_for_stint() {
            request.is_partial = true;
            return;
        }
        held.stints += 1;
        request.stints.push(Stint { tid, from_ns, to_ns: until.max(from_ns) });
    }

    /// Past a limit, its calls are not kept, and their time is told as waits.
    pub fn has_room_for_call(&self, held: &Capacity) -> bool {
        self.request.calls.len() < 4 * MOST_OF_ONE && held.has_room_for_stint()
    }

    pub fn add_call(&mut self, call: Call, open: OpenCall, held: &mut Capacity, links: &mut Links) {
        held.stints += 1;
        open.position.inspect(|&position| links.call(position, self.request.id));
        self.calls.push(OpenCall { index: self.request.calls.len(), ..open });
        self.request.calls.push(call);
    }

    /// Without a time, it was no call, and is left with no length.
    pub fn end_call(&mut self, number: u64, time: Option<u64>, links: &mut Links) {
        let Some(at) = self.calls.iter().position(|call| call.number == number) else { return };
        let open = self.calls.remove(at);
        let call = &mut self.request.calls[open.index];
        (call.to_ns, call.served_by) = (time.map_or(0, |time| time.max(call.from_ns)), links.end(&open));
    }

    /// Those without an answer last until `time`.
    pub fn cut_calls(&mut self, time: u64, links: &mut Links) {
        while let Some(call) = self.calls.first() {
            self.end_call(call.number, Some(time), links);
        }
        self.request.calls.retain(|call| call.to_ns != 0);
    }
}
