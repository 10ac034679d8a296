//! The fields of OpenTelemetry's `profiles.v1development` that are written.
//!
//! Its indexes are `int32`, which is encoded as `uint32` is while it is not negative.

use crate::common::message::messages;

messages! {
    /// An `ExportProfilesServiceRequest` without its dictionary.
    Request {
        [message, repeated, tag = "1"] resource_profiles: Vec<ResourceProfiles>,
    }
    ResourceProfiles {
        [message, optional, tag = "1"] resource: Option<Resource>,
        [message, repeated, tag = "2"] scope_profiles: Vec<ScopeProfiles>,
    }
    Resource {
        [message, repeated, tag = "1"] attributes: Vec<KeyValue>,
    }
    KeyValue {
        [string, tag = "1"] key: String,
        [message, optional, tag = "2"] value: Option<AnyValue>,
    }
    /// One of its fields is set.
    AnyValue {
        [string, optional, tag = "1"] string: Option<String>,
        [int64, optional, tag = "3"] int: Option<i64>,
    }
    ScopeProfiles {
        [message, optional, tag = "1"] scope: Option<Scope>,
        [message, repeated, tag = "2"] profiles: Vec<Profile>,
    }
    Scope {
        [string, tag = "1"] name: String,
        [string, tag = "2"] version: String,
        [message, repeated, tag = "3"] attributes: Vec<KeyValue>,
    }
    Profile {
        [message, optional, tag = "1"] sample_type: Option<ValueType>,
        [message, repeated, tag = "2"] samples: Vec<Sample>,
        [fixed64, tag = "3"] time_unix_nano: u64,
        [uint64, tag = "4"] duration_nano: u64,
        [message, optional, tag = "5"] period_type: Option<ValueType>,
        [int64, tag = "6"] period: i64,
        [uint32, repeated, tag = "11"] attributes: Vec<u32>,
    }
    ValueType {
        [uint32, tag = "1"] name: u32,
        [uint32, tag = "2"] unit: u32,
    }
    Sample {
        [uint32, tag = "1"] stack: u32,
        [uint32, repeated, tag = "2"] attributes: Vec<u32>,
        [uint32, tag = "3"] link: u32,
        [int64, repeated, tag = "4"] values: Vec<i64>,
    }
    Dictionary {
        [message, repeated, tag = "1"] mappings: Vec<Mapping>,
        [message, repeated, tag = "2"] locations: Vec<Location>,
        [message, repeated, tag = "3"] functions: Vec<Function>,
        [message, repeated, tag = "4"] links: Vec<Link>,
        [string, repeated, tag = "5"] strings: Vec<String>,
        [message, repeated, tag = "6"] attributes: Vec<Attribute>,
        [message, repeated, tag = "7"] stacks: Vec<Stack>,
    }
    Mapping {
        [uint64, tag = "2"] memory_limit: u64,
        [uint32, tag = "4"] filename: u32,
        [uint32, repeated, tag = "5"] attributes: Vec<u32>,
    }
    Location {
        [uint32, tag = "1"] mapping: u32,
        [uint64, tag = "2"] address: u64,
        [message, repeated, tag = "3"] lines: Vec<Line>,
        [uint32, repeated, tag = "4"] attributes: Vec<u32>,
    }
    Line {
        [uint32, tag = "1"] function: u32,
        [int64, tag = "2"] line: i64,
    }
    Function {
        [uint32, tag = "1"] name: u32,
        [uint32, tag = "3"] filename: u32,
    }
    Link {
        [bytes = "vec", tag = "1"] trace_id: Vec<u8>,
        [bytes = "vec", tag = "2"] span_id: Vec<u8>,
    }
    Attribute {
        [uint32, tag = "1"] key: u32,
        [message, optional, tag = "2"] value: Option<AnyValue>,
    }
    Stack {
        [uint32, repeated, tag = "1"] locations: Vec<u32>,
    }
}

/// The request's field 2, which has a length.
pub const DICTIONARY_KEY: u8 = 2 << 3 | 2;

impl From<&str> for AnyValue {
    fn from(text: &str) -> Self {
        AnyValue { string: Some(super::attributes::value(text).into()), int: None }
    }
}

impl From<i64> for AnyValue {
    fn from(number: i64) -> Self {
        AnyValue { string: None, int: Some(number) }
    }
}

impl KeyValue {
    pub fn new(key: impl Into<String>, value: impl Into<AnyValue>) -> Self {
        KeyValue { key: key.into(), value: Some(value.into()) }
    }
}
