//! Matching one process's calls with their returns, by the stack pointer.

use rustc_hash::FxHashMap;

use super::emitter::{Emitter, Finding, Owner, Reading};
use crate::probes::{
    arch::POINTER_ROTATION,
    role::Role,
    rules::Rules,
    site::{Action, Hit, Site},
};

/// Frames that are further apart are on different stacks.
const STACK_BYTES: u64 = 64 << 20;
/// Of each kind of thing that is kept for a return which may never come.
const MOST_KEPT: usize = 100_000;

/// The outermost call on some stack.
#[derive(Clone, Copy)]
struct Outermost {
    id: u64,
    frame: u64,
    /// It has just jumped, or not, to an entry.
    may_reenter: bool,
}

/// A call whose return a rule waits for.
struct Entered {
    /// What was read at the entry, unless a condition failed there.
    reading: Option<Reading>,
    /// It has just jumped, or not, to its entry.
    may_repeat: bool,
}

#[derive(Default)]
pub struct Calls {
    running: FxHashMap<Owner, Outermost>,
    /// By the frame from which their stack was left, and will be taken up again.
    switched_out: FxHashMap<u64, Outermost>,
    /// By their frame, those whose stack was left in some unseen way.
    strayed: FxHashMap<u64, u64>,
    /// For rules on a return, by rule, goroutine and frame.
    entered: FxHashMap<(usize, Option<Owner>, u64), Entered>,
    /// The call that is being entered, if it will return to a caller without a probe.
    unwatched: Option<(Owner, u64)>,
    /// The return addresses that rules have asked for, and whether they have their probe.
    pub watched: FxHashMap<(u64, usize), bool>,
}

pub struct At<'a> {
    pub owner: Owner,
    pub frame: u64,
    pub site: &'a Site,
    pub hit: &'a Hit<'a>,
}

fn is_below(frame: u64, other: u64) -> bool {
    (1..STACK_BYTES).contains(&other.wrapping_sub(frame))
}

/// A fiber may return on another thread.
fn call_of(rule: usize, owner: Owner, frame: u64) -> (usize, Option<Owner>, u64) {
    (rule, matches!(owner, Owner::Goroutine(_)).then_some(owner), frame)
}

impl Calls {
    /// Whether what a hit has read could name a request. A function's returns may be those of others too.
    pub fn may_name(&self, action: &Action, owner: Owner, frame: u64) -> bool {
        let Action::Exit(rule) = *action else { return true };
        self.entered.get(&call_of(rule, owner, frame)).is_some_and(|call| call.reading.is_some())
    }

    /// `reading` is `None` if a condition failed. Returns a rule on a return that applies now.
    pub fn act(
        &mut self,
        action: &Action,
        rules: &Rules,
        at: At<'_>,
        reading: Option<Reading>,
        emitter: &mut Emitter<'_>,
    ) -> Option<(usize, Reading)> {
        let At { owner, frame, .. } = at;
        let key = reading.as_ref().and_then(|reading| reading.key);
        let call_of = |rule| call_of(rule, owner, frame);
        let is_request = |rule: usize| rules.all[rule].role == Role::Request;
        match *action {
            Action::CheckCaller(rule, ref probed) => {
                let is_watched = key.is_some_and(|address| self.watch(address, probed, rule, &at, emitter));
                if is_request(rule) {
                    self.unwatched = (!is_watched).then_some((owner, frame));
                } else {
                    emitter.output.tally.unseen_return += u64::from(!is_watched);
                }
            }
            Action::Enter(rule) if is_request(rule) => self.enter(owner, frame, reading, emitter),
            Action::Enter(rule) => {
                if !self.entered.get_mut(&call_of(rule)).is_some_and(|call| std::mem::take(&mut call.may_repeat)) {
                    self.bound();
                    self.entered.insert(call_of(rule), Entered { reading, may_repeat: false });
                }
            }
            Action::Repeat(rule) => self.entered.get_mut(&call_of(rule))?.may_repeat = true,
            Action::Exit(rule) if is_request(rule) => self.exit(owner, frame, emitter),
            Action::Exit(rule) => {
                let (before, after) = (self.entered.remove(&call_of(rule))?.reading?, reading?);
                return Some((rule, Reading { key: after.key.or(before.key), name: after.name.or(before.name) }));
            }
            Action::Escape(rule, ref probed) => {
                let is_ours = self.running.get(&owner).is_some_and(|call| call.frame == frame);
                let is_awaited = self.entered.get(&call_of(rule)).is_some_and(|call| call.reading.is_some());
                if !(if is_request(rule) { is_ours } else { is_awaited })
                    || self.watch(key?, probed, rule, &at, emitter)
                {
                    return None;
                }
                if rules.all[rule].choices[0].reads_at_return() {
                    emitter.output.tally.unseen_return += 1;
                    return None;
                }
                emitter.output.tally.ended_at_jump += 1;
                if is_request(rule) {
                    self.exit(owner, frame, emitter);
                }
                return Some((rule, self.entered.remove(&call_of(rule))?.reading?));
            }
            Action::Reenter => self.running.get_mut(&owner).filter(|call| call.frame == frame)?.may_reenter = true,
            // Just above the frame of any function that the catcher has called.
            Action::Catch => self.unwind_to(owner, frame.wrapping_add(8), emitter),
            Action::LongJump => {
                // musl keeps the pointer as it is.
                [key?.rotate_right(POINTER_ROTATION) ^ frame, key?]
                    .into_iter()
                    .for_each(|to| self.unwind_to(owner, to, emitter));
            }
            Action::Quit => emitter.abandon(self.running.remove(&key.map_or(owner, Owner::Goroutine))?.id),
            Action::SwitchOut => {
                let call = self.running.remove(&owner)?;
                self.bound();
                self.switched_out.insert(frame, call).into_iter().for_each(|earlier| emitter.abandon(earlier.id));
                emitter.turn_to(0);
            }
            Action::SwitchIn => {
                let call = self.switched_out.remove(&frame)?;
                self.running.insert(owner, call);
                emitter.turn_to(call.id);
            }
            Action::Schedule => emitter.run_goroutine(key),
            Action::Apply(..) => {}
        }
        None
    }

