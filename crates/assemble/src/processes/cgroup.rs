//! Where a process runs, for the labels that come of that.

use std::rc::Rc;

/// A process may be moved at any time, and nothing tells of it.
const REREAD_INTERVAL_NS: u64 = 5_000_000_000;

/// Gives the labels of a process from its cgroup, where that is known, and its name. A kernel thread has neither.
pub type Labeller = Box<dyn FnMut(Option<&str>, Option<&str>) -> WorkloadLabels>;

pub struct WorkloadLabels {
    pub pairs: Vec<(String, String)>,
    /// Otherwise a name is missing that may yet turn up.
    pub are_final: bool,
}

#[derive(Default)]
pub(crate) struct Cgroup {
    path: Option<Rc<str>>,
    reread_at: u64,
}

impl Cgroup {
    /// It holds if the child is gone before it can be asked.
    pub fn for_child(&self) -> Cgroup {
        Cgroup { path: self.path.clone(), reread_at: 0 }
    }

    pub fn path(&mut self, tid: u32, time: u64) -> Option<Rc<str>> {
        if time >= self.reread_at {
            self.reread_at = time + REREAD_INTERVAL_NS;
            let listed = std::fs::read(format!("/proc/{tid}/cgroup")).unwrap_or_default();
            self.path = choose(&String::from_utf8_lossy(&listed)).map(Rc::from).or(self.path.take());
        }
        self.path.clone()
    }
}

/// The path in cgroup v2. Where that is not used to place the process, the deepest in v1.
fn choose(listed: &str) -> Option<&str> {
    let paths = listed.lines().filter_map(|line| Some((line.starts_with("0::"), line.splitn(3, ':').nth(2)?)));
    let (_, path) = paths.max_by_key(|&(is_unified, path)| (path != "/", is_unified, path.len()))?;
    Some(path.strip_suffix(" (deleted)").unwrap_or(path))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_second_version_wins_where_it_is_in_use() {
        assert_eq!(crate::processes::cgroup::choose("3:cpu:/docker/abc/def\n0::/a:b\n"), Some("/a:b"));
        assert_eq!(crate::processes::cgroup::choose("4:pids:/\n3:cpu:/docker/abc\n0::/\n"), Some("/docker/abc"));
        assert_eq!(crate::processes::cgroup::choose(""), None);
    }
}
