//! Our frames against independent ones, at every instruction of varied code. `programs/stepped.c` says how.

use std::collections::HashMap;

use dawdle_profile::{End, Profile, State};

use crate::harness::Lab;

/// What the program printed at one instruction.
struct Step {
    asleep: std::ops::Range<u64>,
    /// The instruction, and then return addresses.
    places: Vec<u64>,
}

struct Verdict {
    steps: usize,
    /// Steps at which the profile has a stack.
    walked: usize,
    /// Those at which it was cut before the oracle's ended, and says so.
    cut: usize,
}

fn hex(digits: &str) -> u64 {
    u64::from_str_radix(digits, 16).unwrap()
}

fn compare(lab: &Lab) -> Verdict {
    let is_traced = cfg!(target_arch = "aarch64");
    let recording = lab.record(&format!("--check-walker -F {} -- ./stepped", if is_traced { 1000 } else { 10_000 }));
    recording.assert_walkers_agree();
    let (mut bases, mut steps) = (HashMap::new(), Vec::new());
    for line in recording.stdout.lines() {
        if let Some((base, path)) = line.strip_prefix("module ").and_then(|rest| rest.split_once(' ')) {
            let name = if bases.is_empty() {
                "stepped".into()
            } else {
                std::fs::canonicalize(path).unwrap_or("[vdso]".into())
            };
            bases.insert(name.file_name().unwrap().to_str().unwrap().to_owned(), hex(base));
        } else {
            let numbers: Vec<u64> = line.split(' ').map(hex).collect();
            steps.push(Step { asleep: numbers[0]..numbers[1], places: numbers[2..].to_vec() });
        }
    }

    let profile = Profile::parse(&std::fs::read(lab.path("profile.dawdle")).unwrap()).unwrap();
    let is_step = |wait: &dawdle_profile::Wait| !is_traced || wait.state == State::Stopped;
    let waits: Vec<_> = profile.events.iter().filter(|event| event.wait().is_some_and(is_step)).collect();
    let mut verdict = Verdict { steps: steps.len(), walked: 0, cut: 0 };
    for step in steps {
        let first = waits.get(waits.partition_point(|wait| wait.time_ns < step.asleep.start));
        let Some(wait) = first.filter(|wait| step.asleep.contains(&wait.time_ns) && wait.stack.end != End::CopyEnded)
        else {
            continue;
        };
        let frames: Vec<_> = profile.stack(wait.stack.frames).map(|id| profile.frame(id)).collect();
        let is_handler = |frame: &&dawdle_profile::Frame| {
            frame.names.first().is_some_and(|name| profile.string(name.function) == "on_step")
        };
        // After the handler comes the signal trampoline. A caller's frame has an address within its call.
        let interrupted = &frames[if is_traced { 0 } else { frames.iter().position(is_handler).unwrap() + 2 }..];
        let place = |(depth, frame): (usize, &&dawdle_profile::Frame)| {
            bases[profile.module(frame.module).file_name()] + frame.address + u64::from(depth > 0)
        };
        let ours: Vec<u64> = interrupted.iter().enumerate().map(place).collect();
        let is_cut = wait.stack.end != End::Root && step.places.starts_with(&ours) && ours.len() < step.places.len();
        let (module, address) = (profile.module(interrupted[0].module).file_name(), interrupted[0].address);
        assert!(
            ours.starts_with(&step.places) || is_cut,
            "at {module}+{address:#x}: {ours:x?}, and truly {:x?}",
            step.places
        );
        if is_cut {
            println!("at {module}+{address:#x}, {:?} after {ours:x?}", wait.stack.end);
        }
        verdict.walked += 1;
        verdict.cut += usize::from(is_cut);
    }
    assert!(verdict.steps > 2000 && verdict.walked > verdict.steps * 9 / 10, "{} of {}", verdict.walked, verdict.steps);
    verdict
}

#[test]
#[cfg(target_arch = "aarch64")]
fn the_true_callers_with_and_without_signed_return_addresses() {
    let Some(lab) = Lab::new(&["gcc"]) else { return };
    for flags in ["-mbranch-protection=none", "-mbranch-protection=standard -fno-omit-frame-pointer"] {
        lab.build("stepped.c", &format!("{flags} -Wl,-z,lazy -lm"));
        assert_eq!(compare(&lab).cut, 0, "{flags}");
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn the_same_frames_as_libgcc() {
    let Some(lab) = Lab::new(&["gcc"]) else { return };
    lab.build("stepped.c", "-DLIBGCC -Wl,-z,lazy -lm");
    assert_eq!(compare(&lab).cut, 0);
}

#[test]
fn the_true_callers_with_sframe() {
    let Some(lab) = Lab::new(&["gcc"]) else { return };
    lab.build("stepped.c", "-Wa,--gsframe -Wl,-z,lazy -lm");
    assert_eq!(compare(&lab).cut, 0);
}

#[test]
fn the_true_callers_through_a_plt_without_rules() {
    let Some(lab) = Lab::new(&["gcc", "ld.lld", "mold"]) else { return };
    for linker in ["lld", "mold"] {
        lab.build("stepped.c", &format!("-fuse-ld={linker} -Wl,-z,lazy -lm"));
        assert_eq!(compare(&lab).cut, 0);
    }
}

#[test]
fn the_true_callers_through_a_c_library_without_rules() {
    let Some(lab) = Lab::new(&["musl-gcc"]) else { return };
    lab.build_with("musl-gcc", "stepped.c", "-static");
    let verdict = compare(&lab);
    assert!(verdict.cut <= verdict.walked / 50, "{} of {} cut", verdict.cut, verdict.walked);
}
