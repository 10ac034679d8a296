//! Following a function, whose instructions cannot be told from data, or even found, but by a way that leads to them.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use iced_x86::{Decoder, FlowControl, Instruction, Mnemonic, Register};
use rustc_hash::FxHashMap;

use super::instructions::{Effects, address_taken, callee, falls_through, is_call, is_padding, jump_target};
use crate::probes::arch::isa::{Comeback, Image, MAX_BYTES, MAX_PIECES};

const MAX_PASSES: usize = 4;
const MAX_INDIRECT_JUMPS: usize = 2000;

struct Piece {
    range: Range<u64>,
    bytes: Vec<u8>,
}

pub(super) struct Node {
    pub instruction: Instruction,
    pub predecessors: Vec<u64>,
    successors: Vec<u64>,
}

/// A function, with the code that it jumps to.
#[derive(Default)]
pub struct Body {
    pub(super) start: u64,
    pieces: Vec<Piece>,
    pub(super) reached: BTreeMap<u64, Node>,
    /// The addresses that reached code takes. Those inside a piece are of data, or of labels.
    pub(super) taken: BTreeSet<u64>,
    pub(super) tables: Vec<Range<u64>>,
    /// The jumps whose targets are not known or not followed, but for indirect ones inside a frame.
    pub(super) escapes: BTreeSet<u64>,
    /// How far the stack pointer is below where it was at the entry, where all paths agree on that.
    pub(super) depths: FxHashMap<u64, Option<i64>>,
    /// Control may go where it was not followed.
    has_doubts: bool,
    /// ...and there is code that it may go to,
    pub(super) has_hidden_code: bool,
    /// ...which may leave the function.
    pub(super) has_hidden_exits: bool,
}

/// One attempt to follow a function.
struct Pass<'a> {
    body: Body,
    image: &'a mut dyn Image,
    /// Each address with the one that leads to it.
    pending: Vec<(u64, Option<u64>)>,
    indirect_jumps: Vec<u64>,
    landing_pads: Vec<u64>,
    /// The addresses that control was taken to run on to, without a jump.
    fallen_to: Vec<u64>,
}

impl Body {
    pub fn follow(
        range: Range<u64>,
        also: Option<u64>,
        has_unseen_entries: bool,
        image: &mut dyn Image,
    ) -> Option<Body> {
        // Control may have run into data before the code that takes its address was seen. The next pass knows it.
        let mut taken = BTreeSet::new();
        for _ in 0..MAX_PASSES {
            let body = Body { start: range.start, taken, has_doubts: has_unseen_entries, ..Body::default() };
            let pending = also.into_iter().chain([range.start]).map(|address| (address, None)).collect();
            let (indirect_jumps, landing_pads, fallen_to) = Default::default();
            let mut pass = Pass { body, image: &mut *image, pending, indirect_jumps, landing_pads, fallen_to };
            pass.add_piece(range.clone())?;
            pass.run();
            let Pass { mut body, fallen_to, .. } = pass;
            if !fallen_to.iter().filter_map(|&address| body.at(address)).any(|one| body.covers_data(one)) {
                body.find_depths();
                return Some(body);
            }
            taken = body.taken;
        }
        None
    }

    pub(super) fn at(&self, address: u64) -> Option<&Instruction> {
        self.reached.get(&address).map(|node| &node.instruction)
    }

    pub(super) fn holds(&self, address: u64) -> bool {
        self.piece(address).is_some()
    }

    pub(super) fn piece_range(&self, address: u64) -> Option<&Range<u64>> {
        self.piece(address).map(|piece| &piece.range)
    }

    fn piece(&self, address: u64) -> Option<&Piece> {
        self.pieces.iter().find(|piece| piece.range.contains(&address))
    }

    /// What the bytes would be if they were all code, to the end of the piece.
    fn sweep(&self, from: u64) -> impl Iterator<Item = Instruction> {
        let bytes = self.piece(from).map_or(&[][..], |piece| &piece.bytes[(from - piece.range.start) as usize..]);
        Decoder::with_ip(64, bytes, from, 0).into_iter()
    }

    /// A function's own address is taken in order to call it.
    pub(super) fn covers_data(&self, one: &Instruction) -> bool {
        let is_function = |address: u64| self.pieces.iter().any(|piece| piece.range.start == address);
        self.taken.range(one.ip()..one.next_ip().max(one.ip())).any(|&address| !is_function(address))
    }

