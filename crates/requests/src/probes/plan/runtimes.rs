//! The functions by which a language's runtime takes a thread out of a call without a return.

use dawdle_elf::{Convention, Function};

use super::{code::Exit, draft::Draft, reads::Reads};
use crate::probes::{arch::ISA, fetch::Fetch, site::Action};

const CATCHES: [&str; 3] =
    ["__cxa_begin_catch", "std::panicking::try::cleanup", "std::panicking::catch_unwind::cleanup"];
const LONG_JUMPS: [&str; 4] = ["longjmp", "_longjmp", "siglongjmp", "__longjmp_chk"];
const SWITCHES: [&str; 2] = ["swapcontext", "setcontext"];
const GO_SWITCHES: [&str; 3] = ["runtime.execute", "runtime.schedule", "runtime.goexit0"];

/// One of these is in the symbol of each function below.
pub fn stems<'a>() -> impl Iterator<Item = &'a str> {
    ["begin_catch", "9panicking", "longjmp", "pthread_exit", "swapcontext", "setcontext", "runtime."].into_iter()
}

/// `has_calls` says that some function's calls are requests, and `has_go` that a rule is on Go code in this file.
pub fn add(draft: &mut Draft<'_>, functions: &[Function], has_calls: bool, has_go: bool) {
    let bare = Reads::bare(Convention::C);
    let with_goroutine = Reads { key: Some(Fetch::of(ISA.go_arguments[0], 0)), ..bare.clone() };
    for function in functions {
        let name = function.name.as_str();
        let is_wanted = has_go && GO_SWITCHES.contains(&name)
            || has_calls
                && [&CATCHES[..], &LONG_JUMPS, &SWITCHES, &["pthread_exit"]].iter().any(|all| all.contains(&name));
        let Some(entry) = is_wanted.then(|| draft.code.entry(function, true)).flatten() else { continue };
        let (action, reads) = match name {
            "runtime.execute" => (Action::Schedule, with_goroutine.clone()),
            "runtime.schedule" => (Action::Schedule, bare.clone()),
            "runtime.goexit0" => (Action::Quit, with_goroutine.clone()),
            name if CATCHES.contains(&name) => (Action::Catch, bare.clone().framed(entry)),
            name if LONG_JUMPS.contains(&name) => {
                let (key, frame) = (ISA.long_jump)();
                (Action::LongJump, Reads { key: Some(key), frame: Some(frame), ..bare.clone() })
            }
            "pthread_exit" => (Action::Quit, bare.clone()),
            _ => {
                let exits = draft.code.exits(function, entry, &[]).places;
                for (place, _) in exits.into_iter().filter(|(_, exit)| *exit == Exit::Return) {
                    draft.add(place, None, Action::SwitchIn, bare.clone().framed(place));
                }
                (Action::SwitchOut, bare.clone().framed(entry))
            }
        };
        draft.add(entry, None, action, reads);
    }
}
