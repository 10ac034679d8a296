//! Perfetto's generated types, with slices and arrows joined up as its documentation says.

use std::collections::BTreeMap;

use dawdle_text::printable;
use serde_json::Value;

use super::{Piece, decode, lab, list, made_up, made_up::at, number, text};
use crate::harness::{Lab, MS};

#[derive(Debug, Default)]
struct Slice {
    /// Its name and its parents', root first.
    track: String,
    name: String,
    from_ns: u64,
    to_ns: u64,
    piece: Piece,
    /// The slices that its arrows lead to.
    next: Vec<usize>,
}

#[derive(Default)]
struct Trace {
    interned: BTreeMap<(String, u64), Value>,
    tracks: BTreeMap<u64, String>,
    slices: Vec<Slice>,
    samples: Vec<Piece>,
    lost: u64,
}

impl Trace {
    fn of(lab: &Lab, arguments: &str) -> Trace {
        lab.run(&format!("dawdle export -o out.pftrace {arguments}"));
        let file = decode(lab, "perfetto.protos.perfetto.trace.perfetto_trace_pb2", "Trace", "out.pftrace");
        let (mut trace, mut events, mut counters) = (Trace::default(), Vec::new(), BTreeMap::new());
        for packet in list(&file["packet"]) {
            trace.define(packet);
            if let Some(sample) = packet.get("perf_sample") {
                trace.lost += number(&sample["kernel_records_lost"]);
                let count = number(&sample["timebase_count"]);
                let weight = count - counters.insert(number(&sample["cpu"]), count).unwrap_or(0);
                trace.samples.push(Piece { weight, ..trace.piece(sample) });
            }
            // Whatever an event refers to must have come before it.
            if let Some(event) = packet.get("track_event") {
                let name = event.get("name_iid").map(|iid| text(&trace.entry("event_names", iid)["name"]));
                let (track, from_ns) =
                    (trace.tracks[&number(&event["track_uuid"])].clone(), number(&packet["timestamp"]));
                let (name, piece) = (name.unwrap_or_default(), trace.piece(event));
                events.push((event, Slice { track, name, from_ns, to_ns: from_ns, piece, next: Vec::new() }));
            }
        }
        events.sort_by_key(|(_, slice)| slice.from_ns);
        trace.join(events);
        trace
    }

    fn define(&mut self, packet: &Value) {
        for (table, entries) in packet["interned_data"].as_object().into_iter().flatten() {
            for entry in list(entries) {
                assert_eq!(self.interned.insert((table.clone(), number(&entry["iid"])), entry.clone()), None);
            }
        }
        if let Some(track) = packet.get("track_descriptor") {
            let name = match (track.get("thread"), track.get("parent_uuid")) {
                (Some(thread), _) => format!("{} {}", text(&thread["thread_name"]), number(&thread["tid"])),
                (_, Some(parent)) => format!("{} > {}", self.tracks[&number(parent)], text(&track["name"])),
                _ => text(&track["name"]),
            };
            assert_eq!(self.tracks.insert(number(&track["uuid"]), name), None);
        }
    }

    fn join(&mut self, events: Vec<(&Value, Slice)>) {
        let (mut open, mut flows) = (BTreeMap::<u64, Vec<usize>>::new(), BTreeMap::new());
        for (event, slice) in events {
            let (open, index) = (open.entry(number(&event["track_uuid"])).or_default(), self.slices.len());
            if event["type"] == "TYPE_SLICE_END" {
                let begun = &mut self.slices[open.pop().unwrap()];
                begun.to_ns = slice.to_ns;
                begun.piece.tags.extend(slice.piece.tags);
                continue;
            }
            let is_inner = ["wake", "place"]
                .contains(&&*text(&self.entry("event_categories", &event["category_iids"][0])["name"]));
            assert!(is_inner || open.is_empty(), "{slice:?} overlaps another");
            open.extend((event["type"] == "TYPE_SLICE_BEGIN").then_some(index));
            let ending = list(&event["terminating_flow_ids"]).iter().map(|id| flows.remove(&number(id)).unwrap());
            let mut sources = Vec::from_iter(ending);
            sources.extend(list(&event["flow_ids"]).iter().filter_map(|id| flows.insert(number(id), index)));
            sources.into_iter().for_each(|source| self.slices[source].next.push(index));
            self.slices.push(slice);
        }
        assert!(open.values().all(Vec::is_empty));
    }

    fn entry(&self, table: &str, iid: &Value) -> &Value {
        &self.interned[&(table.into(), number(iid))]
    }

    fn string(&self, table: &str, iid: &Value) -> String {
        String::from_utf8(from_base64(&text(&self.entry(table, iid)["str"]))).unwrap()
    }

