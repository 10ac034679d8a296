//! samply refuses to start while `kernel.perf_event_paranoid` is above 1, even as root.

use std::{
    fs,
    os::unix::process::CommandExt,
    process::{Command, Stdio},
};

use anyhow::{Context, ensure};

const SETTING: &str = "/proc/sys/kernel/perf_event_paranoid";

pub fn while_lowered(action: impl FnOnce() -> anyhow::Result<()>) -> anyhow::Result<()> {
    let level: i32 = fs::read_to_string(SETTING)?.trim().parse()?;
    if level <= 1 {
        return action();
    }
    // It acts when its input closes, and is out of reach of Ctrl-C, so the level comes back even if we are killed.
    let mut restorer = Command::new("sh")
        .args(["-c", &format!("read -r _; echo {level} > {SETTING}")])
        .stdin(Stdio::piped())
        .process_group(0)
        .spawn()?;
    let lowered = fs::write(SETTING, "1").context("cannot lower kernel.perf_event_paranoid for samply; run as root");
    let was_lowered = lowered.is_ok();
    let result = lowered.and_then(|()| action());
    let restored = restorer.wait()?.success();
    ensure!(restored || !was_lowered, "cannot set kernel.perf_event_paranoid back to {level}");
    result
}
