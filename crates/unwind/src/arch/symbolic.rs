//! What following instructions without running them finds, on any machine.

use rustc_hash::FxHashMap;

use super::registers::Register;
use crate::rule::Step;

pub(super) const MAX_INSTRUCTIONS: usize = 3000;
/// Unrolled assembly, such as a BLAS kernel, goes on for much longer before it returns.
pub(super) const MAX_INSTRUCTIONS_TO_RETURN: usize = 1 << 16;
pub(super) const MAX_PATHS: usize = 2048;
const MAX_STORES: usize = 256;

/// Instructions whose rule is known, or from which no way leads to one.
pub(crate) type Waypoints = FxHashMap<u64, Option<Step>>;

/// An instruction that runs while the stack pointer is not where Go's table has it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Switched {
    /// A call has been reached since the switch.
    pub has_called: bool,
    /// Of the lower of the last two words that were stored on the new stack before that call.
    pub stored_at: Option<u16>,
}

/// A register's value in terms of the registers at the place being asked about.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Value {
    Sum(Register, i64),
    Loaded(Register, i64),
    Constant(i64),
    Unknown,
}

impl Value {
    pub fn plus(self, amount: i64) -> Value {
        match self {
            Value::Sum(base, offset) => Value::Sum(base, offset.wrapping_add(amount)),
            _ => Value::Unknown,
        }
    }
}

/// What one way through the code has written to the stack: addresses and values.
#[derive(Clone, Default)]
pub(super) struct Stores(Vec<(Value, Value)>);

impl Stores {
    pub fn store(&mut self, address: Value, value: Value) {
        if let Some(earlier) = self.0.iter_mut().find(|store| store.0 == address) {
            earlier.1 = value;
        } else if matches!(address, Value::Sum(..)) && self.0.len() < MAX_STORES {
            self.0.push((address, value));
        }
    }

    pub fn load(&self, address: Value) -> Value {
        let Value::Sum(base, offset) = address else { return Value::Unknown };
        self.0.iter().find(|store| store.0 == address).map_or(Value::Loaded(base, offset), |store| store.1)
    }

    pub fn address_of(&self, value: Value) -> Option<Value> {
        self.0.iter().find(|store| store.1 == value).map(|store| store.0)
    }
}
