//! Which tests run in a guest. A new test does, until it is listed here.

use anyhow::ensure;

use crate::machine::Machine;

const SHORT_FORM: &str = "kernels::";
/// On another architecture, these are the short form,
const FOREIGN_SHORT_FORM: [&str; 3] =
    ["kernels::the_bpf_engine_", "kernels::deferral_", "runtimes::python_services::a_lock"];
/// and these are not left out.
const ABOUT_THE_ARCHITECTURE: [&str; 8] = [
    "oracle::",
    "servers::",
    "runtimes::java::",
    "runtimes::node::",
    "runtimes::go::",
    "stacks::musl_",
    "stacks::pushes_",
    "activities::go_",
];

/// Why, and the beginnings of the names.
const LEFT_OUT: &[(&str, &[&str])] = &[
    (
        "they are about files, text or backends, in which the kernel has no part",
        &[
            "agent::backends::three_",
            "agent::backends::wrong_",
            "agent::config::",
            "backends::",
            "calls::",
            "diff::",
            "exports::",
            "filters::",
            "help::",
            "hostile::outputs::",
            "hostile::text::",
            "limits::",
            "manual::",
            "page::",
            "parsers::",
            "perf_data::",
            "sframe::",
            "views::",
            "agent::files::a_",
            "agent::files::thinned_",
            "agent::health::metrics_",
            "doctor::a_file_",
            "doctor::generated_",
            "doctor::what_",
            "failures::what_is_",
            "faults::interrupts::a_command_",
            "faults::recorder::on_a_full_disk",
            "probes::mistakes_",
        ],
    ),
    (
        "they vary the toolchain or the names, and the kernel does as in the tests that remain",
        &[
            "names::",
            "oracle::",
            "handwritten::",
            "runtimes::java::",
            "runtimes::node::",
            "runtimes::go::",
            "runtimes::python_services::",
            "stacks::a_helper_",
            "stacks::pushes_",
            "stacks::ten_thousand_",
            "stacks::text_",
            "activities::go_",
            "probes::a_field_",
            "probes::rust_",
            "self_profiling::the_",
            "stacks::a_faulty_",
            "stacks::debug_frame_",
            "stacks::every_linker_",
            "stacks::musl_",
            "stacks::plain_c",
            "stacks::unwind_forces_",
            "hostile::files::",
        ],
    ),
    (
        "they vary what the recorder or `explain` makes of events that the remaining tests get too",
        &[
            "agent::flight::a_request_",
            "agent::flight::a_hang_",
            "agent::flight::probes_",
            "agent::packaging::",
            "crowds::descriptors::",
            "causes::a_commands_",
            "causes::a_report_",
            "explain::a_full_",
            "explain::a_journal_",
            "explain::a_lock_held_",
            "explain::a_long_",
            "explain::a_parked_",
            "explain::a_stream_",
            "explain::leaked_",
            "explain::misuse_",
            "explain::waits_at_",
            "explain::without_",
            "failures::a_",
            "faults::recorder::a_disk_",
            "governor::a_",
            "probes::begins_",
            "probes::only_outermost_",
            "targets::a_command_",
            "targets::a_signal_",
            "targets::under_sudo_",
            "unprivileged::what_needs_",
        ],
    ),
    (
        "a server under load, or dozens of recordings, take minutes under emulation",
        &[
            "crowds::ten_thousand_",
            "crowds::three_thousand_",
            "presets::",
            "servers::",
            "explain::the_example_pool",
            "sockets::a_get_",
            "faults::interrupts::a_signal_",
        ],
    ),
];

pub fn needs_two_cpus(test: &str) -> bool {
    test.starts_with("kernels::hotplug::")
}

/// Prints what it leaves out.
pub fn choose(mut tests: Vec<String>, ignored: &[String], options: &Options) -> anyhow::Result<Vec<String>> {
    let all = tests.len();
    if options.short {
        let form = if options.is_foreign() { &FOREIGN_SHORT_FORM[..] } else { &[SHORT_FORM] };
        tests.retain(|test| form.iter().any(|name| test.starts_with(name)) && !needs_two_cpus(test));
        println!("{} of {all} tests; without --short, all that depend on the kernel", tests.len());
    } else if !options.tests.is_empty() {
        tests.retain(|test| options.tests.iter().any(|part| test.contains(part)));
    } else {
        for &(reason, names) in LEFT_OUT {
            println!("left out, since {reason}:");
            for name in names.iter().filter(|name| !(options.is_foreign() && ABOUT_THE_ARCHITECTURE.contains(name))) {
                let count = tests.extract_if(.., |test| test.starts_with(name)).count();
                println!("  {name}* ({count})");
            }
        }
        println!("left out, since they are ignored on the host too:");
        let is_ignored = |test: &mut String| ignored.contains(test) && !test.starts_with(SHORT_FORM);
        tests.extract_if(.., is_ignored).for_each(|test| println!("  {test}"));
        println!("{} of {all} tests remain", tests.len());
    }
    ensure!(!tests.is_empty(), "no test has such a name");
    Ok(tests)
}

#[derive(clap::Args)]
pub struct Options {
    /// Run only the tests that were written for this, as CI does
    #[arg(long, conflicts_with = "tests")]
    pub short: bool,
    /// The guests' architecture [default: this machine's]
    #[arg(long)]
    pub arch: Option<Machine>,
    /// A series that apt has, or the path of a Debian linux-image package [default: 6.12, and natively 6.1 too]
    #[arg(long, value_name = "SERIES|DEB")]
    kernel: Vec<String>,
    /// Give every test two CPUs and the host's clock, which takes a quiet host
    #[arg(long)]
    pub two_cpus: bool,
    /// Run the tests whose names contain one of these, even those that are left out otherwise
    tests: Vec<String>,
}

impl Options {
    fn is_foreign(&self) -> bool {
        self.arch.is_some_and(|machine| machine != Machine::NATIVE)
    }

    pub fn kernels(&self) -> Vec<&str> {
        match &self.kernel[..] {
            [] => ["6.1", "6.12"][usize::from(self.is_foreign())..].into(),
            given => given.iter().map(String::as_str).collect(),
        }
    }
}
