//! What to keep of a profile.

use dawdle_profile::State;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventKind {
    Cpu,
    Wait,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum IdleWaits {
    #[default]
    Include,
    Exclude,
    Only,
}

/// An event must pass every part that is given, and any one value of a list.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filter {
    pub kind: Option<EventKind>,
    /// The name of a counted event, whose samples then stand in for those that weigh time.
    pub event: Option<String>,
    pub states: Vec<State>,
    pub pids: Vec<u32>,
    /// Parts of process names.
    pub processes: Vec<String>,
    /// Thread ids, or parts of thread names.
    pub threads: Vec<String>,
    /// Parts of the name of a function on the user or kernel stack.
    pub functions: Vec<String>,
    /// As [`dawdle_profile::Activity::text`] has them.
    pub activities: Vec<String>,
    /// Parts of a request's name.
    pub requests: Vec<String>,
    /// Keys and values, all of which an event must have.
    pub labels: Vec<(String, String)>,
    /// From the start of the recording. Waits are cut to the range.
    pub from_ns: Option<u64>,
    pub to_ns: Option<u64>,
    pub idle: IdleWaits,
}
