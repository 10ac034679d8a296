//! The kinds of record in a chunk. A reader skips kinds it does not know, and fields after those it knows.

pub const TABLE_SIZES: u64 = 1;
pub const INFO: u64 = 2;
pub const STRING: u64 = 3;
pub const MODULE: u64 = 4;
pub const MODULE_NOTES: u64 = 5;
pub const FRAME: u64 = 6;
pub const NAMES: u64 = 7;
pub const STACK: u64 = 8;
pub const THREAD: u64 = 9;
pub const SAMPLE: u64 = 10;
pub const WAIT: u64 = 11;
pub const WAIT_OPENED: u64 = 12;
pub const WAIT_CLOSED: u64 = 13;
pub const CHECKPOINT: u64 = 14;
pub const FINISHED: u64 = 15;
pub const REQUEST: u64 = 16;
pub const LATENCIES: u64 = 17;
pub const COUNTED_SAMPLE: u64 = 18;
pub const NOTE: u64 = 19;
pub const OPEN_REQUESTS: u64 = 20;

pub const MILESTONE: u64 = 21;
pub const GROUP_OF: u64 = 22;
