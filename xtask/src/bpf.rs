//! The BPF objects are checked in, so that building dawdle needs no clang.

use std::{fs, path::Path, process::Command};

use anyhow::{Context, ensure};

/// `-g` is for BTF. The folder stays out of the object, so that it is the same wherever it is built.
const FLAGS: &str = "-target bpfel -mcpu=v3 -O2 -g -I. -fdebug-compilation-dir=. -fno-ident -Wall -Wextra -Wno-unused-parameter -Werror";

pub fn build(root: &Path, check: bool) -> anyhow::Result<()> {
    ["x86_64", "aarch64"].iter().try_for_each(|machine| build_for(machine, root, check))
}

fn build_for(machine: &str, root: &Path, check: bool) -> anyhow::Result<()> {
    let object = format!("crates/capture/src/bpf/{machine}.bpf.o");
    let (folder, scratch) = (root.join("bpf"), tempfile::tempdir()?);
    let built = scratch.path().join("built.o");
    run(Command::new("clang-19")
        .args(FLAGS.split(' '))
        .args([&format!("-DFOR_{machine}"), "-c", "dawdle.bpf.c", "-o"])
        .arg(&built)
        .current_dir(&folder))?;
    run(Command::new("llvm-strip-19").arg("--strip-debug").arg(&built))?;
    let (fresh, checked_in) = (fs::read(built)?, root.join(&object));
    if fs::read(&checked_in).is_ok_and(|old| old == fresh) {
        return Ok(());
    }
    ensure!(!check, "{object} is not what its C compiles to. Run `cargo xtask bpf`, and commit the result");
    Ok(fs::write(checked_in, fresh)?)
}

fn run(command: &mut Command) -> anyhow::Result<()> {
    let name = command.get_program().display().to_string();
    let status = command.status().with_context(|| format!("cannot run {name}; install clang-19 and llvm-19"))?;
    ensure!(status.success(), "{name} failed");
    Ok(())
}
