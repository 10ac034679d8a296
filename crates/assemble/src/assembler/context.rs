//! What a thread was working for at an event, and where it was.

use std::io::Write;

use dawdle_profile::{Activity, End, StackId, StringId, UserStack};
use dawdle_unwind::Memory;

use super::Assembler;
use crate::{RawContext, Rest, unwinder::Scene};

pub(super) struct Context {
    pub stack: UserStack,
    /// Where it came with the user stack.
    pub kernel_stack: Option<StackId>,
    pub cpu: Option<u32>,
    pub activity: Activity,
    pub labels: StringId,
}

impl<W: Write> Assembler<W> {
    /// A deferred stack is given as an orphan's.
    pub(super) fn context(&mut self, raw: RawContext, live: Option<&dyn Memory>) -> Context {
        let (task, time, is_in_kernel) = (raw.task, raw.time, matches!(raw.stack.rest, Rest::KernelThread));
        let is_gone = matches!(raw.stack.rest, Rest::Gone { .. });
        let (mut context, pairs) = self.unlabelled_context(raw, live);
        self.stitched += u64::from(is_gone && context.stack.end != End::StackGone);
        let place = self.label_sets.labeller.is_some().then(|| {
            let process = self.processes.target(task.pid).filter(|_| !is_in_kernel);
            (
                process.and_then(|(process, _)| process.cgroup.path(task.tid, time)),
                (!is_in_kernel).then_some(task.process),
            )
        });
        context.labels = self.label_sets.store(pairs, place, time, &mut self.writer);
        context
    }

    /// With the labels that the program set.
    pub(super) fn unlabelled_context(
        &mut self,
        raw: RawContext,
        live: Option<&dyn Memory>,
    ) -> (Context, Vec<(String, String)>) {
        let RawContext { time, task, cpu, image, stack: raw_stack, activity, labels } = raw;
        let without_activity = |stack| {
            (
                Context { stack, kernel_stack: None, cpu, activity: Activity::None, labels: StringId::default() },
                Vec::new(),
            )
        };
        let (stack, kernel_stack) = match raw_stack.rest {
            // All of such a thread's frames are in its kernel stack.
            Rest::KernelThread => return without_activity(UserStack::empty(End::Root)),
            Rest::Unsupported => return without_activity(UserStack::empty(End::Unsupported)),
            Rest::NotWalked => return without_activity(UserStack::empty(End::Unknown)),
            Rest::Gone { is_exiting } => {
                let parting = self.partings.get(&(task.tid, is_exiting)).map(|&(_, stack)| stack);
                return without_activity(parting.unwrap_or(UserStack::empty(End::StackGone)));
            }
            Rest::Deferred { .. } => (Some(UserStack::empty(End::Orphaned)), None),
            Rest::NotSampled => (Some(UserStack::empty(End::NotSampled)), None),
            Rest::Sighted(sighting) => (Some(sighting.user), Some(sighting.kernel)),
            Rest::Stopped(_) | Rest::Unfinished(_) | Rest::Chain(_) | Rest::Address(_) => (None, None),
        };
        let (process, shared) = self.processes.of_event(&task, image, time);
        let is_outdated = raw_stack.version < process.variables.since;
        // A child starts with the engine's copy of its parent's mappings, and may have changed its own since.
        if is_outdated || raw_stack.version < process.space.version {
            self.unwinder.demands.processes.insert(task.pid);
        }
        let activity = process.activity(task.tid, activity, is_outdated);
        let activity =
            if activity == Activity::None && self.request_log.is_deaf { Activity::Unknown } else { activity };
        let pairs = labels.map(|labels| process.otel_keys.pairs(labels, task.tid, time)).unwrap_or_default();
        let stack = stack.unwrap_or_else(|| {
            self.walker_check.compare(task.tid, time, &raw_stack);
            let mut scene = Scene { process, shared, time };
            let stack = self.unwinder.finish(raw_stack, &mut scene, live);
            if let Some(dump) = self.raw_dump.as_mut().filter(|_| live.is_none()) {
                dump.stack(&stack, &scene.process.space);
            }
            self.frames.store(&stack, &mut scene, &mut self.writer)
        });
        (Context { stack, kernel_stack, cpu, activity, labels: StringId::default() }, pairs)
    }
}
