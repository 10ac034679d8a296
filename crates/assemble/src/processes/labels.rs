//! Labels: Go's pprof labels, and OpenTelemetry attributes, whose keys are numbers into a list in the process.

use std::{fs::File, os::unix::fs::FileExt, rc::Rc};

use dawdle_events::RawLabels;
use dawdle_perf::unpadded;
use dawdle_profile::{StringId, Writer};
use rustc_hash::{FxHashMap, FxHashSet};

use super::cgroup::{Labeller, WorkloadLabels};

/// Further sets of labels are dropped and counted: a label may be different for every request.
const MAX_SETS: usize = 50_000;
const MAX_CONTEXT_BYTES: u32 = 1 << 20;
const REREAD_INTERVAL_NS: u64 = 100_000_000;
const KEY_LIST: &[u8] = b"threadlocal.attribute_key_map";

/// A process's cgroup and name, as a [`Labeller`] takes them.
type Workload = (Option<Rc<str>>, Option<[u8; 16]>);

#[derive(Default)]
pub(crate) struct LabelSets {
    pub labeller: Option<Labeller>,
    of_places: FxHashMap<Workload, Known>,
    stored: FxHashSet<Box<str>>,
    pub dropped: u64,
}

#[derive(Default)]
struct Known {
    pairs: Vec<(String, String)>,
    id: StringId,
    ask_again_at: u64,
    times_asked: u64,
}

/// One process's names for attribute keys.
#[derive(Default)]
pub(crate) struct OtelKeys {
    names: Vec<String>,
    read_at: u64,
}

impl LabelSets {
    /// A program's own labels do not replace those of its place.
    pub fn store(
        &mut self,
        mut pairs: Vec<(String, String)>,
        place: Option<Workload>,
        time: u64,
        writer: &mut Writer,
    ) -> StringId {
        let mut of_place = StringId::default();
        if let Some((place, labeller)) = place.zip(self.labeller.as_mut()) {
            let (cgroup, name) = place.clone();
            let known = self.of_places.entry(place).or_default();
            if time >= known.ask_again_at {
                let WorkloadLabels { pairs, are_final } =
                    labeller(cgroup.as_deref(), name.as_ref().map(unpadded).as_deref());
                let times_asked = known.times_asked + 1;
                let ask_again_at = if are_final { u64::MAX } else { time + times_asked * REREAD_INTERVAL_NS };
                *known = Known { id: writer.string(&joined(pairs.clone())), pairs, ask_again_at, times_asked };
            }
            of_place = known.id;
            if !pairs.is_empty() {
                pairs.extend_from_slice(&known.pairs);
            }
        }
        if pairs.is_empty() {
            return of_place;
        }
        let text = joined(pairs);
        if !self.stored.contains(text.as_str()) {
            if self.stored.len() == MAX_SETS {
                self.dropped += 1;
                return of_place;
            }
            self.stored.insert(text.as_str().into());
        }
        writer.string(&text)
    }

    /// For another writer.
    pub fn renew(&mut self) {
        (self.stored, self.of_places) = Default::default();
    }
}

/// The last of a key wins.
fn joined(mut pairs: Vec<(String, String)>) -> String {
    pairs.reverse();
    pairs.sort_by(|a, b| a.0.cmp(&b.0));
    pairs.dedup_by(|later, first| later.0 == first.0);
    pairs.iter().flat_map(|(key, value)| [key, value]).map(|word| word.replace('\0', "\u{fffd}") + "\0").collect()
}

impl OtelKeys {
    /// Keys and values. An attribute whose key has no name is left out, as the specification asks.
    pub fn pairs(&mut self, labels: RawLabels, tid: u32, time: u64) -> Vec<(String, String)> {
        let attributes = match labels {
            RawLabels::Pairs(pairs) => return pairs,
            RawLabels::OtelAttributes(attributes) => attributes,
        };
        let (mut rest, mut pairs) = (&attributes[..], Vec::new());
        while let [key, len, tail @ ..] = rest
            && let Some((value, tail)) = tail.split_at_checked((*len).into())
        {
            if usize::from(*key) >= self.names.len() && time >= self.read_at + REREAD_INTERVAL_NS {
                self.read_at = time;
                self.names = process_context(tid)
                    .and_then(|context| key_names(&context))
                    .unwrap_or(std::mem::take(&mut self.names));
            }
            pairs.extend(
                self.names
                    .get(usize::from(*key))
                    .map(|name| (name.clone(), String::from_utf8_lossy(value).into_owned())),
            );
            rest = tail;
        }
        pairs
    }
}

/// The protobuf message that the process publishes, unless it is being written.
fn process_context(tid: u32) -> Option<Vec<u8>> {
    let start = dawdle_procfs::mapping_named(tid, &["/memfd:OTEL_CTX", "[anon:OTEL_CTX]", "[anon_shmem:OTEL_CTX]"])?;
    let memory = File::open(format!("/proc/{tid}/mem")).ok()?;
    let read = |address, len: u32| {
        let mut bytes = vec![0; len as usize];
        memory.read_exact_at(&mut bytes, address).ok().map(|()| bytes)
    };
    let header =
        read(start, 32).filter(|header| header.starts_with(b"OTEL_CTX\x02\0\0\0") && header[16..24] != [0; 8])?;
    let len = Some(u32::from_le_bytes(*header[12..].first_chunk()?)).filter(|&len| len <= MAX_CONTEXT_BYTES)?;
    read(u64::from_le_bytes(*header[24..].first_chunk()?), len).filter(|_| read(start, 32).as_ref() == Some(&header))
}

/// `ProcessContext.attributes[key].value.array_value.values[].string_value`
fn key_names(context: &[u8]) -> Option<Vec<String>> {
    let attribute = fields(context, 2).find(|attribute| fields(attribute, 1).next() == Some(KEY_LIST))?;
    let array = fields(fields(attribute, 2).next()?, 5).next()?;
    let name = |value| String::from_utf8_lossy(fields(value, 1).next().unwrap_or_default()).chars().take(128).collect();
    Some(fields(array, 1).take(256).map(name).collect())
}

/// The length-delimited fields with this number in a protobuf message.
fn fields(mut message: &[u8], wanted: u64) -> impl Iterator<Item = &[u8]> {
    fn number(bytes: &mut &[u8]) -> Option<u64> {
        let digits = bytes.split_off(..=bytes.iter().take(10).position(|byte| byte & 0x80 == 0)?)?;
        Some(digits.iter().rev().fold(0, |number, digit| number << 7 | u64::from(digit & 0x7f)))
    }
    let next = move || {
        let tag = number(&mut message)?;
        let len = match tag & 7 {
            0 => number(&mut message).map(|_| 0)?,
            1 => 8,
            2 => number(&mut message)?,
            5 => 4,
            _ => return None,
        };
        Some((tag, message.split_off(..len as usize)?))
    };
    std::iter::from_fn(next).filter(move |(tag, _)| *tag == wanted << 3 | 2).map(|(_, bytes)| bytes)
}
