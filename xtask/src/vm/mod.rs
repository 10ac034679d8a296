//! The end-to-end tests on Debian's older kernels and on other architectures, in QEMU guests that see the host's files.

mod builds;
mod debian;
mod guest;
mod kernel;
pub(crate) mod plan;

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread,
};

use anyhow::{Context, ensure};
use debian::Debian;
use guest::{Cpus, Guest, Outcome, Verdict};
use kernel::Kernel;
use plan::Options;
use serde_json::Value;

use crate::{
    machine::Machine,
    tools::{find, output, target_folder},
};

pub fn run(root: &Path, options: &Options) -> anyhow::Result<()> {
    let (machine, target) = (options.arch.unwrap_or(Machine::NATIVE), target_folder(root)?);
    find(&guest::emulator(machine), "apt install qemu-system-x86 qemu-system-arm")?;
    let debian = Debian::new(machine, target.join("vm").join(machine.name()))?;
    let (tests_program, guest_root) = (build_tests(root, &debian)?, debian.root(options.short)?);
    let listing = |flags: &[&str]| {
        let mut lister = Command::new(&tests_program);
        if machine != Machine::NATIVE {
            lister = find(&format!("qemu-{}", machine.name()), "apt install qemu-user")?;
            lister.arg("-L").arg(&guest_root).arg(&tests_program);
        }
        let text = output(lister.args(["--list", "--format", "terse"]).args(flags))?;
        anyhow::Ok(text.lines().filter_map(|line| line.strip_suffix(": test")).map(str::to_owned).collect::<Vec<_>>())
    };
    let tests = plan::choose(listing(&[])?, &listing(&["--ignored"])?, options)?;
    let (on_two, on_one): (Vec<_>, Vec<_>) =
        tests.into_iter().partition(|test| options.two_cpus || plan::needs_two_cpus(test));

    let folders = [root.canonicalize()?, target.canonicalize()?];
    for folder in &folders {
        fs::create_dir_all(guest_root.join(folder.strip_prefix("/")?))?;
    }
    let (busybox, builds) = (debian.busybox()?, builds::Builds::new(root, &debian, &guest_root)?);
    let try_on = |wanted: &str| {
        let kernel = Kernel::fetch(wanted, &debian)?;
        let mut outcomes = Vec::new();
        for (cpus, tests) in [(Cpus::One, &on_one), (Cpus::Two, &on_two)] {
            let guest = Guest {
                machine,
                root: &guest_root,
                cpus,
                kernel: &kernel,
                busybox: &busybox,
                tests_program: &tests_program,
                folders: &folders,
            };
            if !tests.is_empty() {
                outcomes.extend(guest.run(tests, &builds).with_context(|| format!("on {}", kernel.release))?);
            }
        }
        anyhow::Ok((kernel.release, outcomes))
    };
    let results: Vec<_> = thread::scope(|scope| {
        let guests: Vec<_> = options.kernels().into_iter().map(|wanted| scope.spawn(|| try_on(wanted))).collect();
        guests.into_iter().map(|guest| guest.join().expect("a guest's thread panicked")).collect()
    });

    let mut is_good = true;
    for result in results {
        is_good &= result.map(|(release, outcomes)| summarise(&release, &outcomes)).unwrap_or_else(|error| {
            println!("\n{error:#}");
            false
        });
    }
    ensure!(is_good, "not everything passed. The tests' output and the consoles are in {}", debian.cache.display());
    Ok(())
}

/// With the flags of `scripts/test`, so that neither rebuilds what the other has built.
fn build_tests(root: &Path, debian: &Debian) -> anyhow::Result<PathBuf> {
    let arguments =
        "test --workspace --all-features --test end_to_end --no-run --message-format json-render-diagnostics";
    let (machine, mut cargo) = (debian.machine, Command::new(env!("CARGO")));
    if machine != Machine::NATIVE {
        cargo = machine.cargo(&target_folder(root)?)?;
        cargo.env("CARGO_TARGET_DIR", debian.cache.join("build")).env("CARGO_BUILD_TARGET", machine.target("gnu"));
        cargo.env("CARGO_PROFILE_DEV_DEBUG", "false");
    }
    let messages = output(cargo.args(arguments.split(' ')).current_dir(root).stderr(Stdio::inherit()))?;
    let mut messages = messages.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let built = messages.find(|message| message["target"]["name"] == "end_to_end" && message["executable"].is_string());
    Ok(built.as_ref().and_then(|message| message["executable"].as_str()).context("cargo built no tests")?.into())
}

/// False if a test failed, or in CI was skipped for anything but the kernel's age.
fn summarise(release: &str, outcomes: &[Outcome]) -> bool {
    let passed = outcomes.iter().filter(|outcome| outcome.verdict == Verdict::Passed).count();
    println!("\n{release}: {passed} of {} passed", outcomes.len());
    let (is_ci, mut is_good) = (std::env::var("CI").as_deref() == Ok("true"), true);
    for Outcome { test, verdict } in outcomes {
        match verdict {
            Verdict::Passed => {}
            Verdict::Skipped(lack) => {
                println!("  {test} was skipped: it needs {lack}");
                is_good &= !is_ci || lack.starts_with("Linux ");
            }
            Verdict::Failed(said) => {
                println!("  {test} FAILED:\n{said}");
                is_good = false;
            }
        }
    }
    is_good
}