    /// Whether the return address has a probe. If not, one is asked for.
    fn watch(&mut self, address: u64, probed: &[u64], rule: usize, at: &At<'_>, emitter: &mut Emitter<'_>) -> bool {
        let address = address & dawdle_unwind::arch::Machine::NATIVE.address_mask();
        let bias = at.hit.pc.wrapping_sub(at.site.address);
        if probed.contains(&address.wrapping_sub(bias)) || self.watched.get(&(address, rule)) == Some(&true) {
            return true;
        }
        if self.watched.len() < MOST_KEPT && self.watched.insert((address, rule), false).is_none() {
            emitter.output.findings.push(Finding::Return { pid: emitter.pid, address, rule });
        }
        false
    }

    fn enter(&mut self, owner: Owner, frame: u64, reading: Option<Reading>, emitter: &mut Emitter<'_>) {
        let is_unwatched = self.unwatched.take() == Some((owner, frame));
        if let Some(call) = self.running.get_mut(&owner).filter(|call| emitter.is_open(call.id)) {
            if is_below(frame, call.frame) || frame == call.frame && std::mem::take(&mut call.may_reenter) {
                return;
            }
            if frame == call.frame || matches!(owner, Owner::Goroutine(_)) {
                emitter.abandon(call.id);
            } else {
                emitter.lose_track(call.id);
                emitter.turn_to(0);
                self.strayed.insert(call.frame, call.id);
                self.bound();
            }
        }
        self.running.remove(&owner);
        self.strayed.remove(&frame).into_iter().for_each(|id| emitter.abandon(id));
        let Some(name) = reading.and_then(|reading| reading.name) else { return };
        // Its end might go unseen, and whatever the thread does next be charged to it.
        if is_unwatched {
            return emitter.output.tally.unseen_return += 1;
        }
        self.running.insert(owner, Outermost { id: emitter.begin(owner, name, true), frame, may_reenter: false });
    }

    fn exit(&mut self, owner: Owner, frame: u64, emitter: &mut Emitter<'_>) {
        match self.running.get(&owner) {
            Some(&call) if call.frame == frame => {
                self.running.remove(&owner);
                emitter.end(call.id);
            }
            _ => self.strayed.remove(&frame).into_iter().for_each(|id| emitter.end(id)),
        }
    }

    /// The stack pointer is about to be `to`.
    fn unwind_to(&mut self, owner: Owner, to: u64, emitter: &mut Emitter<'_>) {
        if let Some(&call) = self.running.get(&owner).filter(|call| is_below(call.frame, to)) {
            self.running.remove(&owner);
            emitter.abandon(call.id);
        }
    }

    /// What is forgotten here stays open.
    fn bound(&mut self) {
        if self.switched_out.len() + self.strayed.len() + self.entered.len() > MOST_KEPT {
            (self.switched_out, self.strayed, self.entered) = Default::default();
        }
    }
}
