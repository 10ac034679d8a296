//! The agent's figures in Prometheus's text format.

use std::{
    fmt::Display,
    time::{Duration, SystemTime},
};

use dawdle_backends::{Health, Shipper};
use dawdle_profile::counter;
use rustix::time::{ClockId, clock_gettime};

use super::health::Figures;

#[derive(Default)]
pub struct Page(String);

impl Page {
    /// A name that ends in `_total` is a counter's, and any other a gauge's.
    pub fn one(&mut self, name: &str, help: &str, value: impl Display) {
        self.head(name, help);
        self.0 += &format!("dawdle_agent_{name} {value}\n");
    }

    /// One value for each value of a label, which must be a plain word.
    pub fn by<'a, V: Display>(
        &mut self,
        name: &str,
        help: &str,
        label: &str,
        values: impl IntoIterator<Item = (&'a str, V)>,
    ) {
        self.head(name, help);
        for (word, value) in values {
            self.0 += &format!("dawdle_agent_{name}{{{label}=\"{word}\"}} {value}\n");
        }
    }

    fn head(&mut self, name: &str, help: &str) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        self.0 += &format!("# HELP dawdle_agent_{name} {help}\n# TYPE dawdle_agent_{name} {kind}\n");
    }

    pub fn into_text(self) -> String {
        self.0
    }
}

pub fn page(figures: &Figures, shipper: &dawdle_backends::Shipper) -> Page {
    let (mut page, counters, seconds) = (Page::default(), &figures.counters, |ns: u64| ns as f64 / 1e9);
    let is_recording = figures.is_recording && !figures.is_stalled();
    page.by("info", "The version of dawdle.", "version", [(env!("CARGO_PKG_VERSION"), 1)]);
    page.one("start_time_seconds", "When the agent started, since 1970.", figures.started_unix_ns / 1_000_000_000);
    page.one("recording", "1 while events are being captured.", u8::from(is_recording));
    page.one(
        "writing",
        "0 from a failed write until a file has been written whole.",
        u8::from(!figures.is_failing_to_write),
    );

    let own = Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default();
    let cpu = [("process", own.as_secs_f64()), ("kernel", seconds(counters.get(counter::KERNEL_NS)))];
    page.by("cpu_seconds_total", "CPU time of the agent, and of its BPF programs and probes.", "part", cpu);
    let resident_kb =
        dawdle_procfs::status(std::process::id(), "VmRSS").and_then(|text| text.split(' ').next()?.parse().ok());
    let memory = [("process", resident_kb.unwrap_or(0u64) << 10), ("kernel", figures.kernel_bytes)];
    page.by("memory_bytes", "Resident memory of the agent, and its BPF maps and rings.", "part", memory);

    let events = [("sample", figures.samples), ("wait", figures.waits)];
    page.by("events_total", "Events captured, before they are thinned for the profiles.", "kind", events);
    let periods = ["sample", "wait"].into_iter().zip(figures.periods_ns.map(seconds));
    page.by("period_seconds", "The period in force. Every longer wait is kept.", "kind", periods);
    page.one("cut_stacks_total", "Events whose stack did not reach its root.", figures.cut_stacks);
    page.one("requests_total", "Requests that were done.", figures.requests);
    page.by("lost_total", "Records that were lost in capture.", "cause", counters.group(counter::LOST));

    page.one("files_written_total", "Profiles and flights that were closed.", figures.files_written);
    page.one("files_deleted_total", "Files that were deleted for the size or age cap.", figures.files_deleted);
    page.one("folder_bytes", "The size of the agent's own files.", figures.folder_bytes);
    page.one("write_errors_total", "Writes that failed, as on a full disk.", figures.write_errors);
    page.one("unwritten_bytes_total", "Bytes of profiles that were lost by those.", figures.unwritten_bytes);

    let by_cause = |counts: [u64; 2]| ["slow", "signal"].into_iter().zip(counts);
    page.one("flight_bytes", "Memory that the flight recorder's window takes.", figures.flight_bytes);
    page.by("flights_saved_total", "Times that the flight recorder saved.", "cause", by_cause(figures.flights_saved));
    let skipped = by_cause(figures.flights_skipped);
    page.by("flights_skipped_total", "Slow requests and signals that came in a pause.", "cause", skipped);
    add_metrics(shipper, &mut page);
    page
}

pub fn add_metrics(shipper: &Shipper, page: &mut Page) {
    let all = shipper.health();
    let mut add = |name: &str, help: &str, value: fn(&Health) -> u64| {
        if !all.is_empty() {
            page.by(&format!("backend_{name}"), help, "backend", all.iter().map(|(backend, of)| (*backend, value(of))));
        }
    };
    add("failing", "1 while the last attempt has failed or was refused.", |of| of.is_failing.into());
    add("last_sent_time_seconds", "When it last took a request, since 1970, or 0.", |of| {
        of.last_sent.and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok()).unwrap_or_default().as_secs()
    });
    add("sent_profiles_total", "Profiles that it took whole.", |of| of.sent_profiles);
    add("sent_bytes_total", "Compressed bytes that it took.", |of| of.sent_bytes);
    add("retries_total", "Attempts that failed, and lost nothing.", |of| of.retries);
    add("spool_profiles", "Profiles that wait for it.", |of| of.waiting_profiles);
    add("spool_bytes", "The size of those.", |of| of.waiting_bytes);
    add("dropped_profiles_total", "Profiles that the spool had no room for, or could not read.", |of| {
        of.dropped_profiles
    });
    add("refused_requests_total", "Requests that it refused for good, wholly or in part.", |of| of.refused_requests);
}
