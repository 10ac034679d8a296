//! One direction of a connection: from transfers, of which only the heads are known, to whole messages.

use super::protocol::{Message, Protocol, Side, Step};

/// A message's head that is longer is parsed as far as it goes.
const MOST_BUFFERED: usize = 1 << 15;

/// When a message's first byte arrived and was read, and its sequence number.
#[derive(Clone, Copy, Debug, Default)]
pub struct Start {
    pub arrived: u64,
    pub read: u64,
    pub sequence: u32,
}

#[derive(Default)]
pub struct Stream {
    /// The start of a message that could not be parsed yet.
    buffer: Vec<u8>,
    buffer_start: Start,
    /// Of the last message, the bytes that have not passed, and what holds once they have.
    skip: u64,
    after_skip: Vec<Message>,
    /// Kept only for its memory.
    found: Vec<Message>,
    /// Nothing is known of where the next message begins.
    pub is_lost: bool,
}

/// What is known of a transfer: its first bytes, and how many follow.
#[derive(Clone, Copy)]
pub struct Piece<'a> {
    pub head: &'a [u8],
    pub missing: u64,
    pub start: Start,
}

impl Stream {
    pub fn lost() -> Stream {
        Stream { is_lost: true, ..Stream::default() }
    }

    pub fn bytes(&self) -> usize {
        self.buffer.capacity() + self.found.capacity() * size_of::<Message>()
    }

    /// Each message comes with the start of the bytes that it was found in. False if the stream is lost by these.
    pub fn feed(
        &mut self,
        protocol: &mut dyn Protocol,
        side: Side,
        piece: Piece<'_>,
        out: &mut Vec<(Message, Start)>,
    ) -> bool {
        let (mut joined, mut missing) = (std::mem::take(&mut self.buffer), piece.missing);
        let earlier = joined.len();
        if earlier > 0 {
            joined.extend(piece.head);
        }
        let (bytes, mut at) = (if earlier > 0 { &joined[..] } else { piece.head }, 0);
        loop {
            let passed = self.skip.min((bytes.len() - at) as u64);
            let passed_unseen = (self.skip - passed).min(missing);
            (at, missing) = (at + passed as usize, missing - passed_unseen);
            self.skip -= passed + passed_unseen;
            if self.skip > 0 {
                return true;
            }
            out.extend(self.after_skip.drain(..).map(|message| (message, piece.start)));
            let rest = &bytes[at..];
            if rest.is_empty() && missing == 0 {
                return true;
            }
            let start = match at.checked_sub(earlier) {
                Some(offset) => Start { sequence: piece.start.sequence.wrapping_add(offset as u32), ..piece.start },
                None => Start { sequence: self.buffer_start.sequence.wrapping_add(at as u32), ..self.buffer_start },
            };
            let is_cut = missing > 0 || rest.len() > MOST_BUFFERED;
            let found = &mut self.found;
            let step = if rest.is_empty() { Step::Lost } else { protocol.parse(side, rest, is_cut, found) };
            let ending = found.iter().position(|message| matches!(message, Message::End(_))).unwrap_or(found.len());
            self.after_skip.extend(found.drain(ending..));
            out.extend(found.drain(..).map(|message| (message, start)));
            match step {
                Step::Took(length @ 1..) => self.skip = length,
                Step::More if !is_cut => {
                    (self.buffer, self.buffer_start) = (rest.into(), start);
                    return true;
                }
                _ => {
                    *self = Stream::lost();
                    return false;
                }
            }
        }
    }
}
