//! The fields of pprof's `profile.proto` that are written. Strings are indexes into the string table.

use crate::common::message::messages;

messages! {
    Profile {
        [message, repeated, tag = "1"] sample_type: Vec<ValueType>,
        [message, repeated, tag = "2"] sample: Vec<Sample>,
        [message, repeated, tag = "3"] mapping: Vec<Mapping>,
        [message, repeated, tag = "4"] location: Vec<Location>,
        [message, repeated, tag = "5"] function: Vec<Function>,
        [string, repeated, tag = "6"] string_table: Vec<String>,
        [int64, tag = "9"] time_nanos: i64,
        [int64, tag = "10"] duration_nanos: i64,
        [message, optional, tag = "11"] period_type: Option<ValueType>,
        [int64, tag = "12"] period: i64,
        [int64, repeated, tag = "13"] comment: Vec<i64>,
        [int64, tag = "14"] default_sample_type: i64,
    }
    ValueType {
        [int64, tag = "1"] name: i64,
        [int64, tag = "2"] unit: i64,
    }
    Sample {
        [uint64, repeated, tag = "1"] location_id: Vec<u64>,
        [int64, repeated, tag = "2"] value: Vec<i64>,
        [message, repeated, tag = "3"] label: Vec<Label>,
    }
    Label {
        [int64, tag = "1"] key: i64,
        [int64, tag = "2"] str: i64,
        [int64, tag = "3"] num: i64,
    }
    Mapping {
        [uint64, tag = "1"] id: u64,
        [uint64, tag = "3"] memory_limit: u64,
        [int64, tag = "5"] filename: i64,
        [int64, tag = "6"] build_id: i64,
        [bool, tag = "7"] has_functions: bool,
        [bool, tag = "8"] has_filenames: bool,
        [bool, tag = "9"] has_line_numbers: bool,
        [bool, tag = "10"] has_inline_frames: bool,
    }
    Location {
        [uint64, tag = "1"] id: u64,
        [uint64, tag = "2"] mapping_id: u64,
        [uint64, tag = "3"] address: u64,
        [message, repeated, tag = "4"] line: Vec<Line>,
    }
    Line {
        [uint64, tag = "1"] function_id: u64,
        [int64, tag = "2"] line: i64,
    }
    /// It has no system name, or pprof would strip its name of all that is in angle brackets.
    Function {
        [uint64, tag = "1"] id: u64,
        [int64, tag = "2"] name: i64,
        [int64, tag = "4"] filename: i64,
    }
}
