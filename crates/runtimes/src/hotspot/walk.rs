//! Stepping out of a frame in the code cache. `bpf/runtimes/hotspot.h` is its twin in the kernel: change both or neither.
//!
//! An interpreted frame hangs from the frame pointer. Compiled code uses that register for data, and its blob has the
//! size of its frame. A stub without a size either has a frame pointer or has only been jumped to. Whatever calls a Java
//! method is in the code cache too, which checks each step.

use dawdle_events::RuntimeFrame;
use dawdle_unwind::{
    CodeAddress, Cursor, RuleSource, Stop,
    arch::{FP, LINK, Machine, SP},
};

use super::{
    arch::{BYTECODE_POINTER, Built, CODE_BEFORE, FRAMES, METHOD_SLOT, SENDER_SP_SLOT},
    layout::HotSpotTables,
    methods::cookie_of,
};
use crate::{
    generated::{Stepped, Stepping, reference},
    memory::Reader,
};

const FREE_SEGMENT: u8 = 255;
const MOST_HOPS: usize = 24;
const LARGEST_FRAME: u64 = 1 << 16;
/// Compiled code now and then pushes registers, and then its return address is looked for so far.
const SEARCHED_SLOTS: u64 = 32;
/// A link register that points nearer than this is left over from a call that the stub itself has made.
const LARGEST_STUB: u64 = 1024;
/// By an adapter, to make room for arguments.
const MOST_MOVED_BYTES: u64 = 256;
const MACHINE: Machine = Machine::NATIVE;

struct Walker<'a> {
    vm: &'a HotSpotTables,
    at: Stepping<'a>,
    read: Reader<'a>,
    place: CodeAddress,
    sp: u64,
    reference: Option<RuntimeFrame>,
}

pub fn step(vm: &HotSpotTables, at: Stepping<'_>) -> Stepped {
    let mut walker = Walker { vm, at, read: Reader(at.live), place: at.cursor.place, sp: 0, reference: None };
    let caller = walker.step();
    Stepped { caller, reference: walker.reference }
}

impl HotSpotTables {
    fn find_block(&self, address: u64, read: Reader<'_>) -> Option<u64> {
        let heap = self.heaps.iter().rfind(|heap| heap.start <= address)?;
        let mut segment = (address - heap.start) >> self.segment_bits;
        for _ in 0..MOST_HOPS {
            match read.u8(heap.segments, segment)? {
                FREE_SEGMENT => break,
                0 => return Some(heap.start + (segment << self.segment_bits)),
                back => segment = segment.checked_sub(back.into())?,
            }
        }
        None
    }

    /// The address of a part of a blob.
    pub(super) fn part(&self, block: u64, field: u16, read: Reader<'_>) -> Option<u64> {
        match self.has_offsets {
            true => Some(block + u64::from(self.block_bytes) + u64::from(read.u32(block, field)?)),
            false => read.word(block, field),
        }
    }

    /// 0 for a stub.
    pub(super) fn compile_id(&self, block: u64, read: Reader<'_>) -> Option<u32> {
        if read.u16(block, self.blob_header_size)? == self.nmethod_bytes {
            read.u32(block, self.compile_id)
        } else {
            Some(0)
        }
    }
}

