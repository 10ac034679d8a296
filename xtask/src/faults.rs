//! Which questions about planted faults dawdle and its peers answer: the table in `docs/reference/comparison.md`.

use std::{
    net::{TcpListener, TcpStream},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread::sleep,
    time::Duration,
};

use anyhow::ensure;

use crate::tools::{binary, find, is_root, shell};

#[derive(clap::Args)]
pub struct Options {
    /// The dawdle to measure [default: a tuned build]
    #[arg(long, value_name = "PATH")]
    dawdle: Option<PathBuf>,
}

/// Each has the word that answers it, in lower case and without underscores.
const QUESTIONS: [(&str, &str); 4] = [
    ("Which function burns the CPU?", "matchall"),
    ("Where does the slow request wait?", "readstock"),
    ("Which function made it wait?", "recountstock"),
    ("Which function allocates the most?", "buildreport"),
];

/// Lines of `sh`, in which `$1` is the folder of the shops, `$2` is dawdle, and `$load` sends the traffic.
struct Profiler {
    program: &'static str,
    package: &'static str,
    /// What the server must be started with.
    environment: &'static str,
    record: &'static str,
    /// The view that a user would open for each question, or nothing if there is none.
    views: [&'static str; 4],
}

const DAWDLE: Profiler = Profiler {
    program: "curl",
    package: "curl",
    environment: "",
    record: "\"$2\" record -p PID -d 5 & sleep 2; $load; wait",
    views: ["\"$2\" report --kind cpu", EXPLAIN, EXPLAIN, ""],
};
const EXPLAIN: &str = "\"$2\" explain --request /items --slowest 1";
const PERF: Profiler = Profiler {
    program: "perf",
    package: "linux-perf",
    environment: "JAVA_TOOL_OPTIONS=-XX:+PreserveFramePointer",
    record: "perf record -o perf.data -g -e cpu-clock -e sched:sched_switch -e sched:sched_waking -p PID -- $load
             [ ! -e Shop.class ] || jcmd PID Compiler.perfmap
             perf script -i perf.data --per-event-dump; rm -f /tmp/perf-PID.map",
    views: ["cat *cpu-clock*.dump", "cat *sched_switch*.dump", "cat *sched_waking*.dump", ""],
};
const PY_SPY: Profiler = Profiler {
    program: "py-spy",
    package: "py-spy",
    environment: "",
    record: "py-spy record --idle --format raw -o stacks -d 4 -p PID & sleep 1; $load; wait",
    views: ["cat stacks", "cat stacks", "", ""],
};
const JFR: Profiler = Profiler {
    program: "jfr",
    package: "default-jdk-headless",
    environment: "",
    record: "jcmd PID JFR.start name=it settings=profile; $load; jcmd PID JFR.dump name=it filename=$PWD/it.jfr",
    views: [
        "jfr print --events ExecutionSample it.jfr",
        "jfr print --events JavaMonitorEnter it.jfr",
        "jfr print --events JavaMonitorEnter it.jfr",
        "jfr print --events ObjectAllocationSample it.jfr",
    ],
};
const PPROF: Profiler = Profiler {
    program: "go",
    package: "golang-go",
    environment: "PPROF=1",
    record: "get() { curl -sf --noproxy '*' -o $1 \"http://127.0.0.1:PORT/debug/pprof/$1$2\"; }
             get profile '?seconds=3' & $load; wait; get block; get mutex; get allocs",
    views: [
        "go tool pprof -traces profile",
        "go tool pprof -traces block",
        "go tool pprof -traces mutex",
        "go tool pprof -traces allocs",
    ],
};

/// The language, how its shop is built and started, and its own profiler.
const SHOPS: [(&str, &str, &str, &str, Profiler); 3] = [
    ("Python", "true", "/usr/bin/python3 \"$1/shop.py\"", "py-spy", PY_SPY),
    ("Java", "javac -d . \"$1/Shop.java\"", "java Shop", "JFR", JFR),
    ("Go", "go build \"$1/shop.go\"", "./shop", "pprof", PPROF),
];

pub fn run(root: &Path, options: &Options) -> anyhow::Result<()> {
    ensure!(is_root(), "this needs root");
    let paths = [root.canonicalize()?.join("examples/shops"), binary(root, options.dawdle.as_deref())?];
    println!("| language | question | dawdle | perf | the language's own |\n|---|---|---|---|---|");
    for (language, build, start, own_name, own) in &SHOPS {
        let [dawdle, perf, own] = [&DAWDLE, &PERF, own].map(|profiler| profiler.answers(build, start, &paths));
        for ((((question, _), dawdle), perf), own) in QUESTIONS.iter().zip(dawdle?).zip(perf?).zip(own?) {
            println!("| {language} | {question} | {dawdle} | {perf} | {own_name}: {own} |");
        }
    }
    Ok(())
}

impl Profiler {
    fn answers(&self, build: &str, start: &str, [shops, dawdle]: &[PathBuf; 2]) -> anyhow::Result<Vec<String>> {
        if let Err(missing) = find(self.program, self.package) {
            return Ok(vec![missing.to_string(); QUESTIONS.len()]);
        }
        let (folder, port) = (tempfile::tempdir()?, TcpListener::bind("127.0.0.1:0")?.local_addr()?.port());
        let run = |line: &str| shell(line, folder.path(), &[shops, dawdle]);
        run(build)?;
        let mut server = Command::new("sh");
        server.args(["-c", &format!("exec env {} {start} {port}", self.environment), "sh"]).arg(shops);
        let mut server = server.current_dir(&folder).stderr(Stdio::null()).spawn()?;
        let is_up =
            |_| TcpStream::connect(("127.0.0.1", port)).inspect_err(|_| sleep(Duration::from_millis(100))).is_ok();
        let record = self.record.replace("PID", &server.id().to_string()).replace("PORT", &port.to_string());
        // A runtime has loaded and compiled its code by the time that anybody asks why it is slow.
        let line = format!("load=\"$1/load.sh {port} recount search report\"; $load; {record}");
        let recorded = (0..100).any(is_up).then(|| run(&line));
        server.kill()?;
        server.wait()?;
        ensure!(recorded.transpose()?.is_some(), "`{start}` did not start");
        let answer = |(view, (_, word)): (&str, (&str, &str))| {
            let is_answered = !view.is_empty() && run(view)?.to_lowercase().replace('_', "").contains(word);
            Ok(if is_answered { "yes" } else { "no" }.into())
        };
        self.views.into_iter().zip(QUESTIONS).map(answer).collect()
    }
}
