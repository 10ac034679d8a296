//! A scratch folder in which to build programs, run dawdle and read its answers.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

pub const DAWDLE: &str = env!("CARGO_BIN_EXE_dawdle");
pub const MS: u64 = 1_000_000;
pub const NOBODY: u32 = 65534;

/// Says why a test does not run, past the test runner's capture. In CI, that is a failure.
pub fn skip<T>(lack: &str) -> Option<T> {
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    assert!(std::env::var("CI").as_deref() != Ok("true"), "{test} needs {lack}");
    _ = writeln!(std::io::stderr(), "SKIPPED {test}: needs {lack}");
    None
}

pub fn kernel_is_at_least(major: u32, minor: u32) -> bool {
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    let mut numbers = release.split(|c: char| !c.is_ascii_digit()).map(|number| number.parse::<u32>().unwrap_or(0));
    (numbers.next(), numbers.next()) >= (Some(major), Some(minor))
}

pub fn programs() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/programs")
}

pub fn libraries() -> PathBuf {
    std::env::current_exe().unwrap().parent().unwrap().into()
}

pub struct Lab(tempfile::TempDir);

pub struct Done {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// A process in a group of its own, which is killed with it.
pub struct Running(pub Child);

#[derive(Debug, Deserialize)]
pub struct Event {
    pub kind: String,
    pub pid: u32,
    pub tid: u32,
    pub thread: String,
    pub time_ns: u64,
    pub weight_ns: u64,
    pub stack: Vec<String>,
    pub kernel_stack: Vec<String>,
    pub end: String,
    pub inferred: bool,
    #[serde(flatten)]
    pub rest: Value,
}

pub struct Recording {
    pub events: Vec<Event>,
    pub stats: Value,
    /// The profiled program's.
    pub stdout: String,
}

impl Lab {
    /// With root and these tools.
    pub fn new(tools: &[&str]) -> Option<Lab> {
        if rustix::process::geteuid().is_root() { Lab::without_root(tools) } else { skip("root") }
    }

    /// With root, on a machine where other users may sample their own processes, and nothing more.
    pub fn for_users(tools: &[&str]) -> Option<Lab> {
        let is_usual =
            fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").is_ok_and(|level| level.trim() == "2");
        if is_usual { Lab::new(tools) } else { skip("kernel.perf_event_paranoid=2") }
    }

    pub fn without_root(tools: &[&str]) -> Option<Lab> {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let is_missing = |tool: &&&str| !std::env::split_paths(&path).any(|folder| folder.join(tool).exists());
        if let Some(tool) = tools.iter().find(is_missing) {
            return skip(tool);
        }
        let folder = tempfile::tempdir().unwrap();
        fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o777)).unwrap();
        Some(Lab(folder))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// A line for `sh`, in which `dawdle` is the binary under test and `$PROGRAMS` the folder of sources.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new("sh");
        let path = format!("{}:{}", Path::new(DAWDLE).parent().unwrap().display(), std::env::var("PATH").unwrap());
        command.args(["-c", line]).current_dir(self.0.path()).env("PATH", path).env("PROGRAMS", programs());
        command.env("DEBUGINFOD_CACHE_PATH", self.path("cache")).env("LC_ALL", "C").stdin(Stdio::null());
        for name in ["SUDO_UID", "SUDO_GID", "DEBUGINFOD_URLS"] {
            command.env_remove(name);
        }
        command
    }

    pub fn attempt(&self, line: &str) -> Done {
        let output = self.command(line).output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        assert!(!stderr.contains("panicked"), "{line}: {stderr}");
        Done { status: output.status.code(), stdout, stderr }
    }

    /// The output of a line that must succeed.
    pub fn run(&self, line: &str) -> String {
        if crate::guest::compile_on_host(line, self.0.path()) {
            return String::new();
        }
        let done = self.attempt(line);
        assert_eq!(done.status, Some(0), "{line}: {}", done.stderr);
        done.stdout
    }

    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.run(line)).unwrap()
    }

    pub fn json_lines<T: DeserializeOwned>(&self, line: &str) -> Vec<T> {
        self.run(line).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The requests that `dawdle explain` chooses with these arguments.
    pub fn explained(&self, choice: &str) -> Vec<Value> {
        self.json(&format!("dawdle explain {choice} --json"))["requests"].as_array().unwrap().clone()
    }

    /// Builds as distributions do: optimised and without frame pointers. Every call in the source stays a frame.
    pub fn build_with(&self, compiler: &str, source: &str, flags: &str) {
        let name = source.split('.').next().unwrap();
        self.run(&format!("{compiler} -O2 -fomit-frame-pointer -fno-optimize-sibling-calls -pthread $PROGRAMS/{source} -o {name} {flags}"));
    }

    pub fn build(&self, source: &str, flags: &str) {
        self.build_with("gcc", source, flags);
    }

    /// With the library, which cargo leaves beside the tests.
    pub fn build_with_library(&self, source: &str, flags: &str) {
        self.build(
            source,
            &format!("{flags} -I$PROGRAMS/../../include {}/libdawdle.a -ldl -lm", libraries().display()),
        );
    }

    pub fn spawn(&self, line: &str) -> Running {
        // A shell's background job ignores Ctrl-C, and passes that on.
        let mut command = self.command(&format!("exec env --default-signal=INT {line}"));
        Running(command.stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0).spawn().unwrap())
    }

    /// Starts a program, and waits for its first line.
    pub fn start(&self, line: &str) -> Running {
        self.greeted_by(line).0
    }

    /// The same, with that line.
    pub fn greeted_by(&self, line: &str) -> (Running, String) {
        let mut running = self.spawn(line);
        let first = BufReader::new(running.0.stdout.as_mut().unwrap()).lines().next();
        (running, first.unwrap_or_else(|| panic!("{line} did not start")).unwrap())
    }

    /// Starts `dawdle record`, and waits until it is live.
    pub fn attach(&self, arguments: &str) -> Running {
        let mut recorder = self.spawn(&format!("dawdle record {arguments}"));
        let mut lines = BufReader::new(recorder.0.stderr.as_mut().unwrap()).lines().map(Result::unwrap);
        let first = lines.find(|line| !line.contains("no sleepable tracepoints")).unwrap();
        assert!(first.contains("recording"), "{first}");
        recorder
    }

    pub fn record(&self, arguments: &str) -> Recording {
        Recording { stdout: self.run(&format!("dawdle record {arguments}")), ..self.read() }
    }

    /// What is in `profile.dawdle`.
    pub fn read(&self) -> Recording {
        let events = self.json_lines("dawdle export --format jsonl");
        Recording { events, stats: self.json("dawdle stats --json"), stdout: String::new() }
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        // The recording of a rare failure cannot be made again.
        if std::thread::panicking() {
            self.0.disable_cleanup(true);
            eprintln!("The test's files are kept in {}", self.0.path().display());
        }
    }
}