impl Walker<'_> {
    fn step(&mut self) -> Result<Cursor, Stop> {
        self.sp = self.at.register(SP)?;
        if self.vm.is_interpreter(self.place.address()) {
            return self.leave_interpreted();
        }
        if self.place.pc == self.vm.call_stub_return {
            return self.leave_stub();
        }
        let (frame_words, to_complete) = self.look_at_blob().ok_or(Stop::BadFrame)?;
        if frame_words > 0 { self.leave_compiled(8 * frame_words as u64, to_complete) } else { self.leave_stub() }
    }

    /// Gives the size of its frame, and how far it is to the place at which that is complete.
    fn look_at_blob(&mut self) -> Option<(i32, i32)> {
        let (vm, read, pc, mut address) = (self.vm, self.read, self.place.pc, self.place.address());
        let block = vm.find_block(address, read)?;
        if read.u8(block, vm.block_used)? == 0 || address - block >= u64::from(read.u32(block, vm.blob_size)?) + 16 {
            return None;
        }
        let compile_id = vm.compile_id(block, read)?;
        // A deoptimised method's return address has been replaced, and is kept in its frame.
        if compile_id != 0
            && [vm.deopt_handler, vm.other_deopt_handler].iter().any(|&it| vm.part(block, it, read) == Some(pc))
        {
            let offset = read.u32(block, vm.original_pc)? as i32;
            address = self.at.load(self.sp, offset.into()).map_or(address, |original| original.wrapping_sub(1));
        }
        self.reference = Some(reference(block, compile_id, address.wrapping_sub(block) as u32));
        let (code, complete) = (vm.part(block, vm.blob_code, read)?, read.u16(block, vm.blob_frame_complete)? as i16);
        let to_complete =
            if complete < 0 { 0 } else { code.wrapping_add_signed(complete.into()).wrapping_sub(pc) as i32 };
        Some((read.u32(block, vm.blob_frame_size)? as i32, to_complete))
    }

    fn java_return_address(&self, base: u64, offset: i64) -> Option<u64> {
        self.at.load(base, offset).ok().filter(|&pc| self.vm.is_generated(pc))
    }

    /// On x86-64, rax has it while arguments and locals are moved.
    fn linked_return_address(&self) -> Option<u64> {
        self.at.register(LINK).ok().filter(|&pc| self.vm.is_generated(pc))
    }

    /// The interpreter and the adapters have the caller's stack pointer in a register while they move arguments.
    fn passed_sp(&self) -> Option<u64> {
        let is_near = |sp: &u64| sp.wrapping_sub(self.sp).wrapping_add(1024) < LARGEST_FRAME;
        self.at
            .register(FRAMES.sender_sp[usize::from(self.vm.thread_mounted != 0)])
            .ok()
            .filter(|_| self.place.interrupted)
            .filter(is_near)
    }

    /// With a link register, that stack pointer is all that tells of a frame which is yet to be built. It may be stale,
    /// and where the caller is interpreted too, the frame pointer leads on as well.
    fn sp_of_entering(&self) -> Option<u64> {
        self.passed_sp().filter(|&sender_sp| {
            !MACHINE.has_link_register()
                || self.linked_return_address().is_some_and(|pc| !self.vm.is_interpreter(pc))
                    && !self.at.register(FP).is_ok_and(|fp| (self.sp..sender_sp).contains(&fp))
        })
    }

    /// A stub without a frame has its caller in the link register.
    fn leave_by_link(&self, code: u64) -> Option<Cursor> {
        if let Some(depth) = MACHINE.frameless_depth(code) {
            return Some(self.at.return_to(self.at.register(LINK).ok()?, self.sp.wrapping_add(depth), None));
        }
        let link = self.linked_return_address().filter(|link| link.abs_diff(self.place.pc) > LARGEST_STUB)?;
        let sp = self.passed_sp().filter(|sp| sp.wrapping_sub(self.sp) <= MOST_MOVED_BYTES).unwrap_or(self.sp);
        (!self.at.has_saved_link()).then(|| self.at.return_to(link, sp, None))
    }

    fn frame_pointer(&self, otherwise: Stop) -> Result<u64, Stop> {
        let is_plausible = |fp: &u64| fp.is_multiple_of(8) && fp.wrapping_sub(self.sp) <= LARGEST_FRAME;
        Some(self.at.register(FP)?).filter(is_plausible).ok_or(otherwise)
    }

    fn enter_interpreter(&self, sender_sp: u64) -> Option<Cursor> {
        if MACHINE.has_link_register() {
            return Some(self.at.return_to(self.linked_return_address()?, sender_sp, None));
        }
        let saved = self.at.register(FP).ok().filter(|fp| fp.wrapping_sub(self.sp) <= 16).unwrap_or(self.sp);
        let (pc, fp_at) = (self.java_return_address(self.sp, 0).map(|pc| (pc, None)))
            .or_else(|| Some((self.java_return_address(saved, 8)?, Some(saved))))
            .or_else(|| Some((self.linked_return_address()?, None)))?;
        Some(self.at.return_to(pc, sender_sp, fp_at))
    }

    fn leave_interpreted(&mut self) -> Result<Cursor, Stop> {
        if let Some(sender_sp) = self.sp_of_entering() {
            return self.enter_interpreter(sender_sp).ok_or(Stop::BadFrame);
        }
        let fp = self.frame_pointer(Stop::BadFrame)?;
        let method = self.at.load(fp, METHOD_SLOT)?;
        if fp.wrapping_sub(self.sp) >= FRAMES.interpreter_frame_bytes
            && let Some(cookie) = cookie_of(self.vm, method, self.read)
        {
            let in_register = self.at.register(BYTECODE_POINTER).ok().filter(|_| self.place.interrupted);
            let bytecode = in_register.or(self.at.load(fp, FRAMES.bytecode_slot).ok()).unwrap_or(0);
            self.reference = Some(reference(method, cookie, bytecode.wrapping_sub(method) as u32));
        }
        let sender_sp = self.at.load(fp, SENDER_SP_SLOT)?;
        // On AArch64 a callee's frame lies in the part of an interpreted caller's that is not in use.
        let is_inside = MACHINE.has_link_register() && fp.wrapping_sub(sender_sp) < LARGEST_FRAME;
        let sender_sp = if is_inside { fp.wrapping_add(16) } else { sender_sp };
        let pc = self.java_return_address(fp, 8).filter(|_| (1..=LARGEST_FRAME).contains(&sender_sp.wrapping_sub(fp)));
        Ok(self.at.return_to(pc.ok_or(Stop::BadFrame)?, sender_sp, Some(fp)))
    }

    fn leave_stub(&self) -> Result<Cursor, Stop> {
        let (sp, code) = (self.sp, || self.at.live.word(self.place.pc).unwrap_or(0));
        if self.place.interrupted && MACHINE.has_link_register() {
            if let Some(caller) = self.leave_by_link(code()) {
                return Ok(caller);
            }
        } else if self.place.interrupted {
            if let Some(pc) = self.java_return_address(sp, 0) {
                return Ok(self.at.return_to(pc, self.passed_sp().unwrap_or(sp.wrapping_add(8)), None));
            }
            if let (Some(16), Ok(pc)) = (MACHINE.frameless_depth(code()), self.at.load(sp, 8)) {
                return Ok(self.at.return_to(pc, sp.wrapping_add(16), Some(sp)));
            }
            if let Some((sender_sp, pc)) = self.passed_sp().zip(self.linked_return_address()) {
                return Ok(self.at.return_to(pc, sender_sp, None));
            }
        } else if self.place.pc != self.vm.call_stub_return && (FRAMES.is_return_barrier)(code()) {
            return Err(Stop::NoUnwindInfo);
        }
        let fp = self.frame_pointer(Stop::NoUnwindInfo)?;
        Ok(self.at.return_to(self.at.load(fp, 8)?, fp.wrapping_add(16), Some(fp)))
    }

    fn leave_compiled(&self, frame_bytes: u64, to_complete: i32) -> Result<Cursor, Stop> {
        let code = self.place.interrupted.then(|| self.read.array(self.place.pc - CODE_BEFORE as u64)).flatten();
        let built = code.map_or(Built::Whole, |code| (FRAMES.built_at)(&code, to_complete));
        let expected = self.sp.wrapping_add(match built {
            Built::Nothing => MACHINE.abi().return_address_bytes,
            Built::OnlyRecord => 16,
            Built::AllButRecord | Built::Whole => frame_bytes,
        });
        if MACHINE.has_link_register() && matches!(built, Built::Nothing | Built::AllButRecord) {
            return Ok(self.at.return_to(self.linked_return_address().ok_or(Stop::BadFrame)?, expected, None));
        }
        self.at.load(expected, -8)?;
        let mut tops = (0..=SEARCHED_SLOTS).map(|slots| expected.wrapping_add(8 * slots));
        let (top, pc) = tops.find_map(|top| Some((top, self.java_return_address(top, -8)?))).ok_or(Stop::BadFrame)?;
        let fp_at = matches!(built, Built::Whole | Built::OnlyRecord).then(|| top.wrapping_sub(16));
        let caller = self.at.return_to(pc, top, fp_at);
        Ok(if top == expected { caller } else { Cursor { found_by: RuleSource::Code, ..caller } })
    }
}
