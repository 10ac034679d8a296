//! Downloading debug files by build id from the servers in `DEBUGINFOD_URLS`.
//!
//! All that can block runs on threads of its own, so that a silent server can be given up on at any point.

pub(crate) mod cache;
mod error;
mod limits;
mod server;

use std::{
    collections::BTreeMap,
    env, fs,
    io::{self, Read, Write},
    path::{Path, PathBuf},
    sync::mpsc,
    thread,
    time::{Duration, Instant, SystemTime},
};

pub use cache::cache_folder;
use cache::cached_path;
pub use error::Error;
use limits::{LEAST_PROGRESS_BYTES, Limits};
use server::{Failure, Offer, Server};

use crate::{binary::file::ElfFile, hex};

/// How long a server's "not found" is remembered.
const MISS_LIFETIME: Duration = Duration::from_secs(600);
const HEARTBEAT: Duration = Duration::from_millis(100);

/// Bytes so far, and in all if the server said.
pub type Progress = (u64, Option<u64>);

pub struct Client {
    /// By their numbers in the variable.
    servers: BTreeMap<usize, Server>,
    has_given_one_up: bool,
    cache: PathBuf,
    limits: Limits,
}

impl Client {
    /// `None` unless `DEBUGINFOD_URLS` names a server.
    pub fn from_environment() -> Option<Client> {
        let urls = env::var("DEBUGINFOD_URLS").ok()?;
        let urls = urls.split_whitespace().filter(|word| !word.starts_with("ima:"));
        let servers = BTreeMap::from_iter((1..).zip(urls).map(|(number, url)| (number, Server::new(number, url))));
        let limits = Limits::new(|name| env::var(name).ok());
        (!servers.is_empty()).then_some(Client { servers, has_given_one_up: false, cache: cache_folder()?, limits })
    }

    /// Whether any server is still worth asking: one that has timed out or cannot be reached is not asked again.
    pub fn has_servers(&self) -> bool {
        !self.servers.is_empty()
    }

    /// Puts the debug file into the cache. `proceed` is called several times a second and may stop the download.
    pub fn fetch(&mut self, build_id: &[u8], proceed: &mut dyn FnMut(Progress) -> bool) -> Result<(), Error> {
        let path = cached_path(&self.cache, build_id);
        // An empty file records a miss, as it does for elfutils.
        let is_recent = |status: &fs::Metadata| {
            status
                .modified()
                .is_ok_and(|time| SystemTime::now().duration_since(time).unwrap_or_default() < MISS_LIFETIME)
        };
        if fs::metadata(&path).is_ok_and(|status| status.len() == 0 && is_recent(&status)) {
            return Err(Error::NotFound);
        }
        let folder = path.parent().unwrap_or(&path);
        create_folder(folder).map_err(|error| self.cache_error(error))?;
        let (file, outcome) = match self.ask_all(build_id, folder, proceed) {
            Ok(file) => (file, Ok(())),
            // A server that was not asked may have it.
            Err(Error::NotFound) if !self.has_given_one_up => (self.new_file(folder)?, Err(Error::NotFound)),
            Err(error) => return Err(error),
        };
        // Renamed into place, since a write would follow a link.
        file.persist(&path).map_err(|error| self.cache_error(error.error))?;
        outcome
    }

    /// Asks the servers at once, as elfutils does, and downloads from them in the order in which they answer.
    fn ask_all(
        &mut self,
        build_id: &[u8],
        folder: &Path,
        proceed: &mut dyn FnMut(Progress) -> bool,
    ) -> Result<tempfile::NamedTempFile, Error> {
        let (sender, answers) = mpsc::channel();
        // The timeout itself is kept here, where it gets its message.
        let silence = self.limits.timeout.map(|timeout| timeout * 2);
        let ask = |number: usize, server: &Server| {
            let (server, sender, build_id) = (server.clone(), sender.clone(), hex(build_id));
            thread::spawn(move || _ = sender.send((number, server.ask(&build_id, silence))));
            Instant::now()
        };
        let (began, retries, mut last_error) = (Instant::now(), self.limits.retries, Error::NotFound);
        // When each was last asked, and how often it may yet be.
        let mut awaited =
            BTreeMap::from_iter(self.servers.iter().map(|(&number, server)| (number, (ask(number, server), retries))));
        while !awaited.is_empty() {
            if !proceed((0, None)) {
                return Err(Error::Stopped);
            }
            let overdue = |(&number, (asked, _)): (&usize, &(Instant, u64))| {
                let server = &self.servers[&number];
                let in_time = self.limits.check_progress(server, asked.elapsed(), 0);
                let error = in_time.and_then(|()| self.limits.check_totals(server, began.elapsed(), 0)).err()?;
                Some((number, Err(error.into())))
            };
            let next = answers.recv_timeout(HEARTBEAT).ok().or_else(|| awaited.iter().find_map(overdue));
            let Some((number, answer)) = next else { continue };
            let Some((_, retries)) = awaited.remove(&number) else { continue };
            let server = &self.servers[&number];
            match answer.and_then(|offer| self.download(server, offer, build_id, folder, began, proceed)) {
                Ok(file) => return Ok(file),
                Err(Failure { is_transient: true, .. }) if retries > 0 => {
                    awaited.insert(number, (ask(number, server), retries - 1));
                }
                Err(Failure { error, .. }) => match error {
                    Error::NotFound => {}
                    Error::Stopped | Error::Cache { .. } => return Err(error),
                    Error::Server { .. } => last_error = error,
                    Error::TimedOut { .. } | Error::Unreachable { .. } => {
                        self.servers.remove(&number);
                        (self.has_given_one_up, last_error) = (true, error);
                    }
                },
            }
        }
        Err(last_error)
    }

