//! Runtimes' tables on their way to the kernel, and their frames and code on the way back.

use dawdle_events::{CodeCopy, RuntimeFrame, RuntimeStack, RuntimeWork, StackCopy};
use dawdle_runtimes::{
    Tables,
    go::GoTables,
    hotspot::HotSpotTables,
    python::layout::PythonTables,
    v8::{self, V8Tables},
};
use dawdle_unwind::Stop;
use zerocopy::FromBytes;

use super::abi::{self, doing, runtime, size::DEPTH_SHIFT, stop};

pub fn encode(tables: &Tables, process: &mut abi::Process) {
    match *tables {
        Tables::Python(python) => process.python = encode_python(&python),
        Tables::HotSpot(vm) => {
            process.jit = abi::Jit {
                runtime: runtime::HOTSPOT,
                start: vm.start,
                copy: vm.start,
                bytes: vm.bytes,
                hotspot: encode_hotspot(&vm),
                ..process.jit
            };
        }
        Tables::V8(V8Tables { start, copy, bytes, layout }) => {
            let v8::Layout { function_shared, shared_type, shared_script, shared_number, .. } = layout;
            let v8 = abi::V8 { function_shared, shared_type, shared_script, shared_number };
            process.jit =
                abi::Jit { runtime: runtime::V8, start, copy: copy.unwrap_or(start), bytes, v8, ..process.jit };
        }
        Tables::Go(GoTables { g, current_g_in_m, number, parent }) => {
            process.go = abi::Go { g, current_g_in_m, number, parent, unused: [0; 3] };
        }
    }
}

fn encode_hotspot(vm: &HotSpotTables) -> abi::HotSpot {
    macro_rules! with_fields {
        ($($same:ident)*, $($other:tt)*) => { abi::HotSpot { $($same: vm.$same,)* $($other)* } };
    }
    with_fields!(
        interpreter interpreter_bytes call_stub_return segment_bits block_used block_bytes header_bytes nmethod_bytes
        blob_size blob_header_size blob_frame_size blob_frame_complete blob_code
        compile_id deopt_handler other_deopt_handler original_pc
        method_const const_pool const_name pool_class class_name symbol_hash thread_own thread_mounted,
        heaps: vm.heaps.map(|heap| abi::CodeHeap { start: heap.start, segments: heap.segments }),
        has_offsets: vm.has_offsets.into(),
        unused: 0,
    )
}

fn encode_python(&PythonTables { layout, runtime, code, has_greenlets }: &PythonTables) -> abi::Python {
    macro_rules! with_offsets {
        ($($same:ident)*, $($other:tt)*) => { abi::Python { $($same: layout.$same,)* $($other)* } };
    }
    with_offsets!(
        interpreter_next interpreter_threads interpreter_gil interpreter_collecting gil_holder gil_locked gil_bytes
        thread_next thread_interpreter thread_id thread_pthread thread_context thread_frame
        frame_code frame_position frame_previous frame_entry least_entry frame_copy
        code_name code_file code_lines code_first_line code_bytecode code_version code_copies object_size bytes_data,
        interpreters: runtime.wrapping_add(layout.interpreters.into()),
        gil: if layout.runtime_gil == 0 { 0 } else { runtime.wrapping_add(layout.runtime_gil.into()) },
        code_start: code.0,
        code_bytes: code.1.wrapping_sub(code.0),
        thread_greenlet: if has_greenlets { layout.thread_chunk } else { 0 },
        has_cframe: layout.cframe_frame.is_some().into(),
        cframe_frame: layout.cframe_frame.unwrap_or(0),
        has_shims: layout.has_shims().into(),
    )
}

pub fn stack(bytes: &[u8]) -> Option<RuntimeStack> {
    let (header, frames) = abi::RuntimeStack::read_from_prefix(bytes).ok()?;
    let frames = frames
        .chunks(size_of::<abi::RuntimeFrame>())
        .filter_map(|bytes| abi::RuntimeFrame::read_from_bytes(bytes).ok());
    let frame = |abi::RuntimeFrame { code, cookie, position }| RuntimeFrame {
        code: code % (1 << DEPTH_SHIFT) / 2 * 2,
        depth: (code >> DEPTH_SHIFT) as u16,
        cookie,
        position,
        is_entry: code & 1 == 1,
    };
    Some(RuntimeStack {
        frames: frames.map(frame).collect(),
        stop: match header.stop as u8 {
            stop::ROOT => Stop::Root,
            stop::UNREADABLE => Stop::Unreadable,
            _ => Stop::TooDeep,
        },
        thread: header.thread,
        task: header.task,
        doing: match header.doing {
            doing::WAITS_FOR_GIL => Some(RuntimeWork::WaitsForGil(header.lock_holder)),
            doing::COLLECTS_GARBAGE => Some(RuntimeWork::CollectsGarbage),
            _ => None,
        },
    })
}

pub fn code_copy(bytes: &[u8]) -> Option<CodeCopy> {
    let (abi::CodeCopy { pid, cookie, image, objects, code, name, file }, lines) =
        abi::CodeCopy::read_from_prefix(bytes).ok()?;
    let mut memory = StackCopy::default();
    for (object, copy) in objects.iter().zip([&code[..], &name, &file, lines]) {
        memory.add(object.address, copy.get(..object.bytes as usize)?);
    }
    Some(CodeCopy { pid, image, code: objects[0].address, cookie, memory })
}
