//! Keeping only so many files open, and opening the others again when they are needed.
//!
//! The targets decide how many files there are, and the limit on descriptors is the whole process's. So there is one
//! cache for all threads, which takes at most half of the descriptors that nothing else uses.

use std::{
    collections::VecDeque,
    fmt,
    fs::{self, File},
    io,
    os::{fd::AsRawFd, unix::fs::MetadataExt},
    sync::{
        Arc, Mutex, MutexGuard, PoisonError, Weak,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant, SystemTime},
};

use rustix::process::{Resource, getrlimit};

use super::regular_file::{inode_generation, open_regular};

/// A root, a file in it and its debug file, for each of two threads.
const LEAST_CAPACITY: usize = 6;
const RECOUNT_INTERVAL: Duration = Duration::from_secs(1);

static CACHE: Mutex<Cache> = Mutex::new(Cache::new());
static LOST_FILES: AtomicU64 = AtomicU64::new(0);

/// Opens what may be the same file.
type Opener = Arc<dyn Fn() -> io::Result<File> + Send + Sync>;

/// A file that may be closed at any time when nobody is reading it. Clones share it.
#[derive(Clone)]
pub struct CachedFile(Arc<Mutex<State>>);

#[derive(Debug, thiserror::Error)]
#[error(
    "it was closed to keep within the limit of {0} open files, and was gone when it was needed again; raise \
     `ulimit -Hn`"
)]
pub struct FileLost(u64);

#[derive(Default)]
struct State {
    open: Option<Arc<File>>,
    /// Noted when it is closed, since its inode number may then go to another file.
    identity: Option<Identity>,
    /// The first that was given, and the latest.
    openers: [Option<Opener>; 2],
    is_recently_used: bool,
    is_lost: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Identity {
    device: u64,
    inode: u64,
    generation: Option<u32>,
    created: Option<SystemTime>,
}

struct Cache {
    /// The open files, in the order in which they come up for eviction.
    ordinary: VecDeque<Weak<Mutex<State>>>,
    /// Those that no path leads to. They are likely to be gone for good once they are closed.
    pathless: VecDeque<Weak<Mutex<State>>>,
    capacity: usize,
    /// When the capacity was worked out, and how many files were open then.
    counted: Option<(Instant, usize)>,
}

/// How many more descriptors this process may open.
pub fn spare_descriptors() -> usize {
    let limit = usize::try_from(descriptor_limit()).unwrap_or(usize::MAX);
    fs::read_dir("/proc/self/fd").map_or(0, |open| limit.saturating_sub(open.count()))
}

/// How many files this process has closed, and could not open again when it needed them.
pub fn lost_files() -> u64 {
    LOST_FILES.load(Relaxed)
}

fn descriptor_limit() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl FileLost {
    pub(crate) fn new() -> FileLost {
        FileLost(descriptor_limit())
    }
}

impl Identity {
    fn of(file: &File) -> Option<Identity> {
        let status = file.metadata().ok()?;
        let (generation, created) = (inode_generation(file), status.created().ok());
        Some(Identity { device: status.dev(), inode: status.ino(), generation, created })
    }
}

/// It is opened again by the path that it has in this process when it is closed.
impl From<File> for CachedFile {
    fn from(file: File) -> CachedFile {
        CachedFile::admit(file, None)
    }
}

impl fmt::Debug for CachedFile {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("CachedFile").field(&lock(&self.0).open).finish()
    }
}

impl CachedFile {
    /// What `open_again` gives is used only if it is this very file.
    pub fn new(file: File, open_again: impl Fn() -> io::Result<File> + Send + Sync + 'static) -> CachedFile {
        CachedFile::admit(file, Some(Arc::new(open_again)))
    }

    fn admit(file: File, opener: Option<Opener>) -> CachedFile {
        let state = State { open: Some(Arc::new(file)), openers: [opener, None], ..State::default() };
        let cached = CachedFile(Arc::new(Mutex::new(state)));
        lock(&CACHE).admit(&cached);
        cached
    }

    pub fn is_closed(&self) -> bool {
        lock(&self.0).open.is_none()
    }

    /// Another way to the file, as through a process that has outlived the first.
    pub fn add_opener(&self, open_again: impl Fn() -> io::Result<File> + Send + Sync + 'static) {
        lock(&self.0).openers[1] = Some(Arc::new(open_again));
    }

    /// The file, which stays open for as long as the result is kept. A failure counts among the [`lost_files`].
    pub fn get(&self) -> Result<Arc<File>, FileLost> {
        self.try_get().ok_or_else(|| {
            LOST_FILES.fetch_add(u64::from(!std::mem::replace(&mut lock(&self.0).is_lost, true)), Relaxed);
            FileLost::new()
        })
    }

    /// The same, where nothing is lost if the file has gone.
    pub(crate) fn try_get(&self) -> Option<Arc<File>> {
        // An opener may use the cache for a root, so no lock is held meanwhile.
        let (openers, identity) = {
            let mut state = lock(&self.0);
            state.is_recently_used = true;
            if state.open.is_some() {
                return state.open.clone();
            }
            (state.openers.clone(), state.identity?)
        };
        let mut opened = openers.iter().rev().flatten().filter_map(|open| open().ok());
        let file = Arc::new(opened.find(|file| Identity::of(file) == Some(identity))?);
        let was_closed = lock(&self.0).open.replace(file.clone()).is_none();
        if was_closed {
            lock(&CACHE).admit(self);
        }
        Some(file)
    }

