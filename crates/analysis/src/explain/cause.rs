//! Whose doing a piece of time was: what that thread did meanwhile, followed through its own waits to the root.

use std::ops::Range;

use dawdle_profile::{Activity, ThreadId, UserStack, WakerKind};

use super::{
    Explainer, PartKind, Reason, Site,
    merge::merge,
    timeline::{Piece, overlap},
};

const MAX_HOPS: usize = 8;

/// How a thread held another up.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// It ended the delay; if that was recorded, with this stack and activity.
    Waker(Option<(UserStack, Activity)>),
    /// Only its time on the CPU counts.
    CpuHolder,
}

impl<'a> Explainer<'a> {
    /// `chain` has the threads already met, which a cause does not lead back to.
    pub(super) fn cause(&mut self, piece: &Piece<'a>, chain: &mut Vec<u32>) -> Option<Box<Reason>> {
        let wait = piece.event.and_then(|event| event.wait());
        let reason = match piece.kind {
            PartKind::Wait => {
                let waker = wait?.waker?;
                let Some(thread) = waker.thread else {
                    return Some(Box::new(Reason { kind: waker.kind.word(), ..Reason::default() }));
                };
                let at_waking = waker.stack.map(|stack| (stack, waker.activity));
                Reason {
                    kind: waker.kind.word(),
                    ..self.meanwhile(thread, &piece.range, Role::Waker(at_waking), chain)
                }
            }
            PartKind::Queued => self.meanwhile(wait?.queued_behind?, &piece.range, Role::CpuHolder, chain),
            PartKind::Unscheduled => {
                let thread = *self.threads.get(&piece.tid?)?;
                self.meanwhile(thread, &piece.range, Role::Waker(None), chain)
            }
            PartKind::Cpu | PartKind::Unknown => return None,
        };
        Some(Box::new(reason))
    }

    /// Where the thread spent most of `range`.
    pub(super) fn meanwhile(&mut self, id: ThreadId, range: &Range<u64>, role: Role, chain: &mut Vec<u32>) -> Reason {
        let view = self.timelines.view;
        let (thread, known) = (view.profile.thread(id), |id| Some(id).filter(|&id| id != 0));
        let mut pieces = self.timelines.pieces(thread.tid, range);
        pieces.retain(|piece| piece.event.is_some() && (piece.kind == PartKind::Cpu || role != Role::CpuHolder));
        let fallback = if let Role::Waker(at_waking) = role { at_waking } else { None };
        // First what it mostly did and for whom, and then where: a function's samples must not lose by being many.
        let occupation = |piece: &Piece<'_>| (piece.kind, piece.event.map(|event| event.activity));
        let main = merge(pieces.iter().map(|piece| (occupation(piece), piece.clone()))).into_iter().next();
        pieces.retain(|piece| main.as_ref().is_some_and(|(key, _)| *key == occupation(piece)));
        let placed: Vec<_> = pieces.into_iter().map(|piece| (self.likenesses.of(view, &piece), piece)).collect();
        let piece = merge(placed).into_iter().next().map(|(_, merged)| merged.example);

        let event = piece.as_ref().and_then(|piece| piece.event);
        let (stack, activity) = event.map(|event| (event.stack, event.activity)).or(fallback).unzip();
        let activity = activity.unwrap_or_default();
        let goes_on = chain.len() < MAX_HOPS && !chain.contains(&thread.tid);
        chain.push(thread.tid);
        let when = piece
            .as_ref()
            .map(|piece| overlap(&piece.range, range))
            .filter(|when| !when.is_empty())
            .unwrap_or(range.clone());
        Reason {
            kind: WakerKind::Thread.word(),
            pid: known(thread.pid),
            tid: known(thread.tid),
            thread: Some(view.profile.string(thread.name).into()),
            activity: activity.text(),
            name: view.request_at(thread.pid, activity, &when).map(String::from),
            doing: piece.as_ref().map(|piece| piece.kind),
            site: Site::of(view, stack, event),
            cause: piece.filter(|_| goes_on).and_then(|piece| self.cause(&Piece { range: when, ..piece }, chain)),
        }
    }
}
