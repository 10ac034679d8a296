//! What the recorder and the BPF programs share. `bpf/abi.h` is its twin and has the comments.

use zerocopy::{FromBytes, Immutable, IntoBytes};

pub const MAX_MAPPINGS: usize = 128;
pub const ROWS_PER_BLOCK: usize = 1024;
pub const SLOT_COUNT: u32 = 6;
pub const ADDRESS_BITS: u32 = 56;
pub const EVERY_CALL: u64 = 0;
pub const PAGE_BYTES: usize = 4096;
pub const PAGE_MARK: usize = 1;

macro_rules! shared {
    ($($name:ident[$size:literal] { $($field:ident: $type:ty,)* })*) => {$(
        #[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
        #[repr(C)]
        pub struct $name {
            $(pub $field: $type,)*
        }
        const _: () = assert!(size_of::<$name>() == $size);
    )*};
}

shared! {
    Settings[32] { cgroup: u64, scope: u32, launcher: u32, checks_walker: u64, records_waits: u32, defers: u32, }
    Request[24] { pass: u64, after: u64, until: u64, }
    Clock[16] { since: u64, period: u64, }
    Location[4] { how: u8, base: u8, offset: i16, }
    Rule[44] {
        kind: u8, source: u8, flags: u8, cfa_register: u8, cfa_offset: i32, cfa_addend: i32,
        return_address: Location, stack_pointer: Location, saved: [Location; 6],
    }
    Row[4] { offset: u16, rule: u16, }
    CodeKey[16] { module: u32, interrupted: u32, address: u64, }
    Region[8] { first_row: u32, row_count: u32, }
    Mapping[32] { start: u64, end: u64, module: u32, address: u32, seal_offset: i32, seal: u32, }
    Source[16] { kind: u8, dtv_entry_bytes: u8, module: u16, offset: i32, current_g_in_m: u16, labels_in_g: u16, unused: u32, }
    Process[4176] { version: u32, unused: u32, image: u64, mappings: [Mapping; MAX_MAPPINGS], sources: [Source; 4], }
    GoLabel[96] { key_length: u8, value_length: u8, key: [u8; 30], value: [u8; 64], }
    Names[40] { pid: u32, tid: u32, process: [u8; 16], thread: [u8; 16], }
    Event[176] {
        kind: u8, level_or_state: u8, stop: u8, is_exiting: u8, kernel_depth: u16, user_depth: u16, time: u64,
        who: Names, image: u64, version: u32, copy: u32, out_time: u64, wake_time: u64, other: Names,
        activity: [u8; 16], activity_kind: u8, label_kind: u8, label_bytes: u16, cpu: u32, cookie: u64,
        period: u32, rested_ticks: u32, cpu_time: u64,
    }
    Read[32] { kind: u32, pid: u32, tid: u32, unused: u32, time: u64, arrived: u64, }
    Cursor[152] { pc: u64, code: u64, known: u16, interrupted: u8, found_by: u8, unused: u32, registers: [u64; 16], }
    PageHeader[16] { address: u64, copy: u32, cpu: u32, }
    Totals[72] {
        kernel_ns: u64, tick_ns: u64, switch_ns: u64, ticks: u64,
        lost_events: u64, lost_threads: u64, lost_waits: u64, lost_copies: u64, adopted: u64,
    }
}

macro_rules! numbered {
    ($($module:ident: $type:ty { $($name:ident = $number:literal),* })*) => {$(
        pub mod $module {
            $(pub const $name: $type = $number;)*
        }
    )*};
}

numbered! {
    scope: u32 { CHILDREN = 0, ROOTS = 1, CGROUP = 2, ALL = 3 }
    pass: u64 { ADOPT = 0, LIST = 1, RESTART = 2 }
    rule: u8 {
        UNKNOWN = 0, OUTERMOST = 1, PLANTED = 2, SIGNAL = 3, FRAME_POINTER = 4, STEP = 5,
        GO_MORESTACK = 6, GO_MCALL = 7, GO_SYSTEMSTACK = 8, GO_ASMCGOCALL = 9
    }
    flag: u8 { LOADS_CFA = 1, INTERRUPTS_CALLER = 2, ANOTHER_STACK = 4 }
    how: u8 { SAME = 0, LOST = 1, AT = 2, IS = 3, ZERO = 4, BASE_CFA = 16 }
    kind: u8 {
        SAMPLE = 0, WAIT = 1, WAKER = 2, PARTING = 3, OPEN_WAIT = 4, REHEARSAL = 7, USER_STACK = 8, SOCKET_READ = 9,
        EARLY_SAMPLE = 10
    }
    source: u8 { WORD = 1, HALF_WORD = 2, OTEL_CONTEXT = 3, GO_MAP = 4, GO_SLICE = 5 }
    activity: u8 { NONE = 1, ID = 2, TRACE = 3 }
    labels: u8 { OTEL_ATTRIBUTES = 1, GO = 2 }
    level: u8 { USER = 2 }
    state: u8 { SLEEP = 1, IO = 2, UNINTERRUPTIBLE = 3, PREEMPTED = 4, STOPPED = 5 }
    stop: u8 {
        ROOT = 1, NO_UNWIND_INFO = 2, UNREADABLE = 3, REGISTER_LOST = 4, BAD_FRAME = 5, TOO_DEEP = 6, UNFINISHED = 7,
        STACK_GONE = 8, UNSUPPORTED = 9, KERNEL_THREAD = 10, DEFERRED = 12
    }
}
