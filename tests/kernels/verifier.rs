//! How much of the verifier's budget each BPF program takes. `cargo xtask vm` prints that for every kernel.

use std::{fs, io::Write};

use crate::harness::Lab;

/// The kernel refuses a program for which it would have to follow more instructions.
const LIMIT: u32 = 1_000_000;

#[test]
fn every_program_leaves_half_of_the_verifiers_budget() {
    let Some(lab) = Lab::new(&["gcc"]).inspect(|lab| lab.build("waits.c", "")) else { return };
    let target = lab.start("./waits deadlock");
    let recorder = lab.attach(&format!("--defer always --request doze -p {}", target.pid()));
    let infos = fs::read_dir(format!("/proc/{}/fdinfo", recorder.pid())).unwrap();
    let infos = String::from_iter(infos.filter_map(|entry| fs::read_to_string(entry.ok()?.path()).ok()));
    let own =
        Vec::from_iter(infos.lines().filter_map(|line| line.strip_prefix("prog_id:")?.trim().parse::<u32>().ok()));
    let programs =
        Vec::from_iter(aya::programs::loaded_programs().flatten().filter(|program| own.contains(&program.id())));
    assert!(programs.len() >= 10, "{programs:?}");
    for program in programs {
        let (name, count) = (program.name_as_str().unwrap(), program.verified_instruction_count().unwrap());
        // Past the test runner, which keeps what a passing test prints.
        writeln!(std::io::stderr(), "FIGURE {count:7} of {LIMIT} verified instructions: {name}").unwrap();
        assert!(count < LIMIT / 2, "{name}");
    }
}
