//! The language of probes, as a preset and as a flag, and the plan that is made of it for a real program.

use std::sync::Arc;

use dawdle_elf::{DebugSearch, Origin, Root};
use dawdle_requests::probes::{File, Mistake, PRESETS, Planner, Role, Rules};

use super::{demo, fixture};

thread_local! {
    static FILE: File =
        File { elf: demo(), origin: Origin { path: "/demo".into(), root: Arc::new(Root::at(&fixture("")).unwrap()) } };
}

pub fn run(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let as_preset = plan(|rules| rules.add_preset("input", &text));
    let as_flags = plan(|rules| {
        [Role::Begin, Role::End].iter().zip(text.lines()).try_for_each(|(&role, text)| rules.add_flag(role, text))
    });
    as_preset || as_flags
}

fn plan(add: impl FnOnce(&mut Rules) -> Result<(), Mistake>) -> bool {
    let mut rules = Rules::default();
    let show = |mistake: Mistake| assert!(!mistake.to_string().is_empty());
    if add(&mut rules).and_then(|()| rules.check()).map_err(show).is_err() {
        return false;
    }
    let mut planner = Planner::new(rules, DebugSearch::default(), false);
    FILE.with(|file| {
        _ = planner.plan(file).map_err(show);
        planner.missing(std::slice::from_ref(file)).into_iter().for_each(|(mistake, _)| show(mistake));
    });
    true
}

pub fn samples() -> Vec<Vec<u8>> {
    let of_demo = [
        "request from_left if u32(*(arg0 + 8)) > 0x10 name sql(**arg1, arg2) like 'GET*|SET'",
        "from_left in demo key *(arg0 + job.id - 8) name upper(arg7) repeats\nreturn from_left key i16(retval)",
    ];
    PRESETS.iter().map(|(_, text)| *text).chain(of_demo).map(Vec::from).collect()
}
