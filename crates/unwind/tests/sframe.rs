//! SFrame sections built field by field: each encoding, and each way of being short or wrong.

use dawdle_unwind::{
    CodeAddress, Found, Location, Method, Rule, Rules, Section, Sections, UnwindTable, sframe, sframe::Error,
};
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

const ADDRESS: u64 = 0x2000;
const X86_64: u8 = 3;
const SORTED: u8 = 1;
const PC_RELATIVE: u8 = 4;

/// One function of 64 bytes at 0x1000.
struct Builder {
    version: u8,
    flags: u8,
    abi: u8,
    info: u8,
    is_flexible: bool,
    rows: Vec<Vec<u8>>,
}

impl Builder {
    fn new(version: u8, rows: &[&[u8]]) -> Builder {
        Builder {
            version,
            flags: SORTED,
            abi: X86_64,
            info: 0,
            is_flexible: false,
            rows: rows.iter().map(|row| row.to_vec()).collect(),
        }
    }

    /// For a table at `address`.
    fn bytes_at(&self, address: u64) -> Vec<u8> {
        let field = |value: i64, width: usize| {
            let bytes = value.to_le_bytes().into_iter().take(width);
            if self.abi == 1 { bytes.rev().collect() } else { bytes.collect::<Vec<u8>>() }
        };
        let counts_from_field = self.flags & PC_RELATIVE != 0 || self.flags & SORTED == 0;
        let (start, count) = (0x1000 - address as i64 - if counts_from_field { 28 } else { 0 }, self.rows.len() as i64);
        let old = [field(start, 4), field(64, 4), field(0, 4), field(count, 4), vec![self.info]].concat();
        let (index, attributes) = match self.version {
            1 => (old, vec![]),
            2 => ([old, vec![16, 0, 0]].concat(), vec![]),
            _ => (
                [field(start, 8), field(64, 4), field(0, 4)].concat(),
                [field(count, 2), vec![self.info, self.is_flexible.into(), 16]].concat(),
            ),
        };
        let rows = [attributes, self.rows.concat()].concat();
        let fixed_ra = if self.abi == X86_64 { -8i8 as u8 } else { 0 };
        let sizes = [1, count, rows.len() as i64, 0, index.len() as i64].map(|size| field(size, 4)).concat();
        [field(0xdee2, 2), vec![self.version, self.flags, self.abi, 0, fixed_ra, 0], sizes, index, rows].concat()
    }

    fn bytes(&self) -> Vec<u8> {
        self.bytes_at(ADDRESS)
    }
}

fn section(bytes: Vec<u8>) -> Section {
    Section { address: ADDRESS, bytes: bytes.into() }
}

fn listing(bytes: Vec<u8>) -> Result<Vec<String>, Error> {
    let mut lines = Vec::new();
    for table in sframe::tables(&section(bytes))? {
        for function in table.functions() {
            let function = function?;
            for row in table.rows(&function)? {
                let row = row?;
                lines.push(format!(
                    "{:x} {}",
                    function.start.wrapping_add(row.start.into()),
                    row.columns().join(" ").trim_end()
                ));
            }
        }
    }
    Ok(lines)
}

fn rule_at(bytes: Vec<u8>, pc: u64) -> Rule {
    let mut table = UnwindTable::new(Sections { sframe: Some(section(bytes)), ..Sections::default() }, Method::Sframe);
    let Found::Entry(entry) = table.find(CodeAddress { pc, interrupted: true }, &mut Rules::default()) else {
        panic!()
    };
    entry.rule
}

const PUSH_RBP: [&[u8]; 3] = [&[0, 0x03, 8], &[1, 0x05, 16, 0xf0], &[4, 0x24, 0x10, 0x01, 0xf0, 0xff]];

#[test]
fn each_version_and_way_of_counting_starts() {
    for (version, flags, ra) in
        [(1, SORTED, "u"), (2, SORTED, "f"), (2, SORTED | PC_RELATIVE, "f"), (3, SORTED | PC_RELATIVE, "f")]
    {
        let bytes = Builder { flags, ..Builder::new(version, &PUSH_RBP) }.bytes();
        let expected = ["1000 sp+8 u", "1001 sp+16 c-16", "1004 fp+272 c-16"].map(|row| format!("{row} {ra}"));
        assert_eq!(listing(bytes.clone()).unwrap(), expected);
        assert!(matches!(rule_at(bytes.clone(), 0x103f), Rule::Step(step) if step.cfa.offset == 272));
        assert_eq!(rule_at(bytes, 0x1040), Rule::Unknown);
    }
}

#[test]
fn aarch64_in_both_byte_orders() {
    for (abi, offset) in [(1, [1, 0]), (2, [0, 1])] {
        let rows: [&[u8]; 2] = [&[0, 0x23, offset[0], offset[1]], &[4, 0x87, 16, 0xf8, 0xf0]];
        assert_eq!(
            listing(Builder { abi, ..Builder::new(2, &rows) }.bytes()).unwrap(),
            ["1000 sp+256 u u", "1004 sp+16 c-16 c-8[s]"]
        );
    }
}

