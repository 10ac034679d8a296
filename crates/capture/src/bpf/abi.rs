//! What the recorder and the BPF programs share. `bpf/common/abi.h` has the comments.

use dawdle_unwind::arch::{CALLEE_SAVED, REGISTER_COUNT, RegisterSet};

use super::shared::{constants, structures};

structures! {
    "settings" Settings { cgroup: u64, address_mask: u64, scope: u32, launcher: u32, checks_walker: u64, records_waits: u32, defers: u32, times_sockets: u32, reads_payloads: u32, }
    "request" Request { pass: u64, after: u64, until: u64, }
    "clock" Clock { since: u64, period: u64, }
    "location" Location { how: u8, base: u8, offset: i16, }
    "rule" Rule {
        kind: u8, source: u8, flags: u8, cfa_register: u8, cfa_offset: i32, cfa_addend: i32,
        return_address: Location, stack_pointer: Location, saved: [Location; CALLEE_SAVED.len()],
    }
    "row" Row { offset: u16, rule: u16, }
    "code_key" CodeKey { module: u32, interrupted: u32, address: u64, }
    "region" Region { first_row: u32, row_count: u32, }
    "mapping" Mapping { start: u64, end: u64, module: u32, address: u32, fingerprint_offset: i32, fingerprint: u32, }
    "variable" Variable { kind: u8, dtv_entry_bytes: u8, module: u16, offset: i32, current_g_in_m: u16, labels_in_g: u16, unused: u32, }
    "process" Process { version: u32, unused: u32, image: u64, mappings: [Mapping; size::MAX_MAPPINGS], variables: [Variable; size::MAX_VARIABLES], python: Python, jit: Jit, go: Go, }
    "code_heap" CodeHeap { start: u64, segments: u64, }
    "hotspot" HotSpot {
        interpreter: u64, interpreter_bytes: u64, call_stub_return: u64, heaps: [CodeHeap; 3],
        segment_bits: u16, block_used: u16, block_bytes: u16, header_bytes: u16, nmethod_bytes: u16, has_offsets: u16,
        blob_size: u16, blob_header_size: u16, blob_frame_size: u16, blob_frame_complete: u16, blob_code: u16,
        compile_id: u16, deopt_handler: u16, other_deopt_handler: u16, original_pc: u16,
        method_const: u16, const_pool: u16, const_name: u16, pool_class: u16, class_name: u16, symbol_hash: u16,
        thread_own: u16, thread_mounted: u16, unused: u16,
    }
    "v8" V8 { function_shared: u16, shared_type: u16, shared_script: u16, shared_number: u16, }
    "go" Go { g: i32, current_g_in_m: u16, number: u16, parent: u16, unused: [u16; 3], }
    "jit" Jit { runtime: u64, start: u64, copy: u64, bytes: u64, hotspot: HotSpot, v8: V8, }
    "readying" Readying { kind: u32, pid: u32, tid: u32, unused: u32, time: u64, task: u64, woken: u64, frames: [u64; 32], }
    "python" Python {
        interpreters: u64, gil: u64, code_start: u64, code_bytes: u64,
        interpreter_next: u16, interpreter_threads: u16, interpreter_gil: u16, interpreter_collecting: u16,
        gil_holder: u16, gil_locked: u16, gil_bytes: u16, thread_next: u16, thread_interpreter: u16, thread_id: u16,
        thread_pthread: u16, thread_context: u16, thread_greenlet: u16, thread_frame: u16, has_cframe: u16, cframe_frame: u16,
        frame_code: u16, frame_position: u16, frame_previous: u16, frame_entry: u16, least_entry: u16, has_shims: u16,
        frame_copy: u16, code_name: u16, code_file: u16, code_lines: u16, code_first_line: u16, code_bytecode: u16,
        code_version: u16, code_copies: u16, object_size: u16, bytes_data: u16,
    }
    "runtime_stack" RuntimeStack { thread: u64, lock_holder: u64, task: u64, stop: u32, doing: u32, }
    "runtime_frame" RuntimeFrame { code: u64, cookie: u32, position: u32, }
    "object_copy" ObjectCopy { address: u64, bytes: u64, }
    "code_copy" CodeCopy { pid: u32, cookie: u32, image: u64, objects: [ObjectCopy; 4], code: [u8; 192], name: [u8; 320], file: [u8; 448], }
    "go_label" GoLabel { key_length: u8, value_length: u8, key: [u8; 30], value: [u8; 64], }
    "names" Names { pid: u32, tid: u32, process: [u8; 16], thread: [u8; 16], }
    "event" Event {
        kind: u8, level_or_state: u8, stop: u8, is_exiting: u8, kernel_depth: u16, user_depth: u16, time: u64,
        who: Names, image: u64, version: u32, copy: u32, out_time: u64, wake_time: u64, other: Names,
        activity: [u8; 16], activity_kind: u8, label_kind: u8, label_bytes: u16, cpu: u16, detail_bytes: u16, cookie: u64,
        period: u32, rested_ticks: u16, runtime_bytes: u16, cpu_time: u64,
    }
    "address" Address { family: u16, port: u16, bytes: [u8; size::NAME_BYTES - 4], }
    "details" Details {
        futex: u64, held_ns: u64, throttled_ns: u64, quota_us: u32, period_us: u32,
        subject: u8, subject_names: u8, cgroup_names: u8, unused: [u8; 5],
    }
    "transfer" Transfer {
        kind: u8, flags: u8, subject: u8, tail_bytes: u8, pid: u32, tid: u32, descriptor: u32, time: u64, arrived: u64,
        inode: u32, length: u32, sequence: u32, head_bytes: u32, task: u64,
    }
    "read" Read { kind: u32, pid: u32, tid: u32, unused: u32, time: u64, arrived: u64, }
    "cursor" Cursor { pc: u64, code: u64, known: RegisterSet, interrupted: u8, found_by: u8, unused: u32, registers: [u64; REGISTER_COUNT], }
    "page" Page { address: u64, copy: u32, cpu: u32, words: [u8; size::PAGE_BYTES], }
    "totals" Totals {
        kernel_ns: u64, tick_ns: u64, switch_ns: u64, ticks: u64,
        lost_events: u64, lost_threads: u64, lost_waits: u64, lost_copies: u64, adopted: u64,
        lost_transfers: u64, socket_ns: u64, plaintext_hits: u64, readying_hits: u64,
    }
}

