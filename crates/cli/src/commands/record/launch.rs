//! Starting the command as it would have started without dawdle.
#![allow(unsafe_code)]

use std::{
    ffi::OsString,
    io,
    os::unix::{fs::MetadataExt, process::CommandExt},
    path::Path,
    process::{Child, Command},
};

use anyhow::{anyhow, ensure};
use dawdle_text::{plain, quoted};
use nix::unistd::{setgid, setgroups, setuid};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::{invoker::Invoker, signals};
use crate::output::file::Output;

const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;

/// What dawdle changes for itself, and the command should have as it was.
#[derive(Clone, Copy)]
pub struct Inheritance {
    open_files: Rlimit,
    ignored_signals: u64,
}

impl Inheritance {
    /// The recorder holds every mapped file open, and four descriptors for each CPU.
    pub fn note_and_widen() -> Inheritance {
        let open_files = getrlimit(Resource::Nofile);
        _ = setrlimit(Resource::Nofile, Rlimit { current: open_files.maximum, ..open_files });
        Inheritance { open_files, ignored_signals: signals::ignored() }
    }
}

/// `-o` is easily given the program's name, as one would a compiler.
pub fn refuse_to_replace(words: &[OsString], output: &Path) -> anyhow::Result<()> {
    let identity = |path: &Path| path.metadata().ok().map(|status| (status.dev(), status.ino()));
    let program = words.first().map(Path::new).filter(|path| path.components().count() > 1).and_then(identity);
    ensure!(
        program.is_none() || program != identity(output),
        "{} is the program to be recorded. Give -o another name",
        output.display()
    );
    Ok(())
}

/// A failure comes with the exit status that a shell would give.
pub fn spawn(
    words: &[OsString],
    invoker: Option<&Invoker>,
    inheritance: Inheritance,
    variable: Option<(&str, &str)>,
    profile: &Output,
) -> Result<Child, (anyhow::Error, u8)> {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).envs(variable);
    if profile.is_standard_output() {
        command.stdout(io::stderr());
    }
    if let Some((name, home)) = invoker.and_then(|invoker| invoker.account.as_ref()) {
        command.env("USER", name).env("LOGNAME", name).env("HOME", home);
    }
    let identity = invoker.map(|invoker| (invoker.groups.clone(), invoker.gid, invoker.uid));
    let restore = move || {
        setrlimit(Resource::Nofile, inheritance.open_files)?;
        for signal in signals::CAUGHT.into_iter().filter(|&signal| signals::is_in(inheritance.ignored_signals, signal))
        {
            // SAFETY: ignoring a signal installs no code.
            unsafe { libc::signal(signal, libc::SIG_IGN) };
        }
        if let Some((groups, gid, uid)) = &identity {
            setgroups(groups).and_then(|()| setgid(*gid)).and_then(|()| setuid(*uid))?;
        }
        Ok(())
    };
    // SAFETY: between fork and exec, `restore` only makes system calls: it neither allocates nor takes a lock.
    unsafe { command.pre_exec(restore) };
    command.spawn().map_err(|error| explain(&words[0].to_string_lossy(), &error, invoker.is_some()))
}

fn explain(program: &str, error: &io::Error, is_under_sudo: bool) -> (anyhow::Error, u8) {
    let (name, exists) = (quoted(program), Path::new(program).exists());
    let (fix, status) = match error.kind() {
        io::ErrorKind::NotFound if exists && program.contains('/') => {
            ("Its interpreter is missing; see its first line, or `ldd`".into(), NOT_FOUND)
        }
        io::ErrorKind::NotFound if exists => (format!("For the one in this folder, write ./{name}"), NOT_FOUND),
        io::ErrorKind::NotFound if is_under_sudo && !program.contains('/') => {
            (format!("sudo has a PATH of its own; give the whole path, as in \"$(which {name})\""), NOT_FOUND)
        }
        io::ErrorKind::NotFound => ("Check its spelling and its path".into(), NOT_FOUND),
        io::ErrorKind::PermissionDenied if is_under_sudo => (
            "It runs as the user who typed sudo, and must be executable by them; --keep-root runs it as root".into(),
            CANNOT_RUN,
        ),
        _ => ("It must be an executable program, or a script with #! and `chmod +x`".into(), CANNOT_RUN),
    };
    (anyhow!("cannot run {name}: {}. {fix}", plain(error)), status)
}
