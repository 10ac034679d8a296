//! What is being recorded, and when it is over.

use std::{
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::process::ExitStatusExt,
    },
    path::PathBuf,
    process::Child,
    time::{Duration, Instant},
};

use dawdle_capture::Target;
use dawdle_text::quoted;
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    process::{Pid, PidfdFlags, kill_process, pidfd_open},
};

use super::signals::{Signal, Signals};
use crate::args::record::Record;

pub const OWN_FAILURE: u8 = 125;

/// `sudo` and `timeout` may deliver one request to stop twice.
const ECHO: Duration = Duration::from_millis(300);

pub enum Subject {
    Launched {
        child: Child,
        exit: Option<OwnedFd>,
        first_signalled: Option<Instant>,
        /// The user has insisted, and the command is left to itself.
        abandoned_by: Option<Signal>,
    },
    /// Each descriptor becomes readable when its process exits.
    Processes(Vec<OwnedFd>),
    Cgroup(PathBuf),
    Everything,
}

/// The target, and how to call it.
pub fn describe(arguments: &Record) -> (Target, String) {
    let mut pids: Vec<u32> = arguments.pids.iter().flat_map(|pids| pids.0.clone()).collect();
    pids.sort_unstable();
    pids.dedup();
    if let Some(&first) = pids.first() {
        let mut names = Vec::<String>::new();
        for name in pids.iter().filter_map(|&pid| dawdle_procfs::status(pid, "Name")) {
            names.extend((!names.contains(&name) && names.len() < 4).then_some(name));
        }
        let name = names.join(", ");
        let others = if pids.len() > 1 { format!(" and {} more", pids.len() - 1) } else { String::new() };
        (Target::Processes(pids), format!("{name} (pid {first}{others})"))
    } else if let Some(path) = &arguments.cgroup {
        (Target::Cgroup(path.clone()), format!("cgroup {}", path.display()))
    } else if arguments.all {
        (Target::Everything, "all processes".into())
    } else {
        (Target::Children, arguments.command.first().map(|word| quoted(&word.to_string_lossy())).unwrap_or_default())
    }
}

pub fn command_arguments(arguments: &Record) -> String {
    Vec::from_iter(arguments.command.iter().skip(1).map(|word| quoted(&word.to_string_lossy()))).join(" ")
}

fn exit_of(pid: u32) -> Option<OwnedFd> {
    pidfd_open(Pid::from_raw(pid as i32)?, PidfdFlags::empty()).ok()
}

fn is_readable(fd: &OwnedFd, patience_ms: i64) -> bool {
    let timeout = Timespec { tv_sec: 0, tv_nsec: patience_ms * 1_000_000 };
    poll(&mut [PollFd::new(fd, PollFlags::IN)], Some(&timeout)) == Ok(1)
}

impl Subject {
    pub fn launched(child: Child) -> Subject {
        Subject::Launched { exit: exit_of(child.id()), child, first_signalled: None, abandoned_by: None }
    }

    pub fn attached(target: &Target) -> Subject {
        match target {
            Target::Processes(pids) => Subject::Processes(pids.iter().copied().filter_map(exit_of).collect()),
            Target::Cgroup(path) => Subject::Cgroup(path.clone()),
            Target::Children | Target::Everything => Subject::Everything,
        }
    }

    /// Those that become readable when the subject may have ended.
    pub fn fds(&self) -> Vec<BorrowedFd<'_>> {
        match self {
            Subject::Launched { exit, .. } => exit.iter().map(AsFd::as_fd).collect(),
            Subject::Processes(exits) => exits.last().into_iter().map(AsFd::as_fd).collect(),
            Subject::Cgroup(_) | Subject::Everything => Vec::new(),
        }
    }

    pub fn has_ended(&mut self) -> bool {
        match self {
            Subject::Launched { child, .. } => !matches!(child.try_wait(), Ok(None)),
            Subject::Processes(exits) => {
                while exits.pop_if(|exit| is_readable(exit, 0)).is_some() {}
                exits.is_empty()
            }
            Subject::Cgroup(path) => !path.exists(),
            Subject::Everything => false,
        }
    }

    /// Whether the signal ends the recording. A launched command gets the first, and is recorded until it has exited.
    pub fn stops_at(&mut self, signal: Signal) -> bool {
        let Subject::Launched { child, first_signalled, abandoned_by, .. } = self else { return true };
        match first_signalled {
            Some(first) => *abandoned_by = Some(signal).filter(|_| first.elapsed() > ECHO),
            None => {
                *first_signalled = Some(Instant::now());
                let to_forward =
                    rustix::process::Signal::from_named_raw(signal.number).filter(|_| signal.is_for_dawdle_alone);
                // The child has not been reaped, so its id is still its own.
                _ = to_forward.map(|signal| kill_process(Pid::from_child(child), signal));
            }
        }
        abandoned_by.is_some()
    }

    /// The status to exit with. `announce` is called if that means waiting.
    pub fn wait(mut self, signals: &mut Signals, announce: impl FnOnce()) -> u8 {
        let mut announce = Some(announce);
        while let Subject::Launched { child, exit, abandoned_by, .. } = &mut self {
            match (child.try_wait(), abandoned_by) {
                (Ok(Some(status)), _) => {
                    return status.code().or(status.signal().map(|number| 128 + number)).unwrap_or(0) as u8;
                }
                (Err(_), _) => return OWN_FAILURE,
                (Ok(None), Some(signal)) => return signal.exit_status(),
                (Ok(None), None) => announce.take().into_iter().for_each(|announce| announce()),
            }
            match exit {
                Some(exit) => _ = is_readable(exit, 100),
                None => std::thread::sleep(Duration::from_millis(100)),
            }
            if let Some(signal) = signals.next() {
                self.stops_at(signal);
            }
        }
        0
    }
}
