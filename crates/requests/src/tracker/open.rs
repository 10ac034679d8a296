//! A request that has not ended.

use dawdle_profile::{Call, Park, Request, Stint, Wake};

use super::{
    calls::{Links, OpenCall},
    capacity::Capacity,
    log::keep_longest_stints,
};

/// Of stints, of wakes and of calls.
pub(super) const MOST_OF_ONE: usize = 4096;
const MOST_PARKS: usize = 256;

#[derive(Clone)]
pub(super) struct Open {
    pub request: Request,
    /// Later than its start if it lay in a socket.
    pub begun: u64,
    /// A sample or a wait has it as its activity.
    pub is_named: bool,
    /// It may be over, or be no request.
    pub is_doubtful: bool,
    /// It is no request, but a task whose request is not known yet.
    pub is_task: bool,
    /// The tasks that have been joined to it with calls still open.
    pub joined: Vec<u64>,
    calls: Vec<OpenCall>,
}

impl Open {
    pub fn new(request: Request, begun: u64) -> Open {
        Open {
            request,
            begun,
            is_named: false,
            is_doubtful: false,
            is_task: false,
            joined: Vec::new(),
            calls: Vec::new(),
        }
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
        // An answer that came before the thread had left the request could only be taken up after that.
        let time = time.map(|time| self.request.stints.last().map_or(time, |stint| stint.to_ns.max(time)));
        let call = &mut self.request.calls[open.index];
        (call.to_ns, call.served_by) = (time.map_or(0, |time| time.max(call.from_ns)), links.end(&open));
    }

    pub fn add_wake(&mut self, wake: Wake, held: &mut Capacity) {
        if self.request.wakes.len() < MOST_OF_ONE && held.has_room_for_stint() {
            held.stints += 1;
            self.request.wakes.push(wake);
        }
    }

    pub fn add_park(&mut self, park: Park) {
        let (has_room, parks) = (self.request.parks.len() < MOST_PARKS, &mut self.request.parks);
        parks
            .iter_mut()
            .next_back()
            .into_iter()
            .for_each(|last| last.to_ns = last.to_ns.min(park.from_ns).max(last.from_ns));
        match parks.last_mut().filter(|last| (last.stack, last.is_ready) == (park.stack, park.is_ready)) {
            Some(last) => last.to_ns = park.to_ns,
            None if has_room => parks.push(park),
            None => {}
        }
    }

    /// Drops what was over by `time`. True if nothing is left.
    pub fn forget_before(&mut self, time: u64, held: &mut Capacity) -> bool {
        let (request, open) = (&mut self.request, &mut self.calls);
        let before = request.stints.len() + request.calls.len();
        request.stints.retain(|stint| stint.to_ns >= time);
        request.parks.retain(|park| park.to_ns >= time);
        let first_open = open.first().map_or(usize::MAX, |call| call.index);
        let over = request.calls.iter().take(first_open).take_while(|call| call.to_ns < time).count();
        request.calls.drain(..over);
        open.iter_mut().for_each(|call| call.index -= over);
        held.stints -= before - request.stints.len() - request.calls.len();
        request.stints.is_empty() && request.parks.is_empty() && request.calls.is_empty()
    }

    /// Takes over what a task has done `since` then. True if some of its calls are open.
    pub fn absorb(&mut self, mut task: Open, since: u64, held: &mut Capacity) -> bool {
        task.forget_before(since.max(self.begun), held);
        held.stints -= task.request.stints.len();
        task.request.stints.iter().for_each(|stint| self.add_stint(stint.tid, stint.from_ns, stint.to_ns, held));
        self.request.stints.sort_by_key(|stint| stint.from_ns);
        self.calls
            .extend(task.calls.iter().map(|&call| OpenCall { index: self.request.calls.len() + call.index, ..call }));
        self.request.calls.append(&mut task.request.calls);
        self.request.parks.append(&mut task.request.parks);
        self.request.is_partial |= task.request.is_partial;
        self.is_named |= task.is_named;
        !task.calls.is_empty()
    }

    /// Those without an answer last until `time`.
    pub fn cut_calls(&mut self, time: u64, links: &mut Links) {
        while let Some(call) = self.calls.first() {
            self.end_call(call.number, Some(time), links);
        }
        self.request.calls.retain(|call| call.to_ns != 0);
    }
}