constants! {
    size "": usize {
        MAX_MAPPINGS = 128, MAX_VARIABLES = 4, ROWS_PER_BLOCK = 1024, SLOT_COUNT = 6, ADDRESS_BITS = 56, PAGE_MARK = 1,
        NAME_BYTES = 96, CGROUP_NAMES = 7, DEPTH_SHIFT = 48,
        PAGE_BYTES = dawdle_unwind::arch::PAGE_BYTES as usize,
    }
    address "": u64 { EVERY_CALL = 0 }
    scope "SCOPE_": u32 { CHILDREN = 0, ROOTS = 1, CGROUP = 2, ALL = 3 }
    pass "PASS_": u64 { ADOPT = 0, LIST = 1, RESTART = 2 }
    rule "": u8 {
        UNKNOWN = 0, OUTERMOST = 1, PLANTED = 2, SIGNAL = 3, FRAME_POINTER = 4, STEP = 5,
        GO_MORESTACK = 6, GO_MCALL = 7, GO_SYSTEMSTACK = 8, GO_ASMCGOCALL = 9,
    }
    flag "": u8 { LOADS_CFA = 1, INTERRUPTS_CALLER = 2, ANOTHER_STACK = 4 }
    how "": u8 { SAME = 0, LOST = 1, AT = 2, IS = 3, ZERO = 4, BASE_CFA = dawdle_unwind::arch::REGISTER_COUNT as u8 }
    kind "": u8 {
        SAMPLE = 0, WAIT = 1, WAKER = 2, EXIT_STACK = 3, OPEN_WAIT = 4, WALK_START = 7, USER_STACK = 8, SOCKET_READ = 9,
        EARLY_SAMPLE = 10, READYING = 12,
    }
    subject "ON_": u8 { FUTEX = 1, SERVER = 2, CLIENT = 3, LISTENER = 4, PAIR = 5, PIPE = 6, FILE = 7, EVENTS = 8 }
    transfer "": u8 { IS_WRITE = 1, IS_UNIX = 2, IS_POLLED = 4, IS_AFTER_LOSS = 8, HAS_ADDRESS = 16, IS_HIDDEN = 32, IS_PLAINTEXT = 64, IS_SKIPPED = 128 }
    doing "": u32 { WAITS_FOR_GIL = 1, COLLECTS_GARBAGE = 2 }
    runtime "": u64 { HOTSPOT = 2, V8 = 3 }
    family "AF_": u16 { INET = 2, INET6 = 10 }
    variable "": u8 { WORD = 1, HALF_WORD = 2, OTEL_CONTEXT = 3, GO_MAP = 4, GO_SLICE = 5 }
    activity "": u8 { NO_ACTIVITY = 1, ACTIVITY_ID = 2, ACTIVITY_TRACE = 3 }
    labels "": u8 { OTEL_ATTRIBUTES = 1, GO_LABELS = 2 }
    level "LEVEL_": u8 { USER = 2 }
    state "": u8 { SLEEP = 1, IO = 2, UNINTERRUPTIBLE = 3, PREEMPTED = 4, STOPPED = 5 }
    stop "": u8 {
        ROOT = 1, NO_UNWIND_INFO = 2, UNREADABLE = 3, REGISTER_LOST = 4, BAD_FRAME = 5, TOO_DEEP = 6, UNFINISHED = 7,
        STACK_GONE = 8, UNSUPPORTED = 9, KERNEL_THREAD = 10, DEFERRED = 12,
    }
}

