//! Where one HotSpot process has what.

use super::structs::Structs;
use crate::{memory::Reader, runtime::Unsupported};

const OLDEST_VERSION: u32 = 11;
/// From this version on, no byte of a compressed number is zero.
const AVOIDS_ZERO_FROM: u32 = 20;
/// The interpreter is complete once the room that it did not need has been given back.
const SPARE_INTERPRETER_BYTES: u32 = 1024;
/// What the kernel reads of a blob, and of a `ConstMethod`.
const LONGEST_HEADER: u16 = 512;
const CONST_METHOD_BYTES: u16 = 64;

#[derive(Clone, Copy, Debug)]
pub struct CodeHeap {
    pub start: u64,
    /// A byte for each segment: how many to go back towards the start of its block.
    pub segments: u64,
}

/// What a walk needs. The offsets of a blob's fields count from its block.
#[derive(Clone, Copy, Debug)]
pub struct HotSpotTables {
    pub start: u64,
    pub bytes: u64,
    pub interpreter: u64,
    pub interpreter_bytes: u64,
    pub call_stub_return: u64,
    /// Sorted. Unused ones start at the highest address.
    pub heaps: [CodeHeap; 3],
    pub segment_bits: u16,
    pub block_used: u16,
    pub block_bytes: u16,
    pub header_bytes: u16,
    pub nmethod_bytes: u16,
    /// A blob has its parts as offsets from itself, and not as addresses.
    pub has_offsets: bool,
    pub blob_size: u16,
    pub blob_header_size: u16,
    pub blob_frame_size: u16,
    pub blob_frame_complete: u16,
    pub blob_code: u16,
    pub compile_id: u16,
    pub deopt_handler: u16,
    pub other_deopt_handler: u16,
    pub original_pc: u16,
    pub method_const: u16,
    pub const_pool: u16,
    pub const_name: u16,
    pub pool_class: u16,
    pub class_name: u16,
    pub symbol_hash: u16,
    /// In a `JavaThread`, the handles of its own `Thread` and of the one that it runs. 0 without virtual threads.
    pub thread_own: u16,
    pub thread_mounted: u16,
}

/// Where an `nmethod` has its table of places, their scopes, and the methods that those refer to.
#[derive(Clone, Copy)]
pub enum Debugging {
    Inside { places: u16, places_end: u16, scopes: u16, methods: u16 },
    Apart { immutable: u16, places: u16, scopes: u16, mutable: u16, methods: u16 },
}

/// That, and what naming needs.
#[derive(Clone, Copy)]
pub struct Layout {
    pub tables: HotSpotTables,
    pub avoids_zero: bool,
    pub blob_name: u16,
    pub nmethod_method: u16,
    pub debugging: Debugging,
    pub place_bytes: u16,
    pub place_pc: u16,
    pub place_scope: u16,
    pub const_bytes: u16,
    pub const_flags: u16,
    pub const_code_size: u16,
    pub pool_bytes: u16,
    pub pool_source_file: Option<u16>,
    pub class_source_file: u16,
    pub symbol_length: u16,
    pub symbol_text: u16,
    /// The variable that points to its performance counters.
    pub counters: u64,
}

impl HotSpotTables {
    pub(super) fn is_generated(&self, address: u64) -> bool {
        address.wrapping_sub(self.start) < self.bytes
    }

    pub(super) fn is_interpreter(&self, address: u64) -> bool {
        address.wrapping_sub(self.interpreter) < self.interpreter_bytes
    }
}

impl Layout {
    /// `None` while the virtual machine is starting.
    pub fn of(structs: &Structs, read: Reader<'_>) -> Result<Option<Layout>, Unsupported> {
        let version = structs.get("Abstract_VM_Version._vm_major_version").and_then(|at| read.u32(at, 0u8));
        let queue = structs.get("AbstractInterpreter._code").and_then(|at| read.pointer(at, 0u8));
        let Some((version, queue)) = version.zip(queue) else { return Ok(None) };
        let [limit, used] = ["StubQueue._buffer_limit", "StubQueue._queue_end"]
            .map(|name| structs.get(name).and_then(|offset| read.u32(queue, offset)).unwrap_or(0));
        if version >= OLDEST_VERSION && (used == 0 || limit.wrapping_sub(used) >= SPARE_INTERPRETER_BYTES) {
            return Ok(None);
        }
        let layout = Layout::read(structs, read, version, (queue, used)).filter(|_| version >= OLDEST_VERSION);
        layout.map(Some).ok_or_else(|| {
            Unsupported(String::from(
                "Java frames are missing: this dawdle knows JDK 11, 17, 21 and 25, and the process has another. A perf \
                 map would name its compiled code, if it runs with -XX:+PreserveFramePointer",
            ))
        })
    }

