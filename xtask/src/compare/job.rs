//! One run of a workload under a profiler.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};

use super::peer::StrippedStarts;
use crate::tools;

/// Samples a second, for every profiler.
pub(super) const FREQUENCY: &str = "999";

const SERVER_START_LIMIT: Duration = Duration::from_secs(20);

pub struct Job {
    /// The working directory, which also takes the recording.
    pub folder: PathBuf,
    /// Only its program and arguments are used.
    pub profiled: Command,
    pub load: Option<Load>,
    pub stripped_starts: StrippedStarts,
}

/// What keeps a server busy. It runs outside the profiler.
pub struct Load {
    pub server_pid_file: PathBuf,
    pub clients: Vec<Command>,
}

impl Job {
    pub fn new(folder: &Path, profiled: Command) -> Job {
        Job { folder: folder.to_owned(), profiled, load: None, stripped_starts: StrippedStarts::default() }
    }

    pub fn run_under(&self, profiler: &mut Command) -> anyhow::Result<()> {
        let log_path = self.folder.join("output.log");
        let log = File::create(&log_path)?;
        profiler.arg("--").arg(self.profiled.get_program()).args(self.profiled.get_args()).current_dir(&self.folder);
        let mut child = profiler.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).spawn()?;
        let loaded = self.load.as_ref().map_or(Ok(()), |load| load.apply_and_stop(&mut child));
        let status = child.wait()?;
        let printed = || String::from_utf8_lossy(&fs::read(&log_path).unwrap_or_default()).trim().to_owned();
        ensure!(status.success(), "{profiler:?} ended with {status}: {}", printed());
        loaded.with_context(printed)
    }
}

impl Load {
    fn apply_and_stop(&self, profiler: &mut Child) -> anyhow::Result<()> {
        let server = match retry_while_starting(profiler, || self.server_pid()) {
            Ok(pid) => pid,
            Err(error) => {
                if profiler.try_wait()?.is_none() {
                    terminate(profiler.id())?;
                }
                return Err(error);
            }
        };
        // A server writes its pid file a moment before it takes clients.
        let applied = self.clients.iter().try_for_each(|client| {
            retry_while_starting(profiler, || tools::output(Command::new(client.get_program()).args(client.get_args())))
                .map(drop)
        });
        if profiler.try_wait()?.is_none() {
            terminate(server)?;
        }
        applied
    }

    fn server_pid(&self) -> anyhow::Result<u32> {
        let text = fs::read_to_string(&self.server_pid_file).context("the server wrote no pid file")?;
        Ok(text.split_once('\n').context("the server's pid file is incomplete")?.0.parse()?)
    }
}

fn retry_while_starting<T>(profiler: &mut Child, attempt: impl Fn() -> anyhow::Result<T>) -> anyhow::Result<T> {
    let deadline = Instant::now() + SERVER_START_LIMIT;
    loop {
        let result = attempt();
        if result.is_ok() || Instant::now() > deadline || profiler.try_wait()?.is_some() {
            return result;
        }
        thread::sleep(Duration::from_millis(100));
    }
}

/// The shell's own `kill` is there even without procps.
fn terminate(pid: u32) -> anyhow::Result<()> {
    tools::output(Command::new("sh").args(["-c", &format!("kill {pid}")])).map(drop)
}
