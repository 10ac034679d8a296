//! An SFrame section, listed, lowered over the other sources of rules, and walked.
//!
//! The parts of an input are `.sframe`, a stack that begins with a program counter, `.eh_frame` and the code.

use dawdle_unwind::{
    Code, CodeAddress, Cursor, Found, MAX_FRAMES, Memory, Method, REGION_BITS, RuleSource, Rules, Section, Sections,
    UnwindTable, arch::Registers, sframe, walk,
};

use super::{SEPARATOR, demo, parts};

const STACK: u64 = 0x7000_0000;

thread_local! {
    static REAL: Sections = demo().unwind_sections(None);
}

struct Stack<'a>(&'a [u8]);

impl Memory for Stack<'_> {
    fn word(&self, address: u64) -> Option<u64> {
        self.0.get(address.checked_sub(STACK)? as usize..)?.first_chunk().copied().map(u64::from_le_bytes)
    }
}

struct Module(UnwindTable, Rules);

impl Code for Module {
    fn rule(&mut self, place: CodeAddress) -> Option<Found> {
        (place.address() >> REGION_BITS < 2).then(|| self.0.find(place, &mut self.1))
    }

    fn rule_by_prologue(&mut self, place: CodeAddress) -> Option<dawdle_unwind::Entry> {
        self.0.by_prologue(place)
    }
}

pub fn run(input: &[u8]) -> bool {
    let mut parts = parts(input);
    let [sframe, stack, eh_frame, code] = [(); 4].map(|()| parts.next().unwrap_or_default());
    let like = |real: &Section, bytes: &[u8]| Section { address: real.address, bytes: bytes.to_vec().into() };
    let sections = REAL.with(|real| Sections {
        sframe: real.sframe.as_ref().map(|real| like(real, sframe)),
        eh_frame: real.eh_frame.as_ref().map(|real| like(real, eh_frame)),
        code: vec![like(&real.code[0], code)],
        entry_point: real.entry_point,
        ..Sections::default()
    });
    let is_listed = list(sections.sframe.as_ref().unwrap()).is_ok();

    let mut module = Module(UnwindTable::new(sections, Method::Auto), Rules::default());
    let rows = module.0.region(0, &mut module.1);
    assert!(rows[0].offset == 0 && rows.is_sorted_by(|a, b| a.offset < b.offset));
    let stack = Stack(stack);
    let place = CodeAddress { pc: stack.word(STACK).unwrap_or(0), interrupted: true };
    // With all registers, and with the stack pointer alone, as the perf engine has for a blocked thread.
    for known in [u16::MAX, 1 << dawdle_unwind::arch::SP.0] {
        let cursor =
            Cursor { place, registers: Registers::new([STACK + 8; 16], known), found_by: RuleSource::Registers };
        assert!(walk(Vec::new(), cursor, &mut module, &stack).frames.len() <= MAX_FRAMES);
    }
    is_listed
}

fn list(section: &Section) -> Result<(), sframe::Error> {
    for table in sframe::tables(section)? {
        for function in table.functions() {
            table.rows(&function?)?.try_for_each(|row| row.map(|row| drop(row.columns())))?;
        }
    }
    Ok(())
}

pub fn samples() -> Vec<Vec<u8>> {
    let bytes = |section: &Section| Vec::from_iter((0..).map_while(|at| section.bytes.array_at::<1>(at)).flatten());
    REAL.with(|real| {
        let (sframe, eh_frame) = (real.sframe.as_ref().unwrap(), real.eh_frame.as_ref().unwrap());
        // Each function is called by the next, from just after its first instruction.
        let table = sframe::tables(sframe).unwrap().remove(0);
        let frames = table.functions().flat_map(|function| [function.unwrap().start + 2, STACK + 64]);
        let stack = Vec::from_iter(frames.flat_map(u64::to_le_bytes));
        let whole = [bytes(sframe), stack, bytes(eh_frame), bytes(&real.code[0])];
        (2..=4).map(|count| whole[..count].join(SEPARATOR)).collect()
    })
}