#[test]
fn flexible_rows_and_outermost_frames() {
    let rows: [&[u8]; 3] = [&[0, 0x0a, 0x33, 0xf8, 0, 0x33, 0], &[4, 0x08, 0x39, 0, 0x29, 0], &[8, 0]];
    let bytes = Builder { is_flexible: true, ..Builder::new(3, &rows) }.bytes();
    assert_eq!(listing(bytes.clone()).unwrap(), ["1000 (fp-8) (fp+0) U", "1004 sp+0 u r5+0", "1008 RA undefined"]);
    assert!(matches!(rule_at(bytes.clone(), 0x1000), Rule::Step(step) if step.cfa.then_add == Some(0)));
    assert!(
        matches!(rule_at(bytes.clone(), 0x1004), Rule::Step(step) if matches!(step.return_address, Location::Is(..)))
    );
    assert_eq!(rule_at(bytes, 0x1008), Rule::Outermost);
    assert_eq!(rule_at(Builder::new(3, &[]).bytes(), 0x1000), Rule::Outermost);
    assert_eq!(rule_at(Builder { info: 0x80, ..Builder::new(3, &[]) }.bytes(), 0x1000), Rule::Unknown);
}

#[test]
fn the_rows_of_a_plt_repeat() {
    let bytes = Builder { info: 0x10, ..Builder::new(2, &[&[0, 0x03, 8], &[11, 0x03, 16]]) }.bytes();
    for (pc, cfa) in [(0x1020, 8), (0x102a, 8), (0x102b, 16), (0x1030, 8)] {
        assert!(matches!(rule_at(bytes.clone(), pc), Rule::Step(step) if step.cfa.offset == cfa), "{pc:#x}");
    }
}

#[test]
fn tables_that_a_linker_only_put_end_to_end() {
    let table = Builder { flags: 0, ..Builder::new(1, &PUSH_RBP[..2]) };
    let mut bytes = table.bytes();
    bytes.resize(bytes.len().next_multiple_of(8), 0);
    bytes.extend(table.bytes_at(ADDRESS + bytes.len() as u64 - 0x100));
    assert_eq!(listing(bytes).unwrap()[1..3], ["1001 sp+16 c-16 u", "1100 sp+8 u u"]);
}

#[test]
fn each_fault_has_its_error() {
    let good = Builder::new(2, &PUSH_RBP).bytes();
    assert!((1..good.len()).all(|len| matches!(listing(good[..len].to_vec()), Err(Error::Short(_)))));
    for (at, byte, error) in [
        (0, 0, Error::Magic(0)),
        (2, 4, Error::Version(4)),
        (4, 4, Error::Abi(4)),
        (40, 4, Error::Short("a row")),
        (41, 1, Error::Invalid("a function's number of rows")),
        (44, 3, Error::Invalid("the width of a function's row starts")),
        (49, 0x63, Error::Invalid("the size of a row's words")),
    ] {
        let mut bytes = good.clone();
        bytes[at] = byte;
        assert_eq!(listing(bytes), Err(error));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 400, failure_persistence: None, ..ProptestConfig::default() })]

    /// Whatever the bytes are taken for, a region's rows come out sorted, and nothing panics.
    #[test]
    fn damaged_sections_give_sorted_rows(version in 1u8..=3, damage in vec((0usize..64, any::<u8>()), 0..6), noise in vec(any::<u8>(), 0..200)) {
        let mut bytes = Builder::new(version, &PUSH_RBP).bytes();
        let len = bytes.len();
        damage.into_iter().for_each(|(at, byte)| bytes[at % len] = byte);
        _ = listing(bytes.clone());
        let code = vec![Section { address: 0x1000, bytes: noise.clone().into() }];
        let (eh_frame, debug_frame) = (Some(section(noise.clone())), Some(noise.into()));
        let sections = Sections { sframe: Some(section(bytes)), eh_frame, debug_frame, code, entry_point: 0x1000, ..Sections::default() };
        let (mut table, mut rules) = (UnwindTable::new(sections, Method::Auto), Rules::default());
        let rows = table.region(0, &mut rules);
        prop_assert!(rows[0].offset == 0 && rows.is_sorted_by(|a, b| a.offset < b.offset));
        for pc in 0x1040..0x1060 {
            table.find(CodeAddress { pc, interrupted: pc % 2 == 0 }, &mut rules);
        }
    }
}

#[test]
fn functions_that_all_cover_one_region_are_given_up() {
    const COUNT: u32 = 60_000;
    let words = |words: &[u32]| Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes()));
    // Of 64 KiB from address 1, with one row: once, or for each byte.
    for info_and_repeat in [0, 0x110] {
        let index = words(&[(1 - ADDRESS as i32) as u32, 1 << 16, 0, 1, info_and_repeat]).repeat(COUNT as usize);
        let header = words(&[0x0102_dee2, 0x00f8_0003, COUNT, COUNT, 3, 0, index.len() as u32]);
        let sframe = Some(section([&header, &index, PUSH_RBP[0]].concat()));
        let mut table = UnwindTable::new(Sections { sframe, ..Sections::default() }, Method::Sframe);
        table.region(0, &mut Rules::default());
        assert!(table.problem().unwrap().contains("a heap of rules"));
    }

    let cie = words(&[12, u32::MAX, 0x7801_0001, 0x0807_0c10]);
    let debug_frame = [cie, words(&[20, 0, 1, 0, 1 << 16, 0]).repeat(COUNT as usize)].concat();
    let mut table =
        UnwindTable::new(Sections { debug_frame: Some(debug_frame.into()), ..Sections::default() }, Method::Auto);
    table.region(0, &mut Rules::default());
    assert!(table.problem().unwrap().contains("a heap of rules"));
}
