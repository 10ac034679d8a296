//! Jumps and loads, found without decoding what lies between them.

pub(crate) fn far_jump_targets(code: &[u8], address: u64) -> Vec<u64> {
    let targets = code.windows(6).zip(address.wrapping_add(6)..).filter_map(|(bytes, end)| match *bytes {
        [_, 0xe9, a, b, c, d] | [0x0f, 0x80..=0x8f, a, b, c, d] => {
            Some(end.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into()))
        }
        _ => None,
    });
    targets.collect()
}

pub(crate) fn addresses_loaded(code: &[u8], address: u64) -> Vec<u64> {
    let loads = code.windows(6).zip(address.wrapping_add(6)..).filter_map(|(bytes, end)| match *bytes {
        [0x8b, mode, a, b, c, d] if mode & 0xc7 == 5 => {
            Some(end.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into()))
        }
        _ => None,
    });
    loads.collect()
}

/// It follows `cmp rsp, [r14 + 16]`.
pub(crate) fn go_stack_check_jump(code: &[u8]) -> Option<u64> {
    matches!(code, [0x49, 0x3b, 0x66, 0x10, 0x76, ..] | [0x49, 0x3b, 0x66, 0x10, 0x0f, 0x86, ..]).then_some(4)
}
