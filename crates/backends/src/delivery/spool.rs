//! The profiles that one backend has yet to take. They are links to the agent's files, or copies, in a folder of their
//! own; each change to that is one step, so a kill at any moment loses and repeats nothing.
//!
//! | in the folder | means |
//! |---|---|
//! | `NAME.coming` | a symbolic link to a file that the agent is about to hand over |
//! | `NAME.after-N` | it waits, and its first N events are settled |

use std::{
    collections::VecDeque,
    fs, io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    time::SystemTime,
};

use super::held_folder::{HeldFolder, MakeFolder};

const COMING: &str = "coming";
const WAITING: &str = "after-";
const COPYING: &str = "copying";

/// How one backend has fared since the start.
#[derive(Clone, Debug, Default)]
pub struct Health {
    /// The last attempt failed, or was refused.
    pub is_failing: bool,
    pub last_sent: Option<SystemTime>,
    pub sent_profiles: u64,
    /// Compressed.
    pub sent_bytes: u64,
    /// Attempts that are to be made again.
    pub retries: u64,
    /// Requests that the server refused for good, wholly or in part.
    pub refused_requests: u64,
    /// Profiles that the spool had no room for, or that could not be read.
    pub dropped_profiles: u64,
    pub waiting_profiles: u64,
    pub waiting_bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub name: String,
    /// How many of its events are settled.
    pub done: usize,
    bytes: u64,
}

pub struct Spool {
    pub folder: HeldFolder,
    most_bytes: u64,
    /// The oldest first.
    entries: VecDeque<Entry>,
    /// The oldest is on its way, and must stay until it is known what became of it.
    pub is_sending: bool,
    pub health: Health,
}

impl Spool {
    /// Takes up what an earlier agent left, with any file that it was killed too soon to add.
    pub fn open(folder: &Path, make: MakeFolder, most_bytes: u64) -> io::Result<Spool> {
        let (folder, (entries, health)) = (HeldFolder::open(folder, make)?, Default::default());
        let mut spool = Spool { folder, most_bytes, entries, is_sending: false, health };
        let mut found = fs::read_dir(spool.folder.path())?.collect::<io::Result<Vec<_>>>()?;
        found.sort_by_key(fs::DirEntry::file_name);
        let mut unfinished = Vec::new();
        for file in found {
            let file_name = file.file_name().to_string_lossy().into_owned();
            let (name, ending) = file_name.rsplit_once('.').unwrap_or_default();
            match ending.strip_prefix(WAITING).and_then(|done| done.parse().ok()) {
                Some(done) => spool.push(Entry { name: name.into(), done, bytes: file.metadata()?.len() }),
                None if ending == COMING && file.path().exists() => unfinished.push(fs::read_link(file.path())?),
                None if ending == COMING || ending == COPYING => fs::remove_file(file.path())?,
                None => {}
            }
        }
        // A failure is counted.
        unfinished.iter().for_each(|profile| _ = spool.add(profile));
        spool.make_room();
        Ok(spool)
    }

    pub fn path(&self, entry: &Entry) -> PathBuf {
        self.folder.path().join(format!("{}.{WAITING}{}", entry.name, entry.done))
    }

    fn beside(&self, profile: &Path, ending: &str) -> PathBuf {
        self.folder.path().join(format!("{}.{ending}", name_of(profile)))
    }

    /// If the agent is killed before it can [add](Spool::add) the file, the next one will.
    pub fn expect(&self, profile: &Path) -> io::Result<()> {
        // The path may be through a descriptor, which means nothing to the next agent.
        let folder = std::path::absolute(profile)?.with_file_name("").canonicalize()?;
        symlink(folder.join(name_of(profile)), self.beside(profile, COMING))
    }

    /// The oldest may go to make room.
    pub fn add(&mut self, profile: &Path) -> io::Result<()> {
        let entry = Entry { name: name_of(profile), done: 0, bytes: 0 };
        let is_new = self.entries.iter().all(|other| other.name != entry.name);
        let stored = is_new.then(|| self.store(profile, &entry)).transpose();
        _ = fs::remove_file(self.beside(profile, COMING));
        let stored = stored.inspect_err(|_| self.health.dropped_profiles += 1)?;
        stored.into_iter().for_each(|bytes| self.push(Entry { bytes, ..entry.clone() }));
        self.make_room();
        Ok(())
    }

