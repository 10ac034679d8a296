//! What the samples of each event are good for.

use dawdle_profile::StringId;
use perf_event_open_sys::bindings as abi;

use crate::format::{
    description::Description,
    events::{EventType, Flag},
    tracepoints::Field,
};

const SWITCH: &str = "sched:sched_switch";
const WAKING: &str = "sched:sched_waking";
const WAKEUP: &str = "sched:sched_wakeup";
const OFF_CPU: &str = "offcpu-time";

#[derive(Clone, Copy)]
pub(super) enum Role {
    /// They weigh running time. Only one event's can, or that time would count twice.
    Clock,
    Counted,
    Switch {
        previous: Field,
        state: Field,
        next: Field,
    },
    /// The stack of a switch whose record follows.
    SwitchStack,
    /// `is_late` if it may be written on the woken thread's CPU, by whatever runs there.
    Wake {
        woken: Field,
        waker: Field,
        flags: Field,
        is_late: bool,
    },
    /// It tells again what another event does.
    Redundant,
    OffCpu,
}

#[derive(Default)]
pub(super) struct Roles {
    /// By event, with its name.
    pub all: Vec<(Role, StringId)>,
    /// Waits are made of the kernel's switch records, alone or with a tracepoint.
    pub uses_switch_records: bool,
    pub has_switch_tracepoint: bool,
    pub has_wakes: bool,
    pub has_off_cpu: bool,
    pub clock_period_ns: u64,
    /// `sched_switch` was recorded, but not each time or not with its fields.
    pub has_useless_switches: bool,
}

impl Roles {
    pub fn of(description: &Description, mut store: impl FnMut(&str) -> StringId) -> Roles {
        let events = &description.events.all;
        let is_named = |event: &EventType, name| description.name_of(event).split('/').next() == Some(name);
        let find = |name| {
            events.iter().enumerate().find_map(|(index, event)| {
                let is_whole =
                    event.misses_none() && event.has(abi::PERF_SAMPLE_RAW) && event.has(abi::PERF_SAMPLE_TIME);
                Some((index, description.tracepoint_of(event).filter(|found| is_whole && found.name == name)?))
            })
        };
        let switch = find(SWITCH).and_then(|(index, format)| {
            let (previous, state, next) =
                (format.field("prev_pid")?, format.field("prev_state")?, format.field("next_pid")?);
            Some((index, Role::Switch { previous, state, next }))
        });
        let off_cpu = events.iter().position(|event| is_named(event, OFF_CPU)).filter(|_| switch.is_none());
        let has_records = |event: &EventType| event.is(Flag::ContextSwitch) && event.has(abi::PERF_SAMPLE_TIME);
        let uses_switch_records = off_cpu.is_none() && events.iter().any(has_records);
        let wake = find(WAKING).or(find(WAKEUP)).filter(|_| switch.is_some() || uses_switch_records);
        let wake = wake.and_then(|(index, format)| {
            let (woken, waker, flags) =
                (format.field("pid")?, format.field("common_pid")?, format.field("common_flags")?);
            Some((index, Role::Wake { woken, waker, flags, is_late: format.name == WAKEUP }))
        });
        let is_switch_stack = |event: &EventType| {
            event.is_software(abi::PERF_COUNT_SW_CONTEXT_SWITCHES) && event.misses_none() && uses_switch_records
        };
        let clock = events.iter().position(EventType::is_clock);
        // The first of these that names an event decides.
        let special = [
            switch,
            wake,
            wake.and(find(WAKEUP)).map(|(index, _)| (index, Role::Redundant)),
            events.iter().position(is_switch_stack).filter(|_| switch.is_none()).zip(Some(Role::SwitchStack)),
            off_cpu.zip(Some(Role::OffCpu)),
            clock.zip(Some(Role::Clock)),
        ];
        let role =
            |index| special.iter().flatten().find(|(of, _)| *of == index).map_or(Role::Counted, |(_, role)| *role);
        Roles {
            all: events.iter().enumerate().map(|(at, event)| (role(at), store(&description.name_of(event)))).collect(),
            uses_switch_records,
            has_switch_tracepoint: switch.is_some(),
            has_wakes: wake.is_some(),
            has_off_cpu: off_cpu.is_some(),
            clock_period_ns: clock.map_or(0, |index| events[index].period()),
            has_useless_switches: switch.is_none() && events.iter().any(|event| is_named(event, SWITCH)),
        }
    }
}
