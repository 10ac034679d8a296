//! An event as a row of numbers, and back. A new field takes a new column, which costs no memory where it does not vary.

use super::rows::Row;
use crate::model::{
    activity::Activity,
    event::{Event, Kind, Quota, Subject, Throttled, UserStack, Wait, Waker},
    ids::{StackId, StringId, ThreadId},
    words::{End, Level, State, SubjectKind, WakerKind},
};

// Columns of both kinds of event. An activity takes three, and a user stack two.
pub(crate) const TIME: usize = 0;
const THREAD: usize = 1;
const WEIGHT: usize = 2;
const STACK: usize = 3;
const KERNEL_STACK: usize = 5;
const CPU: usize = 6;
const ACTIVITY: usize = 7;
const LABELS: usize = 10;
const SHARED: usize = 11;

const LEVEL: usize = SHARED;
pub(crate) const SAMPLE_COLUMNS: usize = LEVEL + 1;

const STATE: usize = SHARED;
const DURATION: usize = SHARED + 1;
const QUEUED: usize = SHARED + 2;
const QUEUED_BEHIND: usize = SHARED + 3;
/// 0 without a waker; else twice one more than its kind, plus one if it has a stack.
const WAKER: usize = SHARED + 4;
const WAKER_THREAD: usize = SHARED + 5;
const WAKER_STACK: usize = SHARED + 6;
const WAKER_KERNEL_STACK: usize = SHARED + 8;
const WAKER_ACTIVITY: usize = SHARED + 9;
const HELD: usize = WAKER_ACTIVITY + 3;
/// Its time, cgroup, quota and period.
const THROTTLED: usize = HELD + 1;
/// Its kind, name and key.
const SUBJECT: usize = THROTTLED + 4;
pub(crate) const WAIT_COLUMNS: usize = SUBJECT + 3;

fn optional(number: Option<impl Into<u64>>) -> u64 {
    number.map_or(0, |number| number.into().saturating_add(1))
}

fn put_stack(cells: &mut [u64], stack: UserStack) {
    cells[..2].copy_from_slice(&[stack.frames.0.into(), (stack.end as u64) << 1 | u64::from(stack.inferred)]);
}

#[inline(always)]
fn stack<const N: usize>(row: Row<'_, N>, at: usize) -> UserStack {
    let ending = row.get(at + 1);
    UserStack { frames: StackId(row.get(at) as u32), end: End::from_number(ending >> 1), inferred: ending & 1 == 1 }
}

fn put_activity(cells: &mut [u64], activity: Activity) {
    cells[..3].copy_from_slice(&match activity {
        Activity::None => [0, 0, 0],
        Activity::Id(id) => [1, id, 0],
        Activity::Unknown => [2, 0, 0],
        Activity::Trace(id) => [3, u128::from_be_bytes(id) as u64, (u128::from_be_bytes(id) >> 64) as u64],
    });
}

#[inline(always)]
fn activity<const N: usize>(row: Row<'_, N>, at: usize) -> Activity {
    match row.get(at) {
        0 => Activity::None,
        1 => Activity::Id(row.get(at + 1)),
        2 => Activity::Unknown,
        _ => Activity::Trace((u128::from(row.get(at + 2)) << 64 | u128::from(row.get(at + 1))).to_be_bytes()),
    }
}

#[inline(always)]
fn shared_row<const N: usize>(event: &Event) -> [u64; N] {
    let mut row = [0; N];
    (row[TIME], row[THREAD], row[WEIGHT]) = (event.time_ns, event.thread.0.into(), event.weight_ns);
    (row[KERNEL_STACK], row[CPU], row[LABELS]) =
        (event.kernel_stack.0.into(), optional(event.cpu), event.labels.0.into());
    put_stack(&mut row[STACK..], event.stack);
    put_activity(&mut row[ACTIVITY..], event.activity);
    row
}

#[inline(always)]
fn event<const N: usize>(row: Row<'_, N>, weight_ns: u64, kind: Kind) -> Event {
    Event {
        thread: ThreadId(row.get(THREAD) as u32),
        time_ns: row.get(TIME),
        weight_ns,
        stack: stack(row, STACK),
        kernel_stack: StackId(row.get(KERNEL_STACK) as u32),
        cpu: row.get(CPU).checked_sub(1).map(|cpu| cpu as u32),
        activity: activity(row, ACTIVITY),
        labels: StringId(row.get(LABELS) as u32),
        kind,
    }
}

