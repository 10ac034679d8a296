//! One process's executable mappings.

use std::{
    cell::{Cell, OnceCell},
    collections::BTreeMap,
    rc::Rc,
};

use dawdle_events::Mapping;

use super::modules::{Contents, FileAccess, Modules, is_anonymous};

/// A mapping as it was made. Forked processes share it, and its file is opened when it is first needed.
pub(crate) struct Vma {
    pub mapping: Mapping,
    contents: OnceCell<Contents>,
    /// The time of the latest unfinished walk that passed through it.
    pub last_used: Cell<u64>,
}

/// What later mappings have left of one.
#[derive(Clone)]
pub(crate) struct Piece {
    pub end: u64,
    /// The first version of the address space to have it.
    pub since: u32,
    pub source: Rc<Vma>,
}

#[derive(Clone, Default)]
pub(crate) struct AddressSpace {
    /// By start. The kernel does not report unmapping, so a piece stays until something is mapped over it.
    pieces: BTreeMap<u64, Piece>,
    /// Equal versions have equal pieces, in whichever process.
    pub version: u32,
}

impl Vma {
    pub fn contents(&self, modules: &mut Modules, file_access: &FileAccess<'_>) -> &Contents {
        let contents = self.contents.get_or_init(|| modules.contents(&self.mapping, file_access));
        if let (Contents::Module { module, .. }, None) = (contents, &modules.recorded) {
            module.note_user(&self.mapping, file_access);
        }
        contents
    }

    /// Whether `other` puts the same code at the same addresses, as after an `mprotect`.
    fn is_repeated_by(&self, other: &Mapping) -> bool {
        let placed = |mapping: &Mapping| (mapping.file, mapping.start.wrapping_sub(mapping.offset));
        let is_rewritten = match self.contents.get() {
            Some(Contents::Module { module, .. }) => module.file.as_ref().is_ok_and(|file| !file.is_unchanged()),
            _ => false,
        };
        is_anonymous(&self.mapping) && is_anonymous(other) || placed(&self.mapping) == placed(other) && !is_rewritten
    }
}

impl AddressSpace {
    pub fn at(&self, address: u64) -> Option<&Piece> {
        self.pieces.range(..=address).next_back().map(|(_, piece)| piece).filter(|piece| address < piece.end)
    }

    pub fn pieces(&self) -> impl Iterator<Item = (u64, &Piece)> {
        self.pieces.iter().map(|(&start, piece)| (start, piece))
    }

    /// Those that reach into the range, the last first.
    pub fn within(&self, start: u64, end: u64) -> impl Iterator<Item = (u64, &Piece)> {
        self.pieces.range(..end).rev().take_while(move |(_, piece)| piece.end > start).map(|(&at, piece)| (at, piece))
    }

    /// If the mapping changes anything, the address space takes the next version, and the new source is returned.
    pub fn map(&mut self, mapping: Mapping, last_version: &mut u32) -> Option<Rc<Vma>> {
        let (start, end) = (mapping.start, mapping.end);
        let touched = Vec::from_iter(self.within(start, end).map(|(at, piece)| (at, piece.clone())));
        let (mut holes, mut hole_end) = (Vec::new(), end);
        for (at, piece) in touched {
            if piece.source.is_repeated_by(&mapping) {
                holes.push((piece.end, hole_end));
                hole_end = at;
                continue;
            }
            self.pieces.remove(&at);
            if at < start {
                self.pieces.insert(at, Piece { end: start, ..piece.clone() });
            }
            if end < piece.end {
                self.pieces.insert(end, piece);
            }
        }
        holes.push((start, hole_end));
        holes.retain(|(from, to)| from < to);
        holes.first()?;
        *last_version += 1;
        self.version = *last_version;
        let source = Rc::new(Vma { mapping, contents: OnceCell::new(), last_used: Cell::new(0) });
        let piece = |(from, end)| (from, Piece { end, since: *last_version, source: source.clone() });
        self.pieces.extend(holes.into_iter().map(piece));
        Some(source)
    }
}

#[cfg(test)]
mod tests {
    use dawdle_events::FileId;

    use super::*;

    fn mapping(start: u64, end: u64, inode: u64) -> Mapping {
        Mapping { start, end, offset: start, file: FileId { inode, ..FileId::default() }, path: "x".into() }
    }

    fn layout(space: &AddressSpace) -> Vec<(u64, u64, u64, u32)> {
        space.pieces().map(|(start, piece)| (start, piece.end, piece.source.mapping.file.inode, piece.since)).collect()
    }

    #[test]
    fn a_new_mapping_splits_an_old_one() {
        let (mut space, mut version) = (AddressSpace::default(), 0);
        space.map(mapping(10, 50, 1), &mut version);
        space.map(mapping(20, 30, 2), &mut version);
        assert_eq!(layout(&space), [(10, 20, 1, 1), (20, 30, 2, 2), (30, 50, 1, 1)]);
        assert!(space.at(9).is_none() && space.at(50).is_none());
    }

    #[test]
    fn mapping_the_same_code_again_keeps_its_version() {
        let (mut space, mut version) = (AddressSpace::default(), 0);
        space.map(mapping(20, 30, 0), &mut version);
        assert!(space.map(mapping(22, 28, 0), &mut version).is_none());
        space.map(mapping(10, 40, 0), &mut version);
        assert_eq!(layout(&space), [(10, 20, 0, 2), (20, 30, 0, 1), (30, 40, 0, 2)]);
    }
}