    fn download(
        &self,
        server: &Server,
        offer: Offer,
        build_id: &[u8],
        folder: &Path,
        began: Instant,
        proceed: &mut dyn FnMut(Progress) -> bool,
    ) -> Result<tempfile::NamedTempFile, Failure> {
        let (mut file, pieces) = (self.new_file(folder)?, read_aside(offer.bytes));
        let (mut received, mut trickle, mut progressed) = (0, 0, Instant::now());
        loop {
            self.limits.check_totals(server, began.elapsed(), offer.len.unwrap_or(0).max(received))?;
            if !proceed((received, offer.len)) {
                return Err(Error::Stopped.into());
            }
            match pieces.recv_timeout(HEARTBEAT) {
                Ok(Ok(data)) => {
                    file.write_all(&data).map_err(|error| self.cache_error(error))?;
                    (received, trickle) = (received + data.len() as u64, trickle + data.len() as u64);
                }
                Ok(Err(error)) => {
                    let error = server.failed(format!("the download broke off: {error}"));
                    return Err(Failure { error, is_transient: true });
                }
                Err(mpsc::RecvTimeoutError::Timeout) => {}
                Err(mpsc::RecvTimeoutError::Disconnected) => break,
            }
            if trickle >= LEAST_PROGRESS_BYTES {
                (trickle, progressed) = (0, Instant::now());
            }
            self.limits.check_progress(server, progressed.elapsed(), trickle)?;
        }
        match ElfFile::open(file.as_file().try_clone().map_err(|error| self.cache_error(error))?) {
            Ok(elf) if crate::debug_files::search::has_id(&elf, build_id) => Ok(file),
            _ => Err(server.failed("it sent something other than the file asked for".into()).into()),
        }
    }

    fn new_file(&self, folder: &Path) -> Result<tempfile::NamedTempFile, Error> {
        let file = tempfile::NamedTempFile::new_in(folder).map_err(|error| self.cache_error(error))?;
        give_to_folders_owner(file.path());
        Ok(file)
    }

    fn cache_error(&self, source: io::Error) -> Error {
        Error::Cache { cache: self.cache.clone(), source }
    }
}

fn create_folder(folder: &Path) -> io::Result<()> {
    let missing: Vec<&Path> = folder.ancestors().take_while(|path| !path.exists()).collect();
    fs::create_dir_all(folder)?;
    missing.into_iter().rev().for_each(give_to_folders_owner);
    Ok(())
}

/// Under sudo the cache may be in the user's home, where files of root's would lock them out of it.
fn give_to_folders_owner(path: &Path) {
    use std::os::unix::fs::{MetadataExt, lchown};
    if let Some(folder) = path.parent().and_then(|folder| folder.metadata().ok()) {
        _ = lchown(path, Some(folder.uid()), Some(folder.gid()));
    }
}

/// The channel closes at the end of the bytes, or after an error.
fn read_aside(mut bytes: Box<dyn Read + Send>) -> mpsc::Receiver<io::Result<Vec<u8>>> {
    let (sender, pieces) = mpsc::sync_channel(16);
    thread::spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        loop {
            match bytes.read(&mut buffer) {
                Ok(len) if len > 0 && sender.send(Ok(buffer[..len].to_vec())).is_ok() => {}
                Ok(_) => return,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return drop(sender.send(Err(error))),
            }
        }
    });
    pieces
}
