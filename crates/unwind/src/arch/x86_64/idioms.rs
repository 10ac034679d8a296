//! Fixed instruction sequences that say what a piece of code without unwind information is.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, FlowControl};

use crate::{bytes::Section, cursor::CodeAddress};

const ENDBR64: &[u8] = b"\xf3\x0f\x1e\xfa";

/// The longest start-up stub that is taken for a process's outermost frame.
const ENTRY_STUB_BYTES: u64 = 128;

pub(super) fn code_at<const N: usize>(code: &[Section], address: u64) -> Option<[u8; N]> {
    code.iter().find_map(|segment| segment.bytes.array_at(address.checked_sub(segment.address)? as usize))
}

/// The instruction at `address`, which may be the last of its segment.
pub(super) fn decode(code: &[Section], address: u64) -> Option<iced_x86::Instruction> {
    let first = |bytes: &[u8]| Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).decode();
    let rest = || {
        (0..15)
            .map_while(|n| code_at(code, address.wrapping_add(n)))
            .flat_map(|byte: [u8; 1]| byte)
            .collect::<Vec<u8>>()
    };
    Some(code_at::<15>(code, address).map_or_else(|| first(&rest()), |bytes| first(&bytes)))
        .filter(|found| !found.is_invalid())
}

/// Whether the instruction that ends at `address` can be one that `fits`. Code cannot be decoded backwards with certainty.
fn may_follow(code: &[Section], address: u64, longest: u64, fits: impl Fn(&iced_x86::Instruction) -> bool) -> bool {
    (1..=longest)
        .filter_map(|len| decode(code, address.checked_sub(len)?))
        .any(|found| found.next_ip() == address && fits(&found))
}

pub(super) fn follows_call(code: &[Section], address: u64) -> bool {
    may_follow(code, address, 7, |found| found.is_call_near() || found.flow_control() == FlowControl::IndirectCall)
}

/// As its first operand, and not by pushing or popping.
pub(super) fn sets_stack_pointer(instruction: &iced_x86::Instruction) -> bool {
    use iced_x86::Mnemonic::{Cmp, Push, Test};
    instruction.op0_register() == iced_x86::Register::RSP && !matches!(instruction.mnemonic(), Cmp | Push | Test)
}

/// Functions start behind padding, or behind an instruction that does not go on.
pub(super) fn may_start_function(code: &[Section], address: u64) -> bool {
    use FlowControl::{IndirectBranch, Return, UnconditionalBranch};
    may_follow(code, address, 10, |found| {
        found.is_call_near()
            || matches!(found.flow_control(), Return | UnconditionalBranch | IndirectBranch)
            || matches!(found.mnemonic(), iced_x86::Mnemonic::Nop | iced_x86::Mnemonic::Int3 | iced_x86::Mnemonic::Hlt)
    })
}

/// `mov $SYS_rt_sigreturn,%rax; syscall`
pub(crate) fn is_signal_trampoline(code: &[Section], place: CodeAddress) -> bool {
    let is_at = |back: u64| {
        let start = place.pc.wrapping_sub(back);
        code_at(code, start) == Some(*b"\x48\xc7\xc0\x0f\0\0\0\x0f\x05") && matches!(back, 0 | 7 | 9)
            || code_at(code, start) == Some(*b"\xb8\x0f\0\0\0\x0f\x05") && matches!(back, 0 | 5 | 7)
    };
    is_at(0) || place.interrupted && [5, 7, 9].into_iter().any(is_at)
}

pub(crate) fn is_planted_return(code: &[Section], function_start: u64) -> bool {
    code_at::<1>(code, function_start).is_some() && !follows_call(code, function_start)
}

pub(crate) fn is_fiber_exit(code: &[Section], address: u64) -> bool {
    let start =
        address.wrapping_add(if code_at::<4>(code, address).is_some_and(|bytes| bytes == ENDBR64) { 4 } else { 0 });
    // xor %rdi,%rdi; call _exit; hlt
    let exits = matches!(code_at(code, start), Some([0x48, 0x31, 0xff, 0xe8, _, _, _, _, 0xf4]));
    // With a shadow stack, a real call leaves the address: call 1f; jmp *%rbp; 1: jmp *%rbx
    exits && !follows_call(code, address)
        || code_at(code, address.wrapping_sub(5)) == Some(*b"\xe8\x02\0\0\0\xff\xe5\xff\xe3")
}

/// musl's start-up stubs clear all of rbp, and glibc's its low half.
pub(crate) fn is_musl_entry(code: &[Section], entry: u64) -> bool {
    code_at(code, entry) == Some(*b"\x48\x31\xed\x48\x89\xe7")
}

pub(crate) fn entry_point(code: &[Section], entry: u64) -> Option<Range<u64>> {
    let bytes = code_at::<8>(code, entry)?;
    let first = bytes.strip_prefix(ENDBR64).unwrap_or(&bytes);
    // xor %ebp,%ebp; xor %rbp,%rbp; mov %rsp,%rdi
    let starts = [&b"\x31\xed"[..], b"\x48\x31\xed", b"\x48\x89\xe7"].iter().any(|idiom| first.starts_with(idiom));
    let mut end = entry;
    while starts && end.wrapping_sub(entry) < ENTRY_STUB_BYTES {
        let instruction = decode(code, end)?;
        end = instruction.next_ip();
        let leaves = matches!(instruction.flow_control(), FlowControl::IndirectBranch | FlowControl::Return)
            || instruction.mnemonic() == iced_x86::Mnemonic::Hlt;
        if leaves {
            break;
        }
        // musl's stub ends in a call that never returns, with other functions right behind it.
        if instruction.is_call_near() && !first.starts_with(b"\x48\x89\xe7\xe8") {
            break;
        }
    }
    starts.then_some(entry..end)
}

pub(crate) fn frameless_depth(code: u64) -> Option<u64> {
    Some(match code.to_le_bytes() {
        // push %rbp; ret; ret $n; endbr64
        [0x55 | 0xc3 | 0xc2, ..] | [0xf3, 0x0f, 0x1e, 0xfa, 0x55, ..] => 8,
        // mov %rsp,%rbp
        [0x48, 0x89, 0xe5, ..] | [0x48, 0x8b, 0xec, ..] => 16,
        _ => return None,
    })
}