/// Waits, for a generous while, until `holds`.
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(60), "it never came true that {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

impl Running {
    pub fn pid(&self) -> u32 {
        self.0.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    /// The exit status, and the rest of standard error.
    pub fn finish(mut self) -> (Option<i32>, String) {
        let mut said = String::new();
        self.0.stderr.take().unwrap().read_to_string(&mut said).unwrap();
        (self.0.wait().unwrap().code(), said)
    }

    /// Ends a recording as Ctrl-C would.
    pub fn interrupt(self) {
        self.signal(Signal::INT);
        let (status, said) = self.finish();
        assert_eq!(status, Some(0), "{said}");
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = kill_process_group(Pid::from_child(&self.0), Signal::KILL);
        _ = self.0.wait();
    }
}

/// Whether the stack has these names in this order. One that ends in `*` is a prefix.
pub fn calls<S: AsRef<str>>(stack: &[S], names: &[&str]) -> bool {
    let mut frames = stack.iter().map(AsRef::as_ref);
    names.iter().all(|name| {
        frames.any(|frame| name.strip_suffix('*').map_or(frame == *name, |prefix| frame.starts_with(prefix)))
    })
}

pub fn weight<'a>(events: impl IntoIterator<Item = &'a Event>) -> u64 {
    events.into_iter().map(|event| event.weight_ns).sum()
}

pub fn assert_near(what: &str, found: u64, truth: u64, tolerance: f64) {
    assert!(found.abs_diff(truth) as f64 <= tolerance * truth as f64, "{what}: {found} ns, and truly {truth} ns");
}

impl Event {
    pub fn number(&self, key: &str) -> u64 {
        self.rest[key].as_u64().unwrap()
    }
}

impl Recording {
    pub fn of(&self, kind: &str, names: &[&str]) -> Vec<&Event> {
        self.events.iter().filter(|event| event.kind == kind && calls(&event.stack, names)).collect()
    }

    /// Of the events of this kind in the threads of this name.
    pub fn weight_on(&self, thread: &str, kind: &str) -> u64 {
        weight(self.events.iter().filter(|event| event.kind == kind && event.thread == thread))
    }

    pub fn sleeps(&self, names: &[&str]) -> Vec<&Event> {
        self.of("wait", names).into_iter().filter(|event| event.rest["state"] == "sleep").collect()
    }

    /// A number from the JSON on the program's last line of output.
    pub fn truth(&self, key: &str) -> u64 {
        serde_json::from_str::<Value>(self.stdout.lines().last().unwrap()).unwrap()[key].as_u64().unwrap()
    }

    /// Requires that the samples in the chain's last function have all of the chain, and end as given.
    pub fn assert_ends(&self, chain: &[&str], end: &str) -> Vec<&Event> {
        let samples = self.of("cpu", &chain[chain.len() - 1..]);
        let wrong: Vec<_> = samples.iter().filter(|sample| !calls(&sample.stack, chain) || sample.end != end).collect();
        assert!(
            samples.len() >= 40,
            "{} samples in {chain:?}; one event is {:?}",
            samples.len(),
            self.events.get(self.events.len() / 2)
        );
        // Until the tables are filled, a walk that crosses stacks may be cut. It must say so.
        let is_excused = wrong.len() <= samples.len() / 20 && wrong.iter().all(|sample| sample.end == "copy_ended");
        assert!(is_excused, "{} of {} are not {chain:?} ending in {end}: {:?}", wrong.len(), samples.len(), wrong[0]);
        samples
    }

    pub fn assert_whole(&self, chain: &[&str]) -> Vec<&Event> {
        self.assert_ends(chain, "root")
    }

    /// For a recording made with `--check-walker`.
    pub fn assert_walkers_agree(&self) {
        let check = &self.stats["walker_check"];
        assert!(check["compared"].as_u64().unwrap_or(0) >= 40 && check["different"] == 0, "{check}");
    }
}