#[cfg(test)]
mod tests {
    use dawdle_runtimes::python::layout;
    use dawdle_unwind::{MAX_FRAMES, REGION_BITS, RuleId, RuleSource, arch};

    use super::*;

    #[test]
    fn every_field_and_number_is_as_in_the_c() {
        let of_the_walker = [
            ("MAX_FRAMES", MAX_FRAMES as u64),
            ("REGION_BITS", REGION_BITS.into()),
            ("RULE_UNCOVERED", RuleId::UNCOVERED.0.into()),
            ("RULE_UNLISTED", RuleId::UNLISTED.0.into()),
            ("SOURCE_REGISTERS", RuleSource::Registers as u64),
            ("SOURCE_RUNTIME", RuleSource::Runtime as u64),
            ("SOURCE_CODE", RuleSource::Code as u64),
            ("MOST_GENERATED_FRAMES", dawdle_runtimes::MOST_GENERATED_FRAMES as u64),
            ("SOURCE_FRAME_POINTER", RuleSource::FramePointer as u64),
            ("OLD_TEXT_LENGTH", layout::OLD_TEXT_LENGTH.into()),
            ("OLD_TEXT_START", layout::OLD_TEXT_START.into()),
            ("HASHED_NAME_BYTES", layout::HASHED_NAME_BYTES.into()),
            ("FP", arch::FP.0.into()),
            ("SP", arch::SP.0.into()),
            ("LINK", arch::LINK.0.into()),
            ("RED_ZONE", arch::Machine::NATIVE.abi().red_zone),
            ("RETURN_ADDRESS_BYTES", arch::Machine::NATIVE.abi().return_address_bytes),
        ];
        let of_the_walker = of_the_walker.map(|(name, number)| format!("{name} == {number}"));
        crate::bpf::shared::assert_in_c("walk/scratch.h", [layout(), numbers(), of_the_walker.into()].concat());
    }
}