    /// Whether sound instructions lead up to it from the last known code or table before it.
    pub(super) fn is_boundary(&self, address: u64) -> bool {
        let Some(piece) = self.piece_range(address) else { return false };
        let code = self.reached.range(piece.start..=address).next_back().map(|(&at, _)| at);
        let tables = self.tables.iter().map(|table| table.end).filter(|end| (piece.start..=address).contains(end));
        let is_sound = |one: &Instruction| !one.is_invalid() && (one.ip() == address || !self.covers_data(one));
        let mut sound = self.sweep(tables.chain(code).max().unwrap_or(piece.start)).take_while(is_sound);
        sound.find(|one| one.ip() >= address).is_some_and(|one| one.ip() == address)
    }

    /// The stretches of the pieces that are neither reached nor a jump table.
    fn gaps(&self) -> Vec<Range<u64>> {
        let mut gaps = Vec::new();
        for Piece { range, .. } in &self.pieces {
            let code = self.reached.range(range.clone()).map(|(&at, node)| at..node.instruction.next_ip());
            let tables = self.tables.iter().filter(|table| range.contains(&table.start)).cloned();
            let mut known = Vec::from_iter(code.chain(tables).chain(Some(range.end..range.end)));
            known.sort_by_key(|known| known.start);
            let mut done = range.start;
            for known in known {
                gaps.extend((done < known.start).then_some(done..known.start));
                done = done.max(known.end);
            }
        }
        gaps
    }

    fn find_depths(&mut self) {
        let unlinked = self.reached.iter().filter(|(at, node)| node.predecessors.is_empty() && **at != self.start);
        let mut pending = Vec::from_iter(unlinked.map(|(&at, _)| (at, None)).chain([(self.start, Some(0i64))]));
        let mut effects = Effects::new();
        while let Some((address, depth)) = pending.pop() {
            let (known, Some(node)) = (self.depths.get(&address).copied(), self.reached.get(&address)) else {
                continue;
            };
            let depth = depth.filter(|_| known.is_none_or(|known| known == depth));
            if self.depths.insert(address, depth) != Some(depth) {
                let after = depth.and_then(|depth| depth.checked_add(effects.stack_growth(&node.instruction)?));
                let pushed =
                    |next: u64| if callee(&node.instruction) == Some(next) && next != self.start { 8 } else { 0 };
                pending.extend(node.successors.iter().map(|&next| (next, after.map(|after| after + pushed(next)))));
            }
        }
    }
}

