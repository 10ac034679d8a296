//! Samples, and the parts of their call chains.

use perf_event_open_sys::bindings as abi;

use crate::{
    fields::{Fields, Words},
    layout::{Layout, Stamp},
};

/// Markers in a call chain are this or above.
const FIRST_MARKER: u64 = -4095i64 as u64;
const USER_MARKER: u64 = -512i64 as u64;
const GUEST_USER_MARKER: u64 = -2560i64 as u64;
const DEFERRED_MARKER: u64 = -640i64 as u64;
const BRANCH_WORDS: u64 = 3;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sample<'a> {
    /// 0 unknown, 1 kernel, 2 user, 3 hypervisor, 4 guest kernel, 5 guest user.
    pub level: u8,
    pub address: Option<u64>,
    pub period: Option<u64>,
    pub counts: Words<'a>,
    pub chain: Option<Words<'a>>,
    pub branches: Words<'a>,
    /// A tracepoint's fields, or what a BPF program wrote, and up to 7 bytes of padding.
    pub raw: &'a [u8],
    /// `None` if they were not asked for, or the thread has none.
    pub registers: Option<UserRegisters<'a>>,
    /// From the user stack pointer up, as far as it could be read.
    pub stack: &'a [u8],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UserRegisters<'a> {
    pub is_32_bit: bool,
    /// Which are there, by perf's numbers.
    mask: u64,
    values: Words<'a>,
}

/// A call chain without its markers. Both parts are innermost first.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Chain {
    /// With a hypervisor's frames, or a guest kernel's.
    pub kernel: Vec<u64>,
    pub user: Vec<u64>,
    /// The user part comes in a later record that has this cookie; some kernels give none.
    pub deferred: Option<Option<u64>>,
}

impl UserRegisters<'_> {
    /// By perf's number.
    pub fn get(&self, number: u32) -> Option<u64> {
        let bit = 1u64.checked_shl(number).filter(|bit| self.mask & bit != 0)?;
        self.values.iter().nth((self.mask & (bit - 1)).count_ones() as usize)
    }
}

impl Chain {
    /// Addresses before any marker count as the user's if `starts_in_user_mode`.
    pub fn split(words: Words<'_>, starts_in_user_mode: bool) -> Chain {
        let (mut chain, mut is_user, mut words) = (Chain::default(), starts_in_user_mode, words.iter());
        while let Some(word) = words.next() {
            match word {
                // The cookie may look like anything.
                DEFERRED_MARKER => chain.deferred = Some(words.next().filter(|&cookie| cookie != 0)),
                FIRST_MARKER.. => is_user = matches!(word, USER_MARKER | GUEST_USER_MARKER),
                _ if is_user => chain.user.push(word),
                _ => chain.kernel.push(word),
            }
        }
        chain
    }
}

