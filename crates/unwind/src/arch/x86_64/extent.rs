//! Following control flow: how far a function goes that has neither a size nor an unwind entry, and what runs next.

use std::{collections::BTreeMap, ops::Range};

use iced_x86::{FlowControl, Mnemonic, OpKind, Register};

use super::idioms::decode;
use crate::bytes::Section;

const MAX_INSTRUCTIONS: usize = 1 << 18;

pub(crate) fn reachable_code(code: &[Section], span: Range<u64>) -> Vec<Range<u64>> {
    let (mut pending, mut reached) = (vec![span.start], BTreeMap::new());
    while let Some(address) = pending.pop() {
        let is_new = span.contains(&address) && !reached.contains_key(&address) && reached.len() < MAX_INSTRUCTIONS;
        let Some(instruction) = is_new.then(|| decode(code, address)).flatten() else { continue };
        reached.insert(address, instruction.next_ip());
        if instruction.op0_kind() == OpKind::NearBranch64 {
            pending.push(instruction.near_branch_target());
        } else if instruction.mnemonic() == Mnemonic::Lea && instruction.is_ip_rel_memory_operand() {
            // A label to come back to, as after a switch of stacks.
            pending.push(instruction.ip_rel_memory_address());
        }
        let is_computed = instruction.op0_kind() == OpKind::Register || instruction.memory_index() != Register::None;
        match instruction.flow_control() {
            FlowControl::IndirectBranch if is_computed => return vec![span],
            FlowControl::IndirectBranch | FlowControl::UnconditionalBranch | FlowControl::Return => {}
            _ if matches!(instruction.mnemonic(), Mnemonic::Ud2 | Mnemonic::Int3 | Mnemonic::Hlt) => {}
            _ => pending.push(instruction.next_ip()),
        }
    }
    let mut ranges = Vec::<Range<u64>>::new();
    for (start, end) in reached {
        match ranges.last_mut().filter(|last| start <= last.end) {
            Some(last) => last.end = last.end.max(end),
            None => ranges.push(start..end),
        }
    }
    ranges
}

pub(crate) fn likely_path(code: &[u8], address: u64, start: u64, most: usize) -> Vec<u64> {
    let mut taken = Vec::new();
    let path = std::iter::successors(Some(start), move |&at| {
        let bytes = code.get(usize::try_from(at.checked_sub(address)?).ok()?..)?;
        let instruction = iced_x86::Decoder::with_ip(64, bytes, at, iced_x86::DecoderOptions::NONE).decode();
        match instruction.flow_control() {
            FlowControl::UnconditionalBranch => Some(instruction.near_branch_target()),
            FlowControl::ConditionalBranch if instruction.near_branch_target() <= at && !taken.contains(&at) => {
                taken.push(at);
                Some(instruction.near_branch_target())
            }
            FlowControl::IndirectBranch | FlowControl::Return | FlowControl::Exception => None,
            _ => Some(instruction.next_ip()),
        }
    });
    path.take(most).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reached(bytes: &[u8]) -> Vec<(u64, u64)> {
        let code = [Section { address: 0x100, bytes: bytes.to_vec().into() }];
        let ranges = reachable_code(&code, 0x100..0x100 + bytes.len() as u64);
        ranges.iter().map(|range| (range.start - 0x100, range.end - 0x100)).collect()
    }

    #[test]
    fn a_function_ends_where_no_path_goes_on() {
        // endbr64; jmp backwards; nop; ret
        assert_eq!(reached(b"\xf3\x0f\x1e\xfa\xeb\x80\x90\xc3"), [(0, 6)]);
        // je 1f; ret; nop; 1: call 2f; jmp *(%rbx); nop; 2: ret; nop
        assert_eq!(reached(b"\x74\x02\xc3\x90\xe8\x03\0\0\0\xff\x23\x90\xc3\x90"), [(0, 3), (4, 11), (12, 13)]);
    }

    #[test]
    fn the_likely_path_goes_round_a_loop_once() {
        // 0: nop; je 6; nop; jne 0; 6: ret
        assert_eq!(likely_path(b"\x90\x74\x03\x90\x75\xfa\xc3", 0, 3, 99), [3, 4, 0, 1, 3, 4, 6]);
    }

    #[test]
    fn a_jump_table_may_lead_anywhere() {
        // jmp *%rax; ret; ret
        assert_eq!(reached(b"\xff\xe0\xc3\xc3"), [(0, 4)]);
    }
}
