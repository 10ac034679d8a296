use super::ISA;
use crate::probes::{
    arch::sample::{START, Sample},
    fetch::{Fetch, Operation},
};

const RET: u32 = 0xd65f_03c0;
const SIGNS: u32 = 0xd503_233f;
/// stp x29, x30, [sp, #-32]!; mov x29, sp; and the `ldp` that undoes them
const PROLOGUE: [u32; 2] = [0xa9be_7bfd, 0x9100_03fd];
const EPILOGUE: u32 = 0xa8c2_7bfd;

fn sample(words: &[u32]) -> Sample {
    let bytes = Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes()));
    Sample { isa: ISA, len: bytes.len(), bytes, landing_pads: Vec::new() }
}

#[test]
fn usdt_operands() {
    let read = |text| ISA.usdt_argument(text, |_| None);
    assert_eq!(read("8@x19"), Some(Fetch::of(19, 0)));
    assert_eq!(read("-4@5"), Some(Fetch::of(Fetch::ZERO, 5).then(Operation::Narrow, 4, true)));
    assert_eq!(read("8@[sp,16]"), Some(Fetch::of(31, 16).loaded()));
    assert_eq!(read("8@[x0,x1]"), Some(Fetch { index: 1, scale: 1, ..Fetch::of(0, 0) }.loaded()));
    assert!(["8@v0", "8@[x0,#:lo12:count]", "8@x31", ""].iter().all(|text| read(text).is_none()));
}

#[test]
fn data_that_looks_like_a_return_gets_no_probe() {
    // ldr x0, 1f; ret; 1: two words
    assert_eq!(sample(&[0x5800_0040, RET, RET, RET]).exits(), (vec![4], true));
    // adr x1, 1f; ldr w0, [x1]; ret; 1: a word
    assert_eq!(sample(&[0x1000_0061, 0xb940_0020, RET, RET]).exits(), (vec![8], false));
}

#[test]
fn the_entry_is_an_emulated_instruction_before_the_arguments_change() {
    // mov x19, x0; adrp x20; mov x0, #0; bl
    let mut code = sample(
        &[&[SIGNS][..], &PROLOGUE, &[0xaa00_03f3, 0x9000_0014, 0xd280_0000, 0x9400_0100, EPILOGUE, RET]].concat(),
    );
    let entry = code.body().entry(false, true).unwrap();
    assert_eq!((entry.address - START, entry.depth, entry.is_stepped), (16, 32, false));
}

#[test]
fn a_return_that_checks_its_signature_is_probed_as_its_frame_is_freed() {
    let (ways, is_complete) = sample(&[SIGNS, PROLOGUE[0], EPILOGUE, 0xd65f_0bff]).body().ways_out();
    assert_eq!((ways[0].0.address - START, ways[0].0.depth, is_complete), (8, 32, true));
}
