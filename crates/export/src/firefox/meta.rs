//! What the Firefox Profiler is told about the recording, and how it is to show markers.

use dawdle_analysis::View;
use dawdle_text::printable;
use serde_json::{Value, json};

use super::category::Category;
use crate::common::{
    about::{VERSION, caveats, facts, window},
    tags::KEYS,
};

/// The first in which threads share their tables. The profiler upgrades older versions as it loads them.
const FORMAT_VERSION: u32 = 60;
/// Of the other format, which is Gecko's own. It must be there.
const GECKO_VERSION: u32 = 32;

/// Whether the field's value is in the marker itself, and not an index of the shared strings.
pub fn is_inline(key: &str) -> bool {
    key.ends_with("activity") || key.ends_with("tid")
}

pub fn meta(view: &View, selected: usize) -> Value {
    let (profile, info, window) = (&view.profile, &view.profile.info, window(view));
    let ms = |ns: u64| ns as f64 / 1e6;
    let category = |(name, color)| json!({"name": name, "color": color, "subcategories": ["Other"]});
    let entry = |(key, text)| json!({"label": key, "format": "string", "value": text});
    let counted = profile.unit.iter().map(|event| ("samples count", printable(event).into_owned()));
    let entries = Vec::from_iter(facts(profile).into_iter().chain(counted).map(entry));
    // The product's name is the page's title.
    let remarks: String = caveats(profile).iter().map(|(key, text)| format!(" [{key}: {text}]")).collect();
    json!({
        "preprocessedProfileVersion": FORMAT_VERSION,
        "version": GECKO_VERSION,
        "product": printable(&info.target).into_owned() + &remarks,
        "importedFrom": format!("dawdle {VERSION}"),
        "oscpu": format!("Linux {}", printable(&info.kernel)),
        "interval": if info.period_ns == 0 { 1.0 } else { ms(info.period_ns) },
        "startTime": ms(info.started_unix_ns),
        "profilingStartTime": ms(window.start.saturating_sub(info.start_ns)),
        "profilingEndTime": ms(window.end.saturating_sub(info.start_ns)),
        "processType": 0,
        "stackwalk": 1,
        "symbolicated": true,
        "symbolicationNotSupported": true,
        "usesOnlyOneStackType": true,
        "sourceCodeIsNotOnSearchfox": true,
        "sampleUnits": {"time": "ms", "eventDelay": "ms", "threadCPUDelta": "ns"},
        "categories": Category::NAMES_AND_COLORS.map(category),
        "markerSchema": marker_schemas(),
        "initialSelectedThreads": [selected],
        "extra": [{"label": "Recording", "entries": entries}],
    })
}

fn marker_schemas() -> Value {
    let field = |key: &str, label: &str, format: &str| json!({"key": key, "label": label, "format": format});
    let text = |(key, label): (&str, &str)| field(key, label, if is_inline(key) { "string" } else { "unique-string" });
    let schema = |name: &str, in_timeline: bool, label: &str, fields: Vec<Value>| {
        let display = &["marker-chart", "marker-table", "timeline-overview"][..2 + usize::from(in_timeline)];
        json!({"name": name, "display": display, "chartLabel": label, "tableLabel": label, "fields": fields})
    };
    let (activity, labels) = (("activity", "Activity"), ("labels", "Labels"));
    let mut wait = vec![text(("place", "In")), field("weight", "Stands for", "duration")];
    wait.extend(KEYS.into_iter().chain([labels]).map(text));
    let request = [activity, ("outcome", "Outcome"), ("process", "Process"), ("stints_missing", "Stints missing")];
    json!([
        schema("Wait", false, "{marker.data.place}", wait),
        schema("Wake", false, "{marker.data.woken}", vec![text(("woken", "Woke")), text(("woken_tid", "Its tid"))]),
        schema("Work", true, "{marker.data.activity} {marker.data.labels}", vec![text(activity), text(labels)]),
        schema("Request", true, "{marker.data.activity}", request.map(text).into()),
    ])
}
