use super::ISA;
use crate::probes::{
    arch::{isa::ProbePoint, sample::*},
    fetch::{Fetch, Operation, Rewind},
};

fn sample(code: &[u8]) -> Sample {
    Sample { isa: ISA, bytes: code.into(), len: code.len(), landing_pads: Vec::new() }
}

#[test]
fn usdt_operands() {
    let read = |text| ISA.usdt_argument(text, |symbol| (symbol == "count").then_some(0x100));
    assert_eq!(read("8@%rsi"), Some(Fetch::of(4, 0)));
    assert_eq!(read("-4@%r13d"), Some(Fetch::of(13, 0).then(Operation::Narrow, 4, true)));
    assert_eq!(["1@%al", "1@%sil", "2@%di"].map(|text| read(text).unwrap().base), [0, 4, 5]);
    assert_eq!(read("8@$-5"), Some(Fetch::of(Fetch::ZERO, -5)));
    assert_eq!(read("4@-60(%rbp)"), Some(Fetch::of(6, -60).then(Operation::Load, 4, false)));
    assert_eq!(read("8@8+count(%rip)"), Some(Fetch::of(Fetch::PC, 0x108).loaded()));
    assert_eq!(read("8@(%rax,%rdx,8)"), Some(Fetch { index: 1, scale: 8, ..Fetch::of(0, 0) }.loaded()));
    assert!(["8f@%xmm0", "1@%ah", "8@other(%rip)", "16@%rax", "8@%fs:8", ""].iter().all(|text| read(text).is_none()));
}

#[test]
fn data_is_not_taken_for_code() {
    // ret; data
    assert_eq!(sample(b"\xc3\xc3\x90").exits(), (vec![0], true));
    // jmp +1; data, which reads as the start of a longer instruction; ret
    assert_eq!(sample(b"\xeb\x01\xb8\xc3\x90\x90\x90").exits(), (vec![3], true));
    // je +1; ret; call abort; data
    assert_eq!(sample(b"\x74\x01\xc3\xe8\xf8\x0f\0\0\xc3").exits(), (vec![2], true));
    // je +1; ret; ud2; data
    assert_eq!(sample(b"\x74\x01\xc3\x0f\x0b\xc3").exits(), (vec![2], true));
}

#[test]
fn what_may_be_data_or_code_is_left_alone_and_leaves_the_exits_open() {
    // je +1; ret; push rax; call rcx; a return with the push still on the stack
    assert_eq!(sample(b"\x74\x01\xc3\x50\xff\xd1\xc3").exits(), (vec![2], false));
    // je +3; call rcx; data; lea rax,[data]; ret
    assert_eq!(sample(b"\x74\x03\xff\xd1\xc3\x48\x8d\x05\xf8\xff\xff\xff\xc3").exits(), (vec![12], false));
    // call +1; data; pop rax; ret
    assert_eq!(sample(b"\xe8\x01\0\0\0\xc3\x58\xc3").exits(), (vec![7], false));
    // je +1; mov eax,0xc3, whose second byte is a return too; ret
    assert_eq!(sample(b"\x74\x01\xb8\xc3\0\0\0\xc3").exits(), (vec![7], false));
    // jmp rax; a return that only this can lead to
    assert!(!sample(b"\xff\xe0\xc3").exits().1);
    // jne far; ret
    assert_eq!(sample(b"\x0f\x85\0\x01\0\0\xc3").exits(), (vec![6], false));
}

#[test]
fn jumps_out_are_escapes() {
    // je +2; jmp rcx; jmp far
    assert_eq!(sample(b"\x74\x02\xff\xe1\xe9\0\x01\0\0").exits(), (vec![2, 4], true));
}

