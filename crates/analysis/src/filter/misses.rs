//! The parts of a filter that nothing in a profile can pass, which are mostly slips of the hand.

use std::collections::BTreeSet;

use dawdle_profile::{Functions, Profile, Thread};

use super::{choice::Filter, names_task};

const MOST_SUGGESTIONS: usize = 5;
/// By the Jaro-Winkler measure, from 0 to 1.
const LEAST_LIKENESS: f64 = 0.8;

/// A flag's value that matches nothing, and those that would.
#[derive(Debug)]
pub struct Miss {
    pub flag: &'static str,
    pub value: String,
    pub suggestions: Vec<String>,
}

/// The names most like `wanted`, with or without their paths.
pub(crate) fn similar<'a>(wanted: &str, names: impl Iterator<Item = &'a str>) -> Vec<String> {
    let wanted = wanted.to_lowercase();
    let likeness = |name: &str| {
        let name = name[..name.floor_char_boundary(200)].to_lowercase();
        let own = name.rsplit([':', '.', ' ']).next().unwrap_or_default();
        strsim::jaro_winkler(&wanted, &name).max(strsim::jaro_winkler(&wanted, own))
    };
    let mut alike: Vec<_> =
        names.map(|name| (likeness(name), name)).filter(|&(how, _)| how >= LEAST_LIKENESS).collect();
    alike.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
    alike.iter().take(MOST_SUGGESTIONS).map(|&(_, name)| name.into()).collect()
}

impl Filter {
    pub fn misses(&self, profile: &Profile) -> Vec<Miss> {
        let mut misses = Vec::new();
        let mut check = |flag, values: &[String], names: &dyn Fn() -> BTreeSet<String>| {
            let names = if values.is_empty() { BTreeSet::new() } else { names() };
            for value in values {
                let is_id = flag == "pid" || flag == "thread" && value.parse::<u32>().is_ok();
                let matches =
                    |name: &String| if is_id { name == value } else { names_task(name, std::slice::from_ref(value)) };
                if !names.iter().any(matches) {
                    let suggestions = match names.len() {
                        ..=MOST_SUGGESTIONS => names.iter().cloned().collect(),
                        _ if is_id => Vec::new(),
                        _ => similar(value, names.iter().map(String::as_str)),
                    };
                    misses.push(Miss { flag, value: value.clone(), suggestions });
                }
            }
        };
        let of_threads = |text: &dyn Fn(&Thread) -> String| {
            profile.threads().filter(|(_, thread)| thread.tid != 0).map(|(_, thread)| text(thread)).collect()
        };
        let (tids, thread_names): (Vec<_>, Vec<_>) =
            self.threads.iter().cloned().partition(|it| it.parse::<u32>().is_ok());
        check("pid", &Vec::from_iter(self.pids.iter().map(u32::to_string)), &|| of_threads(&|it| it.pid.to_string()));
        check("process", &self.processes, &|| of_threads(&|it| profile.string(it.process).into()));
        check("thread", &tids, &|| of_threads(&|it| it.tid.to_string()));
        check("thread", &thread_names, &|| of_threads(&|it| profile.string(it.name).into()));
        check("function", &self.functions, &|| Functions::new(profile).names().map(String::from).collect());
        check("request", &self.requests, &|| {
            let names =
                profile.requests.unordered().map(|request| request.name).chain(profile.latencies.keys().copied());
            BTreeSet::from_iter(names).into_iter().map(|name| profile.string(name).into()).collect()
        });
        misses
    }
}
