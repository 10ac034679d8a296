//! Chores, the same on a laptop as in CI: `cargo xtask --help`.

mod bench;
mod bpf;
mod compare;
mod defer;
mod dist;
mod faults;
mod import_speed;
mod machine;
mod page;
mod probes;
mod runtimes;
mod scale;
mod services;
mod soak;
mod stress;
mod tools;
mod vm;

use std::path::Path;

use clap::Parser;

#[derive(Parser)]
enum Task {
    /// Measure how much dawdle and its peers slow their targets (needs root)
    Bench(bench::Options),
    /// Rebuild the checked-in BPF objects from their C (needs clang-19 and llvm-19)
    Bpf {
        /// Fail if the object is stale, and leave it as it is
        #[arg(long)]
        check: bool,
    },
    /// Measure the share of whole stacks on real programs under dawdle, perf and samply (needs root)
    Compare(compare::Options),
    /// Ask dawdle, perf, py-spy, JFR and pprof about the same planted faults (needs root)
    Faults(faults::Options),
    /// Measure how long pages take to open and to answer (needs chromium)
    Page(page::Options),
    /// Measure what deferred user stacks save and cost (needs root)
    Defer,
    /// Measure what the presets' probes cost PostgreSQL and Redis (needs root)
    Probes,
    /// Run the tests of Python, Java, Node and Go on every version (needs root and micromamba)
    Runtimes(runtimes::Options),
    /// Measure what reading sockets and Python's frames cost saturated servers (needs root)
    Services(services::Options),
    /// Time `dawdle import` beside `perf script` on large recordings (making them needs root)
    ImportSpeed(import_speed::Options),
    /// Measure the time and memory of each command on a profile of millions of events
    Scale(scale::Options),
    /// Measure the agent's CPU and memory over 15 minutes on a busy cgroup (needs root and Redis)
    Soak(soak::Options),
    /// Run the end-to-end tests on Debian's older kernels, or on another architecture (needs apt and QEMU)
    Vm(vm::plan::Options),
    /// Build the static binary and the Debian package (needs dpkg)
    Dist(dist::Options),
    /// Measure how a recording's cost grows with threads, processes, switches, stacks and time (needs root)
    Stress(stress::Options),
}

fn main() -> anyhow::Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    match Task::parse() {
        Task::Bench(options) => bench::run(&root, &options),
        Task::Bpf { check } => bpf::build(&root, check),
        Task::Compare(options) => compare::run(&root, &options),
        Task::Faults(options) => faults::run(&root, &options),
        Task::Page(options) => page::run(&options),
        Task::Defer => defer::run(&root),
        Task::Probes => probes::run(&root),
        Task::Runtimes(options) => runtimes::run(&root, &options),
        Task::Services(options) => services::run(&root, &options),
        Task::ImportSpeed(options) => import_speed::run(&root, &options),
        Task::Stress(options) => stress::run(&root, &options),
        Task::Scale(options) => scale::run(&root, &options),
        Task::Soak(options) => soak::run(&root, &options),
        Task::Vm(options) => vm::run(&root, &options),
        Task::Dist(options) => dist::run(&root, &options),
    }
}