    fn read(structs: &Structs, read: Reader<'_>, version: u32, (queue, used): (u64, u32)) -> Option<Layout> {
        let offset = |names: &str| u16::try_from(structs.get(names)?).ok().filter(|&offset| offset < 1 << 14);
        let pointer = |name: &str| read.pointer(structs.get(name)?, 0u8);
        let (block_bytes, nmethod_bytes) = (offset("HeapBlock")?, offset("nmethod")?);
        let in_blob = |names: &str| Some(block_bytes + offset(names)?);
        let in_header = |names: &str| in_blob(names).filter(|&offset| offset + 8 <= LONGEST_HEADER);
        let in_const = |names: &str| offset(names).filter(|&offset| offset < CONST_METHOD_BYTES);

        let (list, low) = (pointer("CodeCache._heaps")?, offset("VirtualSpace._low_boundary")?);
        let (mut heaps, mut segment_bits) = ([CodeHeap { start: u64::MAX, segments: 0 }; 3], 0);
        for index in 0..read.u32(list, offset("GrowableArrayBase._len|GenericGrowableArray._len")?)? {
            let heap = read.pointer(read.pointer(list, offset("GrowableArray<int>._data")?)?, 8 * u64::from(index))?;
            let [start, segments] =
                ["CodeHeap._memory", "CodeHeap._segmap"].map(|it| read.pointer(heap, offset(it)? + low));
            *heaps.get_mut(index as usize)? = CodeHeap { start: start?, segments: segments? };
            segment_bits = read.u8(heap, offset("CodeHeap._log2_segment_size")?).filter(|&bits| bits < 16)?;
        }
        heaps.sort_by_key(|heap| heap.start);

        let start = pointer("CodeCache._low_bound")?;
        let deopt_handler = in_header("CompiledMethod._deopt_handler_begin|nmethod._deopt_handler_offset")?;
        let (compile_id, original_pc) = (in_header("nmethod._compile_id")?, in_header("nmethod._orig_pc_offset")?);
        let thread_mounted = offset("JavaThread._vthread");
        let tables = HotSpotTables {
            start,
            bytes: pointer("CodeCache._high_bound")?.checked_sub(start)?,
            interpreter: read.pointer(queue, offset("StubQueue._stub_buffer")?)?,
            interpreter_bytes: used.into(),
            call_stub_return: pointer("StubRoutines._call_stub_return_address")?,
            heaps,
            segment_bits: segment_bits.into(),
            block_used: offset("HeapBlock::Header._used")?,
            block_bytes,
            header_bytes: compile_id.max(original_pc).max(deopt_handler) + 8,
            nmethod_bytes,
            has_offsets: offset("CodeBlob._code_begin").is_none(),
            blob_size: in_header("CodeBlob._size")?,
            blob_header_size: in_header("CodeBlob._header_size")?,
            blob_frame_size: in_header("CodeBlob._frame_size")?,
            blob_frame_complete: in_header("CodeBlob._frame_complete_offset")?,
            blob_code: in_header("CodeBlob._code_begin|CodeBlob._code_offset")?,
            compile_id,
            deopt_handler,
            other_deopt_handler: in_header("CompiledMethod._deopt_mh_handler_begin|nmethod._deopt_mh_handler_offset")
                .unwrap_or(deopt_handler),
            original_pc,
            method_const: offset("Method._constMethod")?,
            const_pool: in_const("ConstMethod._constants")?,
            const_name: in_const("ConstMethod._name_index")?,
            pool_class: offset("ConstantPool._pool_holder")?,
            class_name: offset("Klass._name")?,
            // The lower half of the word counts references.
            symbol_hash: offset("Symbol._identity_hash").or_else(|| Some(offset("Symbol._hash_and_refcount")? + 2))?,
            thread_own: thread_mounted.and(offset("JavaThread._threadObj")).unwrap_or(0),
            thread_mounted: thread_mounted.unwrap_or(0),
        };
        let places = in_blob("nmethod._scopes_pcs_offset")?;
        let debugging = match in_blob("nmethod._immutable_data") {
            None => Debugging::Inside {
                places,
                places_end: in_blob("nmethod._dependencies_offset")?,
                scopes: in_blob("CompiledMethod._scopes_data_begin")?,
                methods: in_blob("nmethod._metadata_offset")?,
            },
            Some(immutable) => Debugging::Apart {
                immutable,
                places,
                scopes: in_blob("nmethod._scopes_data_offset")?,
                mutable: in_blob("CodeBlob._mutable_data")?,
                methods: in_blob("CodeBlob._relocation_size")?,
            },
        };
        Some(Layout {
            tables,
            avoids_zero: version >= AVOIDS_ZERO_FROM,
            blob_name: in_blob("CodeBlob._name")?,
            nmethod_method: in_blob("CompiledMethod._method|nmethod._method")?,
            debugging,
            place_bytes: offset("PcDesc").filter(|&bytes| bytes > 0)?,
            place_pc: offset("PcDesc._pc_offset")?,
            place_scope: offset("PcDesc._scope_decode_offset")?,
            const_bytes: offset("ConstMethod")?,
            const_flags: offset("ConstMethod._flags._flags|ConstMethod._flags")?,
            const_code_size: offset("ConstMethod._code_size")?,
            pool_bytes: offset("ConstantPool")?,
            pool_source_file: offset("ConstantPool._source_file_name_index"),
            class_source_file: offset("InstanceKlass._source_file_name_index").unwrap_or(0),
            symbol_length: offset("Symbol._length")?,
            symbol_text: offset("Symbol._body")?,
            counters: structs.get("PerfMemory._start")?,
        })
    }
}
