//! The expression by which linkers give the CFA in a PLT.

use gimli::Operation;

use super::abi::PC_COLUMN;
use crate::{arch::registers::SP, bytes::Bytes};

pub(crate) const PLT_ENTRY_BYTES: u64 = 16;

/// `rsp + offset + ((rip & 15) >= n ? 8 : 0)`, as the offset and n.
pub(crate) fn plt(expression: &[Operation<Bytes>]) -> Option<(i64, u64)> {
    use Operation::{And, Ge, Plus, RegisterOffset, Shl, UnsignedConstant};
    match *expression {
        [
            RegisterOffset { register: sp, offset, .. },
            RegisterOffset { register: gimli::Register(PC_COLUMN), offset: 0, .. },
            UnsignedConstant { value: 15 },
            And,
            UnsignedConstant { value: pushed_at @ ..PLT_ENTRY_BYTES },
            Ge,
            UnsignedConstant { value: 3 },
            Shl,
            Plus,
        ] if sp.0 == u16::from(SP.0) => Some((offset, pushed_at)),
        _ => None,
    }
}