impl<'a> Sample<'a> {
    /// The id of each event in the sampled one's group, and its count so far.
    pub fn group_counts(&self, layout: &Layout) -> impl Iterator<Item = (u64, u64)> + use<'a> {
        let has_ids = layout.reads(abi::PERF_FORMAT_GROUP | abi::PERF_FORMAT_ID) == 2;
        let counts = self.counts.0.get(layout.times_in_counts() as usize..).filter(|_| has_ids).unwrap_or_default();
        let each = counts.chunks_exact(layout.words_per_count() as usize);
        each.map(|count| (u64::from_ne_bytes(count[1]), u64::from_ne_bytes(count[0])))
    }

    /// From where and to where, the latest first.
    pub fn branches(&self) -> impl Iterator<Item = (u64, u64)> + use<'a> {
        let each = self.branches.0.chunks_exact(BRANCH_WORDS as usize);
        each.map(|branch| (u64::from_ne_bytes(branch[0]), u64::from_ne_bytes(branch[1])))
    }

    pub(crate) fn parse(layout: &Layout, misc: u32, mut fields: Fields<'a>) -> Option<(Stamp, Sample<'a>)> {
        let identifier = fields.word_if(layout.has(abi::PERF_SAMPLE_IDENTIFIER))?;
        let address = fields.word_if(layout.has(abi::PERF_SAMPLE_IP))?;
        let mut stamp = layout.take_stamp(&mut fields, true)?;
        stamp.event = identifier.or(stamp.event);
        let period = fields.word_if(layout.has(abi::PERF_SAMPLE_PERIOD))?;
        let level = (misc & abi::PERF_RECORD_MISC_CPUMODE_MASK) as u8;
        let mut sample = Sample { level, address, period, ..Sample::default() };
        if layout.has(abi::PERF_SAMPLE_READ) {
            let events = fields.word_if(layout.reads(abi::PERF_FORMAT_GROUP) != 0)?.unwrap_or(1);
            sample.counts = fields.words(layout.count_words(events)?)?;
        }
        if layout.has(abi::PERF_SAMPLE_CALLCHAIN) {
            sample.chain = Some(fields.counted_words()?);
        }
        if layout.has(abi::PERF_SAMPLE_RAW) {
            sample.raw = fields.half().and_then(|len| fields.bytes(len.into()))?;
        }
        if layout.has(abi::PERF_SAMPLE_BRANCH_STACK) {
            let has = |flag: u32| u64::from(layout.branch_sample_type & u64::from(flag) != 0);
            let (count, _index) = (fields.word()?, fields.words(has(abi::PERF_SAMPLE_BRANCH_HW_INDEX))?);
            sample.branches = fields.words(count.checked_mul(BRANCH_WORDS)?)?;
            fields.words(count * has(abi::PERF_SAMPLE_BRANCH_COUNTERS))?;
        }
        if let Some(kind) = fields.word_if(layout.has(abi::PERF_SAMPLE_REGS_USER))?.filter(|&kind| kind != 0) {
            let (mask, is_32_bit) = (layout.sample_regs_user, kind == abi::PERF_SAMPLE_REGS_ABI_32.into());
            sample.registers = Some(UserRegisters { is_32_bit, mask, values: fields.words(mask.count_ones().into())? });
        }
        if let Some(room) = fields.word_if(layout.has(abi::PERF_SAMPLE_STACK_USER))?.filter(|&room| room != 0) {
            sample.stack = fields.bytes(room)?.get(..usize::try_from(fields.word()?).ok()?)?;
        }
        Some((stamp, sample))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(numbers: &[u64]) -> Vec<[u8; 8]> {
        numbers.iter().map(|number| number.to_ne_bytes()).collect()
    }

    #[test]
    fn a_cookie_is_known_by_its_place() {
        let kernel = -128i64 as u64;
        for (numbers, deferred) in [
            (&[kernel, 7, DEFERRED_MARKER, USER_MARKER][..], Some(Some(USER_MARKER))),
            (&[kernel, 7, DEFERRED_MARKER], Some(None)),
        ] {
            assert_eq!(Chain::split(Words(&words(numbers)), false), Chain { kernel: vec![7], user: vec![], deferred });
        }
        let ordinary = Chain::split(Words(&words(&[kernel, 7, USER_MARKER, 8, 9])), false);
        assert_eq!(ordinary, Chain { kernel: vec![7], user: vec![8, 9], deferred: None });
    }

    #[test]
    fn every_field_in_its_order_and_cut_at_every_byte() {
        let layout = Layout {
            sample_type: 0x1_3fff,
            read_format: (abi::PERF_FORMAT_GROUP | abi::PERF_FORMAT_ID | abi::PERF_FORMAT_TOTAL_TIME_ENABLED).into(),
            branch_sample_type: abi::PERF_SAMPLE_BRANCH_HW_INDEX.into(),
            sample_regs_user: 0b1010,
            sample_id_all: true,
        };
        let head = [5, 0x40, 2 << 32 | 1, 99, 0, 5, 0, 3, 1000];
        let (counts, chain, raw, branches) = ([2, 0, 0, 0, 0, 0], [1, 0x41], [0xab << 32 | 4], [1, 0, 0, 0, 0]);
        let (registers, stack) = ([2, 11, 33], [16, 77, 0, 8]);
        let bytes = words(&[&head[..], &counts, &chain, &raw, &branches, &registers, &stack].concat()).concat();
        let (stamp, sample) = Sample::parse(&layout, 2, Fields(&bytes)).unwrap();
        assert_eq!(stamp, Stamp { ids: Some((1, 2)), time: Some(99), event: Some(5), cpu: Some(3) });
        assert_eq!((sample.level, sample.address, sample.period), (2, Some(0x40), Some(1000)));
        assert_eq!((sample.raw, sample.stack), (&[0xab, 0, 0, 0][..], &77u64.to_ne_bytes()[..]));
        assert_eq!([0, 1, 3, 64].map(|number| sample.registers.unwrap().get(number)), [None, Some(11), Some(33), None]);
        assert!((0..bytes.len()).all(|len| Sample::parse(&layout, 2, Fields(&bytes[..len])).is_none()));
    }
}
