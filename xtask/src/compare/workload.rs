//! The rows of the table.

use std::path::Path;

use super::{job::Job, programs, servers};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Workload {
    Cargo,
    Gcc,
    Python,
    Node,
    Go,
    Chromium,
    Nginx,
    Redis,
    Postgres,
}

impl Workload {
    pub fn title(self) -> &'static str {
        match self {
            Workload::Cargo => "cargo and rustc",
            Workload::Gcc => "gcc -O2",
            Workload::Python => "Python",
            Workload::Node => "Node.js",
            Workload::Go => "Go, stripped",
            Workload::Chromium => "Chromium",
            Workload::Nginx => "nginx",
            Workload::Redis => "Redis",
            Workload::Postgres => "PostgreSQL",
        }
    }

    /// Does in `folder` whatever is not to be profiled.
    pub fn prepare(self, root: &Path, folder: &Path) -> anyhow::Result<Job> {
        let inputs = root.join("benches/stacks");
        match self {
            Workload::Cargo => programs::cargo(root, folder),
            Workload::Gcc => programs::gcc(&inputs, folder),
            Workload::Python => programs::python(&inputs, folder),
            Workload::Node => programs::node(&inputs, folder),
            Workload::Go => programs::go(&inputs, folder),
            Workload::Chromium => programs::chromium(&inputs, folder),
            Workload::Nginx => servers::nginx(&inputs, folder),
            Workload::Redis => servers::redis(folder),
            Workload::Postgres => servers::postgres(folder),
        }
    }
}
