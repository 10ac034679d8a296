//! How a recording was made.

/// How the recording was made.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Info {
    pub engine: String,
    /// What was recorded, for people: a program, process ids, a cgroup.
    pub target: String,
    /// What followed that on its command line. They may hold passwords, so they are never exported.
    pub arguments: String,
    /// It was started for the recording.
    pub is_launched: bool,
    pub host: String,
    pub kernel: String,
    /// Nanoseconds since 1970 at `start_ns`.
    pub started_unix_ns: u64,
    /// On `CLOCK_MONOTONIC`, like every other time.
    pub start_ns: u64,
    pub period_ns: u64,
    pub has_waits: bool,
}

impl Info {
    /// For the terminal.
    pub fn command_line(&self) -> String {
        format!("{} {}", self.target, self.arguments).trim_end().into()
    }

    /// For an info record that has no field for the arguments, and has them in its target.
    pub(crate) fn split_arguments_off(&mut self) {
        // A process's name has up to 15 bytes, and a command's words have no brackets outside quotes.
        let is_process = |(name, _): (&str, &str)| name.len() < 16 && !name.contains('\'');
        let line = std::mem::take(&mut self.target);
        let is_whole = line.split_once(" (pid ").is_some_and(is_process)
            || line == "all processes"
            || line.starts_with("cgroup /");
        let (target, arguments) = line.split_once(' ').filter(|_| !is_whole).unwrap_or((&line, ""));
        self.is_launched = !is_whole && !line.starts_with("perf record") && !["", "cgroup"].contains(&target);
        (self.target, self.arguments) = (target.into(), arguments.into());
    }
}
