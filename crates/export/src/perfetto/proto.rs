//! The fields of Perfetto's `perfetto_trace.proto` that are written. An `iid` names an interned entry, from 1 on.

use crate::common::message::messages;

messages! {
    Packet {
        [message, optional, tag = "6"] clock_snapshot: Option<ClockSnapshot>,
        [uint64, optional, tag = "8"] timestamp: Option<u64>,
        [uint32, tag = "10"] sequence: u32,
        [message, optional, tag = "11"] track_event: Option<TrackEvent>,
        [message, optional, boxed, tag = "12"] interned: Option<Box<Interned>>,
        [uint32, tag = "13"] sequence_flags: u32,
        [message, optional, boxed, tag = "59"] defaults: Option<Box<Defaults>>,
        [message, optional, boxed, tag = "60"] track: Option<Box<TrackDescriptor>>,
        [message, optional, tag = "66"] perf_sample: Option<PerfSample>,
    }
    ClockSnapshot {
        [message, repeated, tag = "1"] clocks: Vec<Clock>,
        [uint32, tag = "2"] primary: u32,
    }
    Clock {
        [uint32, tag = "1"] id: u32,
        [uint64, required, tag = "2"] timestamp: u64,
    }
    Defaults {
        [message, optional, tag = "12"] perf_sample: Option<PerfSampleDefaults>,
        [uint32, tag = "58"] clock: u32,
    }
    PerfSampleDefaults {
        [message, optional, tag = "1"] timebase: Option<Timebase>,
    }
    Timebase {
        [string, tag = "10"] name: String,
    }
    TrackDescriptor {
        [uint64, tag = "1"] uuid: u64,
        [string, tag = "2"] name: String,
        [message, optional, tag = "3"] process: Option<ProcessDescriptor>,
        [message, optional, tag = "4"] thread: Option<ThreadDescriptor>,
        [uint64, tag = "5"] parent_uuid: u64,
    }
    ProcessDescriptor {
        [int32, required, tag = "1"] pid: i32,
        [string, tag = "6"] name: String,
    }
    ThreadDescriptor {
        [int32, required, tag = "1"] pid: i32,
        [int64, required, tag = "2"] tid: i64,
        [string, tag = "5"] name: String,
    }
    TrackEvent {
        [uint32, repeated, packed = "false", tag = "3"] category_iids: Vec<u32>,
        [message, repeated, tag = "4"] annotations: Vec<Annotation>,
        [uint32, tag = "9"] kind: u32,
        [uint32, tag = "10"] name_iid: u32,
        [uint64, tag = "11"] track_uuid: u64,
        [fixed64, optional, tag = "47"] flow_id: Option<u64>,
        [fixed64, optional, tag = "48"] terminating_flow_id: Option<u64>,
        [uint32, tag = "56"] callstack_iid: u32,
        [double, optional, tag = "57"] callstack_weight: Option<f64>,
    }
    /// One of its values is set.
    Annotation {
        [uint32, tag = "1"] name_iid: u32,
        [uint64, optional, tag = "3"] number: Option<u64>,
        [string, optional, tag = "6"] string: Option<String>,
        [uint32, tag = "17"] string_iid: u32,
    }
    PerfSample {
        [uint32, optional, tag = "1"] cpu: Option<u32>,
        [uint32, optional, tag = "2"] pid: Option<u32>,
        [uint32, optional, tag = "3"] tid: Option<u32>,
        [uint32, tag = "4"] callstack_iid: u32,
        [uint32, tag = "5"] cpu_mode: u32,
        [uint64, tag = "6"] timebase_count: u64,
        [uint64, tag = "17"] records_lost: u64,
    }
    Interned {
        [message, repeated, tag = "1"] categories: Vec<Text>,
        [message, repeated, tag = "2"] event_names: Vec<Text>,
        [message, repeated, tag = "3"] annotation_names: Vec<Text>,
        [message, repeated, tag = "5"] function_names: Vec<Text>,
        [message, repeated, tag = "6"] frames: Vec<Frame>,
        [message, repeated, tag = "7"] callstacks: Vec<Callstack>,
        [message, repeated, tag = "16"] build_ids: Vec<Bytes>,
        [message, repeated, tag = "17"] mapping_paths: Vec<Text>,
        [message, repeated, tag = "18"] source_paths: Vec<Text>,
        [message, repeated, tag = "19"] mappings: Vec<Mapping>,
        [message, repeated, tag = "29"] annotation_values: Vec<Text>,
    }
    Text {
        [uint32, tag = "1"] iid: u32,
        [string, required, tag = "2"] text: String,
    }
    Bytes {
        [uint32, tag = "1"] iid: u32,
        [bytes = "vec", required, tag = "2"] bytes: Vec<u8>,
    }
    Frame {
        [uint32, tag = "1"] iid: u32,
        [uint32, tag = "2"] function_name: u32,
        [uint32, tag = "3"] mapping: u32,
        [uint64, required, tag = "4"] address: u64,
        [uint32, tag = "5"] source_path: u32,
        [uint32, tag = "6"] line: u32,
    }
    /// Root first.
    Callstack {
        [uint32, tag = "1"] iid: u32,
        [uint32, repeated, packed = "false", tag = "2"] frames: Vec<u32>,
    }
    Mapping {
        [uint32, tag = "1"] iid: u32,
        [uint32, tag = "2"] build_id: u32,
        [uint32, repeated, packed = "false", tag = "7"] path: Vec<u32>,
    }
}

/// The key of a trace's field 1, which is its packets.
pub const PACKET_KEY: u8 = 1 << 3 | 2;
pub const STATE_CLEARED: u32 = 1;
pub const NEEDS_STATE: u32 = 2;
pub const REALTIME: u32 = 1;
pub const MONOTONIC: u32 = 3;
pub const BEGIN: u32 = 1;
pub const END: u32 = 2;
pub const INSTANT: u32 = 3;
