//! `dawdle agent`, on a cgroup of each test's own.

mod backends;
mod config;
mod files;
mod flight;
mod health;
pub mod packaging;

use std::{
    fs,
    io::{Read, Write},
    net::TcpStream,
};

use crate::{
    cgroup::Cgroup,
    harness::{Event, Lab, Running, eventually},
};

const UNIT: &str = "shop.service";

struct Host {
    lab: Lab,
    cgroup: Cgroup,
}

impl Host {
    /// With `stalling` built.
    fn new() -> Option<Host> {
        let host = Host { lab: Lab::new(&["gcc"])?, cgroup: Cgroup::new(UNIT)? };
        host.lab.build_with_library("stalling.c", "");
        Some(host)
    }

    /// Runs a program in the cgroup, and waits for its first line.
    fn start(&self, line: &str) -> Running {
        self.lab.start(&format!("sh -c 'echo $$ > {}/{UNIT}/cgroup.procs; exec {line}'", self.cgroup.0.display()))
    }

    /// A live agent that writes to `out`. It has no budget, which would make it depend on what else the machine does.
    fn agent(&self, flags: &str) -> Running {
        self.agent_in("", flags)
    }

    /// The same, run by the command `wrapper`.
    fn agent_in(&self, wrapper: &str, flags: &str) -> Running {
        _ = fs::remove_file(self.lab.path("log"));
        let cgroup = self.cgroup.0.display();
        let mut agent = self.lab.spawn(&format!(
            "{wrapper} dawdle agent --cgroup {cgroup} -o out --metrics 0 --max-overhead 100 {flags} 2> log"
        ));
        eventually("the agent is live", || {
            assert!(agent.0.try_wait().unwrap().is_none(), "{}", self.log());
            self.log().contains("recording")
        });
        agent
    }

    fn log(&self) -> String {
        fs::read_to_string(self.lab.path("log")).unwrap_or_default()
    }

    /// The finished profiles in a folder, the oldest first.
    fn files(&self, folder: &str) -> Vec<String> {
        let names = fs::read_dir(self.lab.path(folder)).into_iter().flatten().flatten();
        let mut paths = Vec::from_iter(names.map(|entry| format!("{folder}/{}", entry.file_name().display())));
        paths.retain(|path| path.contains("ms_"));
        paths.sort();
        paths
    }

    fn await_files(&self, folder: &str, count: usize) -> Vec<String> {
        eventually(&format!("{folder} has {count} files"), || self.files(folder).len() >= count);
        self.files(folder)
    }

    /// Of a profile that gives no warning.
    fn events(&self, arguments: &str) -> Vec<Event> {
        let done = self.lab.attempt(&format!("dawdle export --format jsonl {arguments}"));
        assert_eq!((done.status, done.stderr.as_str()), (Some(0), ""));
        done.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    fn connect(&self) -> TcpStream {
        TcpStream::connect(self.log().split("http://").nth(1).unwrap().split('/').next().unwrap()).unwrap()
    }

    /// The whole reply.
    fn ask(&self, request: &str) -> String {
        let (mut stream, mut reply) = (self.connect(), String::new());
        write!(stream, "{request} HTTP/1.1\r\nHost: agent\r\n\r\n").unwrap();
        stream.read_to_string(&mut reply).unwrap();
        reply
    }

    /// `series` is without `dawdle_agent_`.
    fn metric(&self, series: &str) -> f64 {
        let (page, start) = (self.ask("GET /metrics"), format!("dawdle_agent_{series} "));
        page.lines()
            .find_map(|line| line.strip_prefix(&start)?.parse().ok())
            .unwrap_or_else(|| panic!("{series}: {page}"))
    }

    /// Waits until requests are being heard.
    fn await_requests(&self) {
        eventually("requests are counted", || self.metric("requests_total") > 0.0);
    }
}