    fn store(&mut self, profile: &Path, entry: &Entry) -> io::Result<u64> {
        self.folder.renew()?;
        let path = &self.path(entry);
        if fs::hard_link(profile, path).is_err() {
            let copy = self.beside(profile, COPYING);
            fs::copy(profile, &copy)
                .and_then(|_| fs::rename(&copy, path))
                .inspect_err(|_| _ = fs::remove_file(&copy))?;
        }
        Ok(path.metadata()?.len())
    }

    fn push(&mut self, entry: Entry) {
        self.health.waiting_profiles += 1;
        self.health.waiting_bytes += entry.bytes;
        self.entries.push_back(entry);
    }

    fn remove(&mut self, at: usize) {
        let Some(entry) = self.entries.remove(at) else { return };
        self.health.waiting_profiles -= 1;
        self.health.waiting_bytes -= entry.bytes;
        _ = fs::remove_file(self.path(&entry));
    }

    /// The newest stays, however large it is.
    pub fn make_room(&mut self) {
        let oldest = usize::from(self.is_sending);
        let spared = self.entries.front().filter(|_| self.is_sending).map_or(0, |entry| entry.bytes);
        while self.health.waiting_bytes - spared > self.most_bytes && oldest + 1 < self.entries.len() {
            self.remove(oldest);
            self.health.dropped_profiles += 1;
        }
    }

    pub fn oldest(&self) -> Option<&Entry> {
        self.entries.front()
    }

    pub fn remove_oldest(&mut self) {
        self.remove(0);
    }

    /// Notes that the oldest's first events are settled.
    pub fn advance(&mut self, done: usize) -> io::Result<()> {
        let Some(entry) = self.oldest().filter(|entry| entry.done < done) else { return Ok(()) };
        let advanced = Entry { done, ..entry.clone() };
        fs::rename(self.path(entry), self.path(&advanced))?;
        self.entries[0] = advanced;
        Ok(())
    }
}

fn name_of(profile: &Path) -> String {
    profile.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open(folder: &Path, most_bytes: u64) -> io::Result<Spool> {
        Spool::open(folder, |path| fs::create_dir_all(path).and_then(|()| fs::File::open(path)), most_bytes)
    }

    fn names(spool: &Spool) -> Vec<(&str, usize)> {
        spool.entries.iter().map(|entry| (entry.name.as_str(), entry.done)).collect()
    }

    fn profiles(folder: &Path) -> [PathBuf; 4] {
        ["a.dawdle", "b.dawdle", "c.dawdle", "d.dawdle"].map(|name| {
            fs::write(folder.join(name), [0; 100]).unwrap();
            folder.join(name)
        })
    }

    #[test]
    fn a_kill_at_any_step_leaves_each_profile_once() {
        let home = tempfile::tempdir().unwrap();
        let ([a, b, c, d], folder) = (profiles(home.path()), home.path().join("spool/otlp"));
        let mut spool = open(&folder, 1000).unwrap();
        assert!(open(&folder, 1000).err().unwrap().to_string().contains("another agent"));
        [&a, &b, &c, &d].iter().for_each(|profile| spool.expect(profile).unwrap());
        spool.add(&a).unwrap();
        spool.advance(7).unwrap();
        fs::remove_file(&a).unwrap();
        fs::hard_link(&b, folder.join("b.dawdle.after-0")).unwrap();
        fs::write(folder.join("c.dawdle.copying"), [0; 50]).unwrap();
        spool.expect(&home.path().join("never-named")).unwrap();
        drop(spool);
        for _ in 0..2 {
            let spool = open(&folder, 1000).unwrap();
            assert_eq!(names(&spool), [("a.dawdle", 7), ("b.dawdle", 0), ("c.dawdle", 0), ("d.dawdle", 0)]);
            assert_eq!((spool.health.waiting_bytes, fs::read_dir(&folder).unwrap().count()), (400, 4));
        }
    }

    #[test]
    fn over_the_cap_the_oldest_goes_unless_it_is_on_its_way() {
        let home = tempfile::tempdir().unwrap();
        let (all, folder) = (profiles(home.path()), home.path().join("spool"));
        let mut spool = open(&folder, 250).unwrap();
        spool.is_sending = true;
        all.iter().for_each(|profile| spool.add(profile).unwrap());
        assert_eq!(names(&spool), [("a.dawdle", 0), ("c.dawdle", 0), ("d.dawdle", 0)]);
        spool.is_sending = false;
        spool.make_room();
        assert!(spool.add(&home.path().join("absent")).is_err());
        assert_eq!((spool.health.dropped_profiles, fs::read_dir(&folder).unwrap().count()), (3, 2));
        drop(spool);
        assert_eq!(names(&open(&folder, 10).unwrap()), [("d.dawdle", 0)]);
    }
}