#[inline(always)]
pub(crate) fn sample_row(event: &Event, level: Level) -> [u64; SAMPLE_COLUMNS] {
    let mut row = shared_row(event);
    row[LEVEL] = level as u64;
    row
}

#[inline(always)]
pub(crate) fn sample(row: Row<'_, SAMPLE_COLUMNS>) -> Event {
    event(row, row.get(WEIGHT), Kind::Cpu(Level::from_number(row.get(LEVEL))))
}

#[inline(always)]
pub(crate) fn wait_row(event: &Event, wait: &Wait) -> [u64; WAIT_COLUMNS] {
    let mut row = shared_row(event);
    // A long wait weighs its duration, so the difference is the smaller number.
    (row[WEIGHT], row[DURATION]) = (event.weight_ns.wrapping_sub(wait.duration_ns), wait.duration_ns);
    row[STATE] = u64::from(wait.open) << 8 | wait.state as u64;
    (row[QUEUED], row[QUEUED_BEHIND]) = (optional(wait.queued_ns), optional(wait.queued_behind.map(|id| id.0)));
    row[HELD] = optional(wait.held_ns);
    if let Some(Throttled { ns, quota }) = wait.throttled {
        let cells = [ns.saturating_add(1), quota.cgroup.0.into(), quota.quota_us.into(), quota.period_us.into()];
        row[THROTTLED..][..4].copy_from_slice(&cells);
    }
    let Subject { kind, name, key } = wait.subject;
    row[SUBJECT..][..3].copy_from_slice(&[kind as u64, name.0.into(), key.into()]);
    if let Some(waker) = wait.waker {
        row[WAKER] = (waker.kind as u64 + 1) << 1 | u64::from(waker.stack.is_some());
        (row[WAKER_THREAD], row[WAKER_KERNEL_STACK]) =
            (optional(waker.thread.map(|id| id.0)), waker.kernel_stack.0.into());
        put_stack(&mut row[WAKER_STACK..], waker.stack.unwrap_or(UserStack::empty(End::Root)));
        put_activity(&mut row[WAKER_ACTIVITY..], waker.activity);
    }
    row
}

#[inline(always)]
pub(crate) fn wait(row: Row<'_, WAIT_COLUMNS>) -> Event {
    let thread = |cell: u64| cell.checked_sub(1).map(|id| ThreadId(id as u32));
    let (state, duration_ns, woken) = (row.get(STATE), row.get(DURATION), row.get(WAKER));
    let waker = Waker {
        kind: WakerKind::from_number((woken >> 1).wrapping_sub(1)),
        thread: thread(row.get(WAKER_THREAD)),
        stack: Some(stack(row, WAKER_STACK)).filter(|_| woken & 1 == 1),
        kernel_stack: StackId(row.get(WAKER_KERNEL_STACK) as u32),
        activity: activity(row, WAKER_ACTIVITY),
    };
    let small = |column: usize| row.get(column) as u32;
    let quota = Quota {
        cgroup: StringId(small(THROTTLED + 1)),
        quota_us: small(THROTTLED + 2),
        period_us: small(THROTTLED + 3),
    };
    let wait = Wait {
        state: State::from_number(state & 0xff),
        duration_ns,
        queued_ns: row.get(QUEUED).checked_sub(1),
        open: state >> 8 == 1,
        waker: (woken != 0).then_some(waker),
        queued_behind: thread(row.get(QUEUED_BEHIND)),
        held_ns: row.get(HELD).checked_sub(1),
        throttled: row.get(THROTTLED).checked_sub(1).map(|ns| Throttled { ns, quota }),
        subject: Subject {
            kind: SubjectKind::from_number(row.get(SUBJECT)),
            name: StringId(small(SUBJECT + 1)),
            key: small(SUBJECT + 2),
        },
    };
    event(row, row.get(WEIGHT).wrapping_add(duration_ns), Kind::Wait(wait))
}