    fn piece(&self, event: &Value) -> Piece {
        let frames =
            event.get("callstack_iid").map_or(&[][..], |iid| list(&self.entry("callstacks", iid)["frame_ids"]));
        let name = |iid| {
            let frame = self.entry("frames", iid);
            let path = list(&self.entry("mappings", &frame["mapping_id"])["path_string_ids"]);
            assert!(!self.string("mapping_paths", &path[0]).is_empty());
            self.string("function_names", &frame["function_name_id"])
        };
        let tag = |tag: &Value| {
            let interned = tag.get("string_value_iid").map(|iid| self.string("debug_annotation_string_values", iid));
            let value = interned.unwrap_or_else(|| text(tag.get("uint_value").unwrap_or(&tag["string_value"])));
            (text(&self.entry("debug_annotation_names", &tag["name_iid"])["name"]), value)
        };
        let (stack, tags) =
            (frames.iter().map(name).collect(), list(&event["debug_annotations"]).iter().map(tag).collect());
        Piece { stack, weight: event["callstack_weight"].as_f64().unwrap_or(0.0) as u64, tags }
    }

    /// Names and milliseconds.
    fn on(&self, track: &str) -> Vec<(&str, f64, f64)> {
        let ms = |time_ns| (time_ns - made_up::START_NS) as f64 / 1e6;
        let slices = self.slices.iter().filter(|slice| slice.track == track);
        slices.map(|slice| (slice.name.as_str(), ms(slice.from_ns), ms(slice.to_ns))).collect()
    }

    fn find(&self, name: &str, from_ms: u64) -> &Slice {
        self.slices.iter().find(|slice| slice.name == name && slice.from_ns == at(from_ms)).unwrap()
    }
}

fn from_base64(text: &str) -> Vec<u8> {
    const DIGITS: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    let bits: String = text.chars().filter_map(|digit| DIGITS.find(digit)).map(|six| format!("{six:06b}")).collect();
    (0..bits.len() / 8).map(|byte| u8::from_str_radix(&bits[byte * 8..][..8], 2).unwrap()).collect()
}

pub fn read(lab: &Lab, arguments: &str) -> Vec<Piece> {
    let trace = Trace::of(lab, arguments);
    trace.slices.into_iter().map(|slice| slice.piece).chain(trace.samples).collect()
}

#[test]
fn a_thread_has_its_states_and_an_arrow_from_its_waker() {
    let Some(lab) = lab() else { return };
    let (trace, hostile) = (Trace::of(&lab, ""), &*printable(made_up::HOSTILE));
    let states = [
        ("Running", 4.5, 9.5),
        ("Blocked", 10.0, 30.0),
        ("main > lock", 10.0, 30.0),
        ("Waiting for a CPU", 30.0, 32.0),
    ];
    assert_eq!(trace.on("worker 101")[..4], states);
    assert_eq!((trace.on("shop 100")[0], trace.on("cat 101")), (("Idle", 0.0, 50.0), vec![("Running", 46.5, 48.5)]));
    let running = trace.slices.iter().filter(|slice| slice.name == "Running");
    assert_eq!(running.map(|slice| slice.piece.tags["weight_ns"].parse::<u64>().unwrap()).sum::<u64>(), 31 * MS);

    let tags = &trace.find("Blocked", 10).piece.tags;
    let found = ["request", "activity", "label_tenant", "waker_thread", "waker_request"].map(|key| tags[key].as_str());
    assert_eq!(found, ["GET /cart", "7", "acme", hostile, hostile]);
    let wake = trace.find("Wakes", 30);
    assert!(wake.track == format!("{hostile} 102") && wake.piece.stack == ["main", "unlock"], "{wake:?}");
    let ends = [30, 35].map(|ms| trace.slices[trace.find("Wakes", ms).next[0]].name.as_str());
    assert_eq!(ends, ["Waiting for a CPU", "Woken"]);
    assert!(trace.lost == 3 && trace.on("Recording")[0].0.ends_with("[lost: 3 ring_full]"));
}

#[test]
fn a_request_leads_through_its_stints() {
    let Some(lab) = lab() else { return };
    let trace = Trace::of(&lab, "");
    let cart = |from, to| ("GET /cart", from, to);
    assert_eq!(trace.on("Requests > GET /cart"), [cart(2.0, 40.0), cart(4.0, 35.0)]);
    assert_eq!(trace.on("worker 101 > Working for"), [cart(4.0, 35.0), cart(35.0, 40.0)]);
    let request = trace.find("GET /cart", 2);
    let chain = std::iter::successors(Some(request), |slice| slice.next.first().map(|&next| &trace.slices[next]));
    let tracks = Vec::from_iter(chain.map(|slice| slice.track.rsplit(" > ").next().unwrap()));
    assert_eq!(tracks, ["GET /cart", "Working for", "worker 101", "Working for"]);
    assert_eq!(["activity", "outcome", "latency_ns"].map(|key| &request.piece.tags[key]), ["8", "done", "38000000"]);
}

#[test]
fn filters_choose_and_cut_requests() {
    let Some(lab) = lab() else { return };
    let cart = |from, to| ("GET /cart", from, to);
    for (filters, requests) in [
        ("--from 36ms --to 38ms", &[cart(36.0, 38.0)][..]),
        ("--activity 7", &[cart(4.0, 35.0)]),
        ("--thread 102", &[cart(2.0, 40.0)]),
        ("--pid 200", &[]),
        ("--request 2J", &[]),
    ] {
        assert_eq!(Trace::of(&lab, filters).on("Requests > GET /cart"), requests, "{filters}");
    }
}
