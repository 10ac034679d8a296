//! Defining uprobes in tracefs. Only these can be inherited by a process's children: the other kind, which needs no
//! definition, reads its file's path from the memory of whoever forks.

use std::{
    fmt::Write as _,
    fs::File,
    io::{self, Read, Write},
    os::fd::{AsRawFd, OwnedFd},
    sync::Arc,
    time::SystemTime,
};

use rustix::fs::{Mode, OFlags};

use super::janitor::Janitor;

/// A group is this, the second at which it was made, and a random number.
const PREFIX: &str = "dawdle_";
/// A definition is unused for a moment after it is made. An older one that is unused was left by a recorder that
/// was killed along with its janitor.
const STALE_SECONDS: u64 = 10;
/// The list is never truncated, which would remove everybody's probes.
const APPEND: OFlags = OFlags::WRONLY.union(OFlags::APPEND);

pub struct Tracefs {
    root: Arc<OwnedFd>,
    janitor: Option<Arc<Janitor>>,
    group: String,
    count: u32,
}

/// Some places in one file. It is removed when this is dropped, which the kernel allows once its events are closed.
pub struct Definition {
    root: Arc<OwnedFd>,
    _janitor: Option<Arc<Janitor>>,
    name: String,
    pub id: u64,
}

fn open(root: &OwnedFd, path: &str, flags: OFlags) -> io::Result<File> {
    Ok(rustix::fs::openat(root, path, flags | OFlags::CLOEXEC, Mode::empty())?.into())
}

fn read(root: &OwnedFd, path: &str) -> io::Result<String> {
    let mut bytes = Vec::new();
    open(root, path, OFlags::RDONLY)?.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into())
}

fn command(root: &OwnedFd, lines: &str) -> io::Result<()> {
    let mut file = open(root, "uprobe_events", APPEND)?;
    lines.split_inclusive('\n').try_for_each(|line| file.write_all(line.as_bytes()))
}

impl Tracefs {
    /// Where it is not mounted, this makes a mount that only the recorder sees.
    pub fn open() -> io::Result<Tracefs> {
        let mounted = File::open("/sys/kernel/tracing").map(OwnedFd::from).ok();
        let root = mounted
            .filter(|root| open(root, "uprobe_events", OFlags::RDONLY).is_ok())
            .map_or_else(dawdle_perf::mount_tracefs, Ok)?;
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let listing = read(&root, "uprobe_events")?;
        let mut names = Vec::from_iter(listing.lines().filter_map(|line| line.strip_prefix("p:")?.split(' ').next()));
        names.dedup();
        for name in names {
            let made = name.strip_prefix(PREFIX).and_then(|rest| rest.split('_').next()?.parse::<u64>().ok());
            if made.is_some_and(|made| made.abs_diff(now.as_secs()) > STALE_SECONDS) {
                _ = command(&root, &format!("-:{name}\n"));
            }
        }
        Ok(Tracefs {
            janitor: open(&root, "uprobe_events", APPEND).and_then(Janitor::start).ok().map(Arc::new),
            root: Arc::new(root),
            group: format!("{PREFIX}{}_{}", now.as_secs(), now.subsec_nanos()),
            count: 0,
        })
    }

    pub fn janitor(&self) -> Option<&Janitor> {
        self.janitor.as_deref()
    }

    /// Each place is an offset in the file, with that of its semaphore.
    pub fn define(&mut self, file: &File, places: &[(u64, Option<u64>)]) -> io::Result<Definition> {
        self.count += 1;
        let name = format!("{}/p{}", self.group, self.count);
        self.janitor.iter().for_each(|janitor| janitor.answer_for(&name));
        let mut definition = Definition { root: self.root.clone(), _janitor: self.janitor.clone(), name, id: 0 };
        let mut lines = String::new();
        for (offset, semaphore) in places {
            let counter = semaphore.map(|offset| format!("({offset:#x})")).unwrap_or_default();
            _ = writeln!(lines, "p:{} /proc/self/fd/{}:{offset:#x}{counter}", definition.name, file.as_raw_fd());
        }
        command(&self.root, &lines)?;
        definition.id =
            read(&self.root, &format!("events/{}/id", definition.name))?.trim().parse().map_err(io::Error::other)?;
        Ok(definition)
    }
}

impl Drop for Definition {
    fn drop(&mut self) {
        _ = command(&self.root, &format!("-:{}\n", self.name));
    }
}
