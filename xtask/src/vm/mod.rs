//! The end-to-end tests on Debian's older kernels, in QEMU guests that see the host's files.

mod builds;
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
use guest::{Cpus, Guest, Outcome, Verdict};
use kernel::Kernel;
use plan::Options;
use serde_json::Value;

use crate::tools::{find, output};

pub fn run(root: &Path, options: &Options) -> anyhow::Result<()> {
    find(guest::QEMU, "apt install qemu-system-x86")?;
    let tests_program = build_tests(root)?;
    let target = tests_program.ancestors().nth(3).context("the tests are not in a target folder")?;
    let listing = |flags: &[&str]| {
        let text = output(Command::new(&tests_program).args(["--list", "--format", "terse"]).args(flags))?;
        anyhow::Ok(text.lines().filter_map(|line| line.strip_suffix(": test")).map(str::to_owned).collect::<Vec<_>>())
    };
    let tests = plan::choose(listing(&[])?, &listing(&["--ignored"])?, options)?;
    let (on_two, on_one): (Vec<_>, Vec<_>) =
        tests.into_iter().partition(|test| options.two_cpus || plan::needs_two_cpus(test));

    let (cache, folders) = (target.join("vm"), [root.canonicalize()?, target.to_owned()]);
    fs::create_dir_all(&cache)?;
    let (busybox, builds) = (kernel::busybox(&cache)?, builds::Builds::new(root)?);
    let try_on = |wanted: &str| {
        let kernel = Kernel::fetch(wanted, &cache)?;
        let mut outcomes = Vec::new();
        for (cpus, tests) in [(Cpus::One, &on_one), (Cpus::Two, &on_two)] {
            let guest =
                Guest { cpus, kernel: &kernel, busybox: &busybox, tests_program: &tests_program, folders: &folders };
            if !tests.is_empty() {
                outcomes.extend(guest.run(tests, &builds).with_context(|| format!("on {}", kernel.release))?);
            }
        }
        anyhow::Ok((kernel.release, outcomes))
    };
    let results: Vec<_> = thread::scope(|scope| {
        let guests: Vec<_> = options.kernel.iter().map(|wanted| scope.spawn(|| try_on(wanted))).collect();
        guests.into_iter().map(|guest| guest.join().expect("a guest's thread panicked")).collect()
    });

    let mut is_good = true;
    for result in results {
        is_good &= result.map(|(release, outcomes)| summarise(&release, &outcomes)).unwrap_or_else(|error| {
            println!("\n{error:#}");
            false
        });
    }
    ensure!(is_good, "not everything passed. The tests' output and the consoles are in {}", cache.display());
    Ok(())
}

/// With the flags of `scripts/test`, so that neither rebuilds what the other has built.
fn build_tests(root: &Path) -> anyhow::Result<PathBuf> {
    let arguments =
        "test --workspace --all-features --test end_to_end --no-run --message-format json-render-diagnostics";
    let messages =
        output(Command::new(env!("CARGO")).args(arguments.split(' ')).current_dir(root).stderr(Stdio::inherit()))?;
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