    /// Whether it has been needed and was not to be had.
    pub(crate) fn is_lost(&self) -> bool {
        lock(&self.0).is_lost
    }
}

impl State {
    /// Whether a path may lead to the file again. None leads to a deleted file, or to a container's root.
    fn find_path(&mut self) -> bool {
        let Some(file) = &self.open else { return true };
        let Some(status) = file.metadata().ok().filter(|status| status.is_file() && status.nlink() > 0) else {
            return false;
        };
        if self.openers[0].is_none()
            && let Ok(path) = fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd()))
        {
            // The path of a file in a container means something else here, and that must not be opened.
            let is_same = move |there: fs::Metadata| (there.dev(), there.ino()) == (status.dev(), status.ino());
            let open = move || match fs::symlink_metadata(&path).is_ok_and(&is_same) {
                true => open_regular(&path),
                false => Err(io::ErrorKind::NotFound.into()),
            };
            self.openers[0] = open().is_ok().then(|| Arc::new(open) as Opener);
        }
        self.openers[0].is_some()
    }

    fn close(&mut self) {
        if let Some(file) = self.open.take() {
            self.identity = Identity::of(&file);
        }
    }
}

impl Cache {
    const fn new() -> Cache {
        Cache { ordinary: VecDeque::new(), pathless: VecDeque::new(), capacity: LEAST_CAPACITY, counted: None }
    }

    fn len(&self) -> usize {
        self.ordinary.len() + self.pathless.len()
    }

    fn admit(&mut self, file: &CachedFile) {
        let is_due = self.counted.is_none_or(|(time, len)| time.elapsed() > RECOUNT_INTERVAL || self.len() > 2 * len);
        if is_due || self.len() >= self.capacity {
            for queue in [&mut self.ordinary, &mut self.pathless] {
                queue.retain(|file| file.strong_count() > 0);
            }
        }
        if is_due {
            self.capacity = (spare_descriptors().saturating_add(self.len()) / 2).max(LEAST_CAPACITY);
            self.counted = Some((Instant::now(), self.len().max(LEAST_CAPACITY)));
        }
        while self.len() >= self.capacity {
            self.advance();
        }
        self.ordinary.push_back(Arc::downgrade(&file.0));
    }

    /// One step of the clock algorithm: the oldest file is closed, unless it has been used since its last turn.
    fn advance(&mut self) {
        // Those without a path go last, but leave the others some room.
        let is_pathless = self.pathless.len() > self.capacity * 3 / 4 || self.ordinary.is_empty();
        let queue = if is_pathless { &mut self.pathless } else { &mut self.ordinary };
        let Some(file) = queue.pop_front().and_then(|file| file.upgrade()) else { return };
        let mut state = lock(&file);
        if std::mem::take(&mut state.is_recently_used) {
            queue.push_back(Arc::downgrade(&file));
        } else if !is_pathless && !state.find_path() {
            self.pathless.push_back(Arc::downgrade(&file));
        } else {
            state.close();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{os::unix::fs::FileExt, path::Path};

    use super::*;

    /// A cache of its own, since that of the process has room for all.
    fn small_cache() -> Cache {
        Cache { capacity: 8, counted: Some((Instant::now() + Duration::from_secs(3600), 100)), ..Cache::new() }
    }

    fn create(cache: &mut Cache, path: &Path) -> CachedFile {
        fs::write(path, path.file_name().unwrap().as_encoded_bytes()).unwrap();
        let file = CachedFile::from(File::open(path).unwrap());
        cache.admit(&file);
        file
    }

    fn text(file: &CachedFile) -> Option<String> {
        let mut bytes = [0; 16];
        let len = file.get().ok()?.read_at(&mut bytes, 0).unwrap();
        Some(String::from_utf8_lossy(&bytes[..len]).into())
    }

    #[test]
    fn closed_files_come_back_and_deleted_ones_stay_open() {
        let (folder, mut cache) = (tempfile::tempdir().unwrap(), small_cache());
        let deleted = create(&mut cache, &folder.path().join("deleted"));
        fs::remove_file(folder.path().join("deleted")).unwrap();
        let files = Vec::from_iter((0..50).map(|number| create(&mut cache, &folder.path().join(number.to_string()))));
        assert_eq!(files.iter().filter(|file| !file.is_closed()).count(), 7);
        assert!(files.iter().enumerate().all(|(number, file)| text(file) == Some(number.to_string())));
        assert_eq!(text(&deleted).unwrap(), "deleted");
    }

    #[test]
    fn a_file_that_has_taken_the_path_is_not_taken_for_the_closed_one() {
        let (folder, mut cache) = (tempfile::tempdir().unwrap(), small_cache());
        let [path, moved] = ["file", "moved"].map(|name| folder.path().join(name));
        let file = create(&mut cache, &path);
        let _others = Vec::from_iter((0..8).map(|number| create(&mut cache, &folder.path().join(number.to_string()))));
        fs::rename(&path, &moved).unwrap();
        fs::write(&path, "another").unwrap();
        file.add_opener(move || File::open(&path));
        assert!(text(&file).is_none() && file.is_lost() && lost_files() > 0);
        file.add_opener(move || File::open(&moved));
        assert_eq!(text(&file).unwrap(), "file");
    }
}