#[test]
fn a_jump_table_leads_to_its_cases_and_is_no_code_itself() {
    // lea rdx,[table]; movsxd rax,[rdx+rdi*4]; add rax,rdx; jmp rax
    let jump = |to: u8| [&b"\x48\x8d\x15"[..], &[to], b"\0\0\0\x48\x63\x04\xba\x48\x01\xd0\xff\xe0"].concat();
    let offsets = |offsets: [i32; 2]| offsets.map(i32::to_le_bytes).concat();
    let after = [jump(11), b"\xc3\xc3".into(), offsets([-2, -1])].concat();
    assert_eq!(sample(&after).exits(), (vec![16, 17], true));
    assert_eq!(Sample { len: 18, ..sample(&after) }.exits(), (vec![16, 17], true));
    let before = [jump(9), offsets([8, 0xc3]), vec![0xc3], vec![0x90; 0xba], vec![0xc3]].concat();
    assert_eq!(sample(&before).exits(), (vec![24, 16 + 0xc3], true));
}

#[test]
fn a_landing_pad_is_reached() {
    // call abort; ret
    let mut thrower = Sample { landing_pads: vec![START + 5], ..sample(b"\xe8\xfb\x0f\0\0\xc3") };
    assert_eq!(thrower.exits(), (vec![5], true));
}

#[test]
fn the_entry_is_probed_where_debuggers_do_not_break() {
    let entry = |code: &[u8], is_go, keeps_arguments| {
        let place = sample(code).body().entry(is_go, keeps_arguments)?;
        Some((place.address - START, place.depth, place.is_stepped))
    };
    // endbr64; push rbx; push rbp; pop rbp; pop rbx; ret
    let pushes = b"\xf3\x0f\x1e\xfa\x53\x55\x5d\x5b\xc3";
    assert_eq!(entry(pushes, false, true), Some((5, 8, false)));
    assert_eq!(sample(pushes).body().entry(false, true).unwrap().rewind, Rewind::UnlessPushed(6));
    // push rbp; mov rbp,rsp; push rbx; push r12; ud2
    assert_eq!(entry(b"\x55\x48\x89\xe5\x53\x41\x54\x0f\x0b", false, true), Some((5, 16, false)));
    // push rbx; mov rbx,rdi; mov edi,1; call abort
    let calling = b"\x53\x48\x89\xfb\xbf\x01\0\0\0\xe8\xf2\x0f\0\0";
    assert_eq!([entry(calling, false, true), entry(calling, false, false)], [Some((4, 8, true)), Some((9, 8, false))]);
    // xor eax,eax; inc eax; jne back to that; ret
    assert_eq!(entry(b"\x31\xc0\xff\xc0\x75\xfc\xc3", false, false), Some((0, 0, true)));
    // cmp rsp,[r14+16]; jbe +3; push rbp; pop rbp; ret; jmp back
    assert_eq!(entry(b"\x49\x3b\x66\x10\x76\x03\x55\x5d\xc3\xeb\xf5", true, true), Some((6, 0, false)));
    // lock incl (%rdi); ret
    assert_eq!(entry(b"\xf0\xff\x07\xc3", false, false), None);
}

#[test]
fn a_return_is_probed_at_its_stack_check_unless_some_path_skips_that() {
    // je to the check or to the pop; sub rax,fs:[0x28]; jne out; add rsp,0x48; pop rbx; ret; out: ud2
    let place = |jump: u8| {
        let rest = b"\x64\x48\x2b\x04\x25\x28\0\0\0\x75\x06\x48\x83\xc4\x48\x5b\xc3\x0f\x0b";
        sample(&[&[0x74, jump], &rest[..]].concat()).body().before_return(START + 18)
    };
    assert_eq!([place(0), place(15)], [Some(ProbePoint { depth: 0x50, ..ProbePoint::nop(START + 11) }), None]);
}

proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn no_bytes_after_the_code_get_a_probe(data in proptest::collection::vec(0u8.., 1..64), ending in 0..3usize) {
        // je +1; ret; and then ret, a call of abort, or lea rdi,[data] and a call of anything
        let endings = [&b"\xc3"[..], b"\xe8\xf8\x0f\0\0", b"\x48\x8d\x3d\x02\0\0\0\xff\xd1"];
        let code = [b"\x74\x01\xc3", endings[ending]].concat();
        let (exits, _) = sample(&[&code[..], &data].concat()).exits();
        assert!(exits.contains(&2) && exits.iter().all(|&at| at < code.len() as u64), "{exits:?}");
    }
}
