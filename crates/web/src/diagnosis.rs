//! What the page opens on, and what it marks on the timeline.

use std::{collections::BTreeMap, ops::Range};

use dawdle_analysis::{
    Diagnosis, View,
    words::{findings, story},
};
use dawdle_profile::Quota;
use serde::Serialize;

use crate::{explained::Span, explained::joined};

/// Rows of each kind that the findings are chosen among.
const ROWS: usize = 8;
const MOST_MARKS_OF_A_KIND: usize = 4;
/// Marks are joined across gaps of less than the recording's length over this.
const RESOLUTION: u64 = 5000;

#[derive(Serialize)]
pub(super) struct Findings {
    sentences: Vec<String>,
    stalls: Vec<Stall>,
    marks: Vec<Mark>,
}

#[derive(Serialize)]
struct Stall {
    start: u64,
    ns: u64,
    tid: Option<u32>,
    who: String,
    when: String,
    story: String,
}

#[derive(Serialize)]
struct Mark {
    kind: &'static str,
    label: String,
    spans: Vec<Span>,
}

impl Findings {
    /// `view` has the events of the page, and `diagnosis` was made before it was narrowed to them.
    pub fn of(view: &View, diagnosis: &Diagnosis) -> Findings {
        let stall = |stall: &dawdle_analysis::Stall| {
            let ([who, when], story) = (findings::stall(stall), story::in_a_sentence(&stall.part));
            Stall { start: stall.offset_ns, ns: stall.ns, tid: stall.part.tid, who, when, story }
        };
        let sentences = || findings::sentences(&dawdle_analysis::overview(view, diagnosis, ROWS), &diagnosis.stalls);
        Findings {
            sentences: view.profile.unit.is_none().then(sentences).unwrap_or_default(),
            stalls: diagnosis.stalls.iter().map(stall).collect(),
            marks: if view.profile.has_timeline() { marks(view) } else { Vec::new() },
        }
    }
}

fn marks(view: &View) -> Vec<Mark> {
    let profile = &view.profile;
    let mark = |kind, label, ranges: &[Range<u64>]| Mark {
        kind,
        label,
        spans: joined(ranges, &(profile.info.start_ns..profile.end_ns.max(profile.info.start_ns)), RESOLUTION),
    };
    let gaps = profile.gaps.first().map(|_| mark("gap", "Missing from the file".into(), &profile.gaps));
    let pauses = dawdle_analysis::pauses(view).into_iter().take(MOST_MARKS_OF_A_KIND);
    let pauses = pauses.map(|it| mark("pause", format!("{} paused for {}", it.process, it.operation), &it.spans));
    let mut throttled = BTreeMap::<Quota, Vec<Range<u64>>>::new();
    for event in profile.events.waits() {
        let Some((wait, it)) = event.wait().and_then(|wait| Some((wait, wait.throttled?))) else { continue };
        let woken = event.end_ns().saturating_sub(wait.queued_ns.unwrap_or(0));
        throttled.entry(it.quota).or_default().push(woken..woken.saturating_add(wait.throttled_ns()));
    }
    let mut throttled = Vec::from_iter(throttled);
    throttled.sort_by_key(|(_, ranges)| std::cmp::Reverse(ranges.len()));
    let throttled = throttled.iter().take(MOST_MARKS_OF_A_KIND).map(|(quota, ranges)| {
        let [quota_ns, period_ns] = [quota.quota_us, quota.period_us].map(|us| u64::from(us) * 1000);
        mark(
            "throttled",
            format!("Throttled by {}", story::quota(profile.string(quota.cgroup), quota_ns, period_ns)),
            ranges,
        )
    });
    gaps.into_iter().chain(throttled).chain(pauses).collect()
}
