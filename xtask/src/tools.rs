//! Finding, running and timing other programs.

use std::{
    env, fmt, fs,
    io::{BufRead, BufReader},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use anyhow::{Context, ensure};
use clap::ValueEnum;

/// What to install. It is shown in the table, and is not a failure.
#[derive(Debug)]
pub struct Missing(pub &'static str);

impl fmt::Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "needs `{}`", self.0)
    }
}

impl std::error::Error for Missing {}

/// It is interrupted when this is dropped.
pub struct Started(pub Child);

impl Drop for Started {
    fn drop(&mut self) {
        if self.0.try_wait().is_ok_and(|status| status.is_none()) {
            _ = Command::new("sh").args(["-c", &format!("kill -INT {}", self.0.id())]).status();
        }
        _ = self.0.wait();
    }
}

/// What one run of a program took.
pub struct Cost {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub peak_megabytes: f64,
}

/// Looks for `program` on `PATH`, unless it is an absolute path.
pub fn find(program: &str, package: &'static str) -> Result<Command, Missing> {
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = env::split_paths(&path).chain([PathBuf::from("/usr/sbin")]);
    folders.map(|folder| folder.join(program)).find(|file| file.is_file()).map(Command::new).ok_or(Missing(package))
}

pub fn is_root() -> bool {
    fs::metadata("/proc/self").is_ok_and(|process| process.uid() == 0)
}

pub fn output(command: &mut Command) -> anyhow::Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Runs a line of `sh` in a folder, with these as `$1` and so on.
pub fn shell(line: &str, folder: &Path, paths: &[&Path]) -> anyhow::Result<String> {
    output(Command::new("sh").args(["-ec", line, "sh"]).args(paths).current_dir(folder))
}

/// For output that is too large to hold.
pub fn each_line(command: &mut Command, mut take: impl FnMut(&str) -> anyhow::Result<()>) -> anyhow::Result<()> {
    let mut child = command.stdout(Stdio::piped()).spawn().with_context(|| format!("cannot run {command:?}"))?;
    let mut lines = BufReader::new(child.stdout.take().context("no pipe")?).split(b'\n');
    let taken = lines.try_for_each(|line| take(&String::from_utf8_lossy(&line?)));
    drop(lines);
    let status = child.wait()?;
    taken?;
    ensure!(status.success(), "{command:?} failed");
    Ok(())
}

/// Runs the command's program with its arguments and in its folder, but with no output and no downloads.
pub fn measure(command: &Command) -> anyhow::Result<Cost> {
    let mut timed = find("/usr/bin/time", "time")?;
    timed.args(["--format", "%e %U %S %M"]).arg(command.get_program()).args(command.get_args());
    if let Some(folder) = command.get_current_dir() {
        timed.current_dir(folder);
    }
    let done = timed.env_remove("DEBUGINFOD_URLS").stdout(Stdio::null()).output()?;
    let said = String::from_utf8_lossy(&done.stderr);
    ensure!(done.status.success(), "{command:?} failed: {said}");
    let figures =
        said.lines().last().unwrap_or_default().split(' ').map(str::parse).collect::<Result<Vec<f64>, _>>()?;
    let [seconds, user, system, kibibytes] = figures.try_into().ok().context("time printed something else")?;
    Ok(Cost { seconds, cpu_seconds: user + system, peak_megabytes: kibibytes * 1024.0 / 1e6 })
}

/// It leaves them sorted.
pub fn median(values: &mut [f64]) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

pub fn chosen<T: ValueEnum>(given: &[T]) -> &[T] {
    if given.is_empty() { T::value_variants() } else { given }
}

pub fn target_folder(root: &Path) -> std::io::Result<PathBuf> {
    env::var_os("CARGO_TARGET_DIR").map_or(root.canonicalize().map(|root| root.join("target")), std::path::absolute)
}

/// The binary that is given, or else a fresh tuned build.
pub fn binary(root: &Path, given: Option<&Path>) -> anyhow::Result<PathBuf> {
    if let Some(binary) = given {
        ensure!(binary.is_file(), "there is no {}", binary.display());
        return Ok(std::path::absolute(binary)?);
    }
    let mut cargo = Command::new(env!("CARGO"));
    output(cargo.args(["build", "--profile", "tuned"]).current_dir(root).stderr(Stdio::inherit()))?;
    Ok(target_folder(root)?.join("tuned/dawdle"))
}