impl Pass<'_> {
    /// The surer a way into code is, the sooner it is taken, since each is checked against what is known.
    fn run(&mut self) {
        let mut indirect_count = 0;
        loop {
            if let Some((address, from)) = self.pending.pop() {
                self.visit(address, from);
            } else if let Some(jump) = self.indirect_jumps.pop() {
                indirect_count += 1;
                self.follow_indirect(jump, indirect_count <= MAX_INDIRECT_JUMPS);
            } else if let Some(pad) = self.landing_pads.pop() {
                let is_code = self.enters(pad);
                self.pending.extend(is_code.then_some((pad, None)));
                self.body.has_doubts |= !is_code;
            } else if !self.body.has_doubts || !self.search_gaps() {
                return;
            }
        }
    }

    fn add_piece(&mut self, range: Range<u64>) -> Option<()> {
        let pieces = &mut self.body.pieces;
        let len = range.end.checked_sub(range.start)?;
        let total = pieces.iter().map(|piece| piece.bytes.len() as u64).fold(len, u64::saturating_add);
        (pieces.len() < MAX_PIECES && total <= MAX_BYTES).then_some(())?;
        let bytes = self.image.read(range.clone())?;
        match self.image.landing_pads(&range) {
            Some(pads) => self.landing_pads.extend(pads.into_iter().rev()),
            None => self.body.has_doubts = true,
        }
        pieces.push(Piece { range, bytes });
        Some(())
    }

    /// Whether an instruction starts there. Its piece becomes one of the function's.
    fn enters(&mut self, address: u64) -> bool {
        if !self.body.holds(address) {
            self.image.piece_around(address).and_then(|range| self.add_piece(range));
        }
        self.body.is_boundary(address)
    }

    fn visit(&mut self, address: u64, from: Option<u64>) {
        if !self.body.reached.contains_key(&address) {
            let Some(instruction) = self.body.sweep(address).next().filter(|one| !one.is_invalid()) else {
                return self.body.has_doubts = true;
            };
            self.body.reached.insert(address, Node { instruction, predecessors: Vec::new(), successors: Vec::new() });
            self.go_on_from(&instruction);
        }
        let Some(from) = from else { return };
        self.body.reached.entry(address).and_modify(|node| node.predecessors.push(from));
        self.body.reached.entry(from).and_modify(|node| node.successors.push(address));
    }

    fn go_on_from(&mut self, one: &Instruction) {
        let (here, next) = (one.ip(), one.next_ip());
        let Some(piece) = self.body.piece_range(here).cloned() else { return };
        self.body.taken.extend(address_taken(one, !self.image.is_position_independent()));
        if let Some(target) = jump_target(one) {
            if self.body.holds(target) || self.enters(target) {
                self.pending.push((target, Some(here)));
            } else {
                self.body.escapes.insert(here);
            }
        }
        self.indirect_jumps.extend((one.flow_control() == FlowControl::IndirectBranch).then_some(here));
        let comeback = match callee(one) {
            // It may be a subroutine, or a way to get the address of the data that follows.
            Some(label) if label != piece.start && piece.contains(&label) => {
                self.pending.push((label, Some(here)));
                Comeback::Unknown
            }
            Some(callee) => self.image.comeback(callee),
            // A handler of the trap may go on.
            None if one.mnemonic() == Mnemonic::Int3 => Comeback::Unknown,
            None if falls_through(one) => Comeback::Usual,
            None => Comeback::Never,
        };
        match comeback {
            Comeback::Never => {}
            Comeback::Unknown => self.body.has_doubts = true,
            Comeback::Usual if next == piece.end && (is_call(one) || is_padding(one)) => {}
            Comeback::Usual if next == piece.end && !self.enters(next) => self.body.has_hidden_exits = true,
            Comeback::Usual if self.body.sweep(next).next().is_some_and(|next| self.body.covers_data(&next)) => {
                self.body.has_doubts = true;
            }
            Comeback::Usual => {
                self.fallen_to.push(next);
                self.pending.push((next, Some(here)));
            }
        }
    }

    fn follow_indirect(&mut self, jump: u64, may_search: bool) {
        // A table's end is seldom certain.
        self.body.has_doubts = true;
        let mut is_resolved = false;
        if let Some(table) = may_search.then(|| self.body.jump_table(jump, self.image)).flatten() {
            self.body.tables.push(table.bytes);
            for target in table.targets {
                if !self.enters(target) {
                    break;
                }
                self.visit(target, Some(jump));
                is_resolved = true;
            }
        }
        // A jump from inside a frame stays in the function.
        if !is_resolved && self.image.has_frame(jump) != Some(true) {
            self.body.escapes.insert(jump);
        }
    }

    /// Looks through what has not been reached for ways out. Where an unwind table says that an instruction has just
    /// freed the frame, the next one is code, however control comes there. True if there is more to follow.
    fn search_gaps(&mut self) -> bool {
        let (mut effects, piece_count) = (Effects::new(), self.body.pieces.len());
        let (mut has_code, mut has_exits) = (false, false);
        for gap in self.body.gaps() {
            let swept = Vec::from_iter(self.body.sweep(gap.start).take_while(|one| one.ip() < gap.end));
            for one in swept.iter().filter(|one| !is_padding(one)) {
                has_code = true;
                if !is_call(one)
                    && falls_through(one)
                    && one.next_ip() < gap.end
                    && effects.writes(one, &[Register::RSP])
                    && [one.ip(), one.next_ip()].map(|at| self.image.has_frame(at)) == [Some(true), Some(false)]
                {
                    self.pending.push((one.next_ip(), None));
                }
                let outside = jump_target(one).filter(|&target| !self.body.holds(target));
                has_exits |= match (one.flow_control(), outside) {
                    _ if one.is_invalid() || one.next_ip() > gap.end => true,
                    (FlowControl::Return, _) => true,
                    (FlowControl::IndirectBranch, _) => self.image.has_frame(one.ip()) != Some(true),
                    // A cold part is searched in the same way.
                    (_, Some(target)) => self.image.has_frame(one.ip()) != Some(true) || !self.enters(target),
                    (_, None) => false,
                };
            }
        }
        let has_more = !self.pending.is_empty() || self.body.pieces.len() > piece_count;
        self.body.has_hidden_code |= has_code;
        self.body.has_hidden_exits |= has_exits && !has_more;
        has_more
    }
}
