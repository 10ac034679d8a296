use dawdle_events::{CodeCopy, StackCopy};
use dawdle_unwind::{
    CodeAddress, Cursor, Frame, Memory, RuleSource,
    arch::{REGISTER_COUNT, RegisterSet, Registers},
};

use super::{Python, code::Codes, layout::PythonTables, versions::LAYOUTS};
use crate::Attached;

const BASE: u64 = 0x10000;

/// Mostly pointers into itself, with some numbers at the extremes.
struct Noise(Vec<u64>);

impl Memory for Noise {
    fn word(&self, address: u64) -> Option<u64> {
        self.0.get(usize::try_from(address.checked_sub(BASE)? / 8).ok()?).copied()
    }
}

#[test]
fn any_memory_is_read_to_an_end() {
    let mut stacks = 0;
    for seed in 0..200 {
        let (mut random, layout) = (fastrand::Rng::with_seed(seed), &LAYOUTS[seed as usize % LAYOUTS.len()]);
        let word = |_| match random.u8(..20) {
            0 => 0,
            1 => u64::MAX - random.u64(..64),
            2 => random.u64(..0x2000),
            _ => BASE + 8 * random.u64(..1024),
        };
        let memory = Noise((0..2048).map(word).collect());
        let tables = PythonTables { layout, runtime: BASE, code: (0, 0), has_greenlets: true };
        let mut python = Python { tables, evaluator: vec![0..1, 2..3], codes: Codes::default(), task_set: Some(BASE) };
        let registers = Registers::new([1; REGISTER_COUNT], RegisterSet::MAX);
        let cursor =
            Cursor { place: CodeAddress { pc: 0, interrupted: true }, registers, found_by: RuleSource::Registers };
        python.tasks(&memory, &mut |_| true);
        let Some(stack) = python.read_stack(&cursor, &memory) else { continue };
        let mut copy = StackCopy::default();
        copy.add(BASE, Vec::from_iter(memory.0.iter().flat_map(|word| word.to_le_bytes())));
        let mut copy = CodeCopy { pid: 1, image: 1, code: 0, cookie: 0, memory: copy };
        for frame in stack.frames.iter().take(20) {
            (copy.code, copy.cookie) = (frame.code, frame.cookie);
            python.learn(&copy);
        }
        let merged = python.merge(&[Frame { address: 0, found_by: RuleSource::Registers }], true, &stack, &memory);
        assert!(merged.frames.len() <= stack.frames.len() + 2);
        stacks += 1;
    }
    assert!(stacks > 50, "{stacks}");
}
