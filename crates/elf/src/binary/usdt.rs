//! The probe points that a program was built with.

use std::sync::Arc;

use gimli::Reader;
use object::{LittleEndian as LE, elf, read::elf::NoteIterator};

use super::file::ElfFile;

const NOTE_KIND: u32 = 3;
const MAX_NOTES_BYTES: usize = 16 << 20;

/// One place of a USDT probe, which may have several.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Usdt {
    pub provider: String,
    pub name: String,
    pub address: u64,
    /// Of a counter that tells the program that somebody is listening.
    pub semaphore: Option<u64>,
    /// Each is a size, negative if it is signed, an `@`, and an operand as the assembler writes it.
    pub arguments: Vec<String>,
}

impl ElfFile {
    pub fn usdt_probes(self: &Arc<Self>) -> Vec<Usdt> {
        let notes = self.section(".note.stapsdt").filter(|section| section.bytes.len() <= MAX_NOTES_BYTES);
        let Some(bytes) = notes.as_ref().and_then(|section| section.bytes.to_slice().ok()) else { return Vec::new() };
        let base = self.header(".stapsdt.base").map(|section| section.address);
        let notes = NoteIterator::<elf::FileHeader64<LE>>::new(LE, 4, &bytes).into_iter().flatten();
        let notes =
            notes.map_while(Result::ok).filter(|note| note.name() == b"stapsdt" && note.n_type(LE) == NOTE_KIND);
        notes.filter_map(|note| parse(note.desc(), base)).collect()
    }
}

fn parse(note: &[u8], base: Option<u64>) -> Option<Usdt> {
    let (words, text) = note.split_at_checked(24)?;
    let [address, noted_base, semaphore] = [0, 1, 2].map(|index| u64::from_le_bytes(words.as_chunks().0[index]));
    // A tool that moved the sections after linking left the notes as they were.
    let moved = base.map_or(0, |base| base.wrapping_sub(noted_base));
    let mut texts = text.split(|&byte| byte == 0).map(String::from_utf8_lossy);
    Some(Usdt {
        provider: texts.next()?.into(),
        name: texts.next()?.into(),
        address: address.wrapping_add(moved),
        semaphore: (semaphore != 0).then(|| semaphore.wrapping_add(moved)),
        arguments: texts.next()?.replace(", ", ",").split_whitespace().map(String::from).collect(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_note_whole_moved_and_cut() {
        let note =
            [&[0x1000u64, 0x2000, 0x3000].map(u64::to_le_bytes).concat()[..], b"db\0run\0-4@%edi 8@$1\0"].concat();
        let probe = parse(&note, Some(0x2010)).unwrap();
        assert_eq!((probe.address, probe.semaphore), (0x1010, Some(0x3010)));
        assert_eq!([probe.provider, probe.name, probe.arguments.join("|")], ["db", "run", "-4@%edi|8@$1"]);
        assert!((0..30).all(|len| parse(&note[..len], None).is_none()));
    }
}
