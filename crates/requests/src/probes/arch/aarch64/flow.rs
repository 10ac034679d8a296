//! Following a function. Every instruction is one word, so the only doubt is which words are data.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use dawdle_unwind::arch::aarch64::instruction::{BYTES, Instruction, LR, Operation, SP};

use crate::probes::arch::isa::{Comeback, Image, MAX_BYTES, MAX_PIECES};

pub(super) struct Node {
    pub instruction: Instruction,
    pub predecessors: usize,
}

#[derive(Default)]
pub struct Body {
    pub(super) start: u64,
    /// Each with its address.
    pieces: Vec<(u64, Vec<u8>)>,
    pub(super) reached: BTreeMap<u64, Node>,
    /// The words that reached code loads.
    pub(super) data: BTreeSet<u64>,
    /// The jumps whose targets are not known or not followed, but for indirect ones inside a frame.
    pub(super) escapes: BTreeSet<u64>,
    /// Control may go where it was not followed.
    pub(super) has_doubts: bool,
    pub(super) has_hidden_exits: bool,
    pending: Vec<u64>,
}

impl Body {
    pub fn follow(range: Range<u64>, also: Option<u64>, has_doubts: bool, image: &mut dyn Image) -> Option<Body> {
        let mut body = Body { start: range.start, has_doubts, ..Body::default() };
        body.add_piece(range, image)?;
        body.pending.extend(also.into_iter().chain([body.start]));
        while !body.pending.is_empty() {
            while let Some(address) = body.pending.pop() {
                body.visit(address, image);
            }
            if body.has_doubts {
                body.search_gaps(image);
            }
        }
        Some(body)
    }

    pub(super) fn at(&self, address: u64) -> Option<&Instruction> {
        self.reached.get(&address).map(|node| &node.instruction)
    }

    fn word_at(&self, address: u64) -> Option<Instruction> {
        let in_piece = |(start, code): &(u64, Vec<u8>)| {
            Instruction::sweep(code.get(usize::try_from(address.checked_sub(*start)?).ok()?..)?, address).next()
        };
        self.pieces.iter().find_map(in_piece).filter(|_| address.is_multiple_of(BYTES))
    }

    fn add_piece(&mut self, range: Range<u64>, image: &mut dyn Image) -> Option<()> {
        let total = self
            .pieces
            .iter()
            .map(|(_, code)| code.len() as u64)
            .fold(range.end.checked_sub(range.start)?, u64::saturating_add);
        (self.pieces.len() < MAX_PIECES && total <= MAX_BYTES).then_some(())?;
        self.pieces.push((range.start, image.read(range.clone())?));
        match image.landing_pads(&range) {
            Some(pads) => self.pending.extend(pads),
            None => self.has_doubts = true,
        }
        Some(())
    }

    /// Whether there is code there. Its piece becomes one of the function's.
    fn enters(&mut self, address: u64, image: &mut dyn Image) -> bool {
        self.word_at(address).is_some()
            || image.piece_around(address).and_then(|it| self.add_piece(it, image)).is_some()
    }

    fn visit(&mut self, address: u64, image: &mut dyn Image) {
        if let Some(node) = self.reached.get_mut(&address) {
            return node.predecessors += 1;
        }
        let Some(one) = self.word_at(address).filter(|_| !self.data.contains(&address)) else { return };
        self.reached.insert(address, Node { instruction: one, predecessors: 1 });
        let mut goes_on = one.falls_through();
        match one.operation {
            Operation::Jump(target) | Operation::JumpIf(target) if self.enters(target, image) => {
                self.pending.push(target)
            }
            Operation::Jump(_) | Operation::JumpIf(_) => _ = self.escapes.insert(address),
            Operation::JumpTo(_) => {
                self.has_doubts = true;
                let is_switch = self
                    .at(address.wrapping_sub(2 * BYTES))
                    .into_iter()
                    .chain(self.at(address.wrapping_sub(3 * BYTES)))
                    .any(|before| matches!(before.operation, Operation::Address { is_page: false, .. }));
                self.escapes.extend((!is_switch && image.has_frame(address) != Some(true)).then_some(address));
            }
            Operation::Call(Some(callee)) => goes_on = image.comeback(callee) == Comeback::Usual,
            Operation::Literal { address, .. } => self.data.extend([address, address.wrapping_add(BYTES)]),
            // It is where a saved context will go on, as in `swapcontext`.
            Operation::Address { address, is_page: false, to: LR } if self.word_at(address).is_some() => {
                self.pending.push(address)
            }
            Operation::Address { address, is_page: false, .. } if self.word_at(address).is_some() => {
                self.has_doubts = true
            }
            _ => {}
        }
        let is_last = self.pieces.iter().any(|(start, code)| one.next().wrapping_sub(*start) == code.len() as u64);
        if !goes_on || is_last && (one.is_call() || one.operation == Operation::Hint) {
            return;
        }
        match self.enters(one.next(), image) {
            true => self.pending.push(one.next()),
            false => self.has_hidden_exits = true,
        }
    }

    /// Looks through what has not been reached for ways out. Where an unwind table says that an instruction has just
    /// freed the frame, the next one is code, however control comes there.
    fn search_gaps(&mut self, image: &mut dyn Image) {
        let words = self.pieces.iter().flat_map(|(start, code)| Instruction::sweep(code, *start));
        let is_unknown = |address: u64| !self.reached.contains_key(&address) && !self.data.contains(&address);
        let (mut found, mut has_exits) = (Vec::new(), false);
        for one in words.filter(|one| is_unknown(one.address)) {
            if one.writes(SP)
                && is_unknown(one.next())
                && self.word_at(one.next()).is_some()
                && [one.address, one.next()].map(|at| image.has_frame(at)) == [Some(true), Some(false)]
            {
                found.push(one.next());
            }
            let is_outside = one.target().is_some_and(|target| self.word_at(target).is_none());
            has_exits |= match one.operation {
                Operation::Return(_) => true,
                Operation::JumpTo(_) => image.has_frame(one.address) != Some(true),
                _ => is_outside && image.has_frame(one.address) != Some(true),
            };
        }
        self.has_hidden_exits |= has_exits && found.is_empty();
        self.pending = found;
    }
}
