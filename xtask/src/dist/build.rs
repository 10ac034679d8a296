//! What is built, and running the tools that build it.

use std::{path::Path, process::Command};

use anyhow::{Context, ensure};

pub(super) const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Its number changes only if `dawdle.h` breaks programs that were built before.
pub(super) const SONAME: &str = "libdawdle.so.0";

pub(super) fn cargo(folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO"));
    command.args(arguments.split(' ')).current_dir(folder);
    command
}

/// With its output on the terminal.
pub(super) fn watch(command: &mut Command) -> anyhow::Result<()> {
    ensure!(command.status().with_context(|| format!("cannot run {command:?}"))?.success(), "{command:?} failed");
    Ok(())
}
