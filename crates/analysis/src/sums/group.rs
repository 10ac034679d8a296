//! A row of a table of times.

use std::cmp::Reverse;

use dawdle_profile::FunctionId;
use serde::Serialize;

use crate::{stacks::named::NamedProfile, view::Times};

#[derive(Debug, Default, Serialize)]
pub struct Group {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pid: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tid: Option<u32>,
    /// For a line: the function that it is in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub function: Option<String>,
    /// For a function, only where another has the same name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    /// For a function: where it is the innermost user frame.
    #[serde(flatten)]
    pub times: Times,
    /// For a function: the time, idle waits apart, with it anywhere on the user stack.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inclusive_ns: Option<u64>,
}

pub(crate) fn sort(mut groups: Vec<Group>) -> Vec<Group> {
    let size = |group: &Group| Reverse((group.times.busy_ns(), group.inclusive_ns, group.times.idle_ns));
    groups.sort_by(|a, b| {
        (size(a), &a.name, &a.function, &a.file, a.pid, a.tid).cmp(&(
            size(b),
            &b.name,
            &b.function,
            &b.file,
            b.pid,
            b.tid,
        ))
    });
    groups
}

impl Group {
    pub(crate) fn of_function(view: &NamedProfile, function: FunctionId) -> Group {
        let file = view.functions.distinguishing_file(function).map(String::from);
        Group { name: view.functions.name(function).into(), file, ..Group::default() }
    }
}
