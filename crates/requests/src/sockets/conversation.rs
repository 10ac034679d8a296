//! Both directions of a connection: which protocol it speaks, and what each transfer means.
//!
//! Where the protocol is unknown, or an answer cannot be followed, turns stand in: an answer has ended with its last
//! bytes before the next request.

use std::rc::Rc;

use dawdle_events::{Position, Transfer};

use super::{
    protocol::{Begin, Message, Protocol, Side, is_tls},
    protocols::PROTOCOLS,
    stream::{Piece, Start, Stream},
};

/// A turn's first transfers are put together, to tell the protocol by, until they have this many bytes.
const TELLING_BYTES: usize = 32;
const TLS_APPLICATION_DATA: u8 = 23;

/// What a transfer means, in order.
#[derive(Debug)]
pub enum Meaning {
    Told(Message, Start),
    /// A turn has begun in an unknown protocol.
    Turn(Begin, Start),
    /// That turn has turned out to be something else.
    NoTurn,
    /// The answers so far may be all there is.
    MayBeOver,
    /// If so, they were.
    Settled,
    /// Requests may have passed unseen.
    Unparsed,
    /// Transfers were lost, and so nothing is known of the requests that were open.
    Lost,
}

#[derive(Default)]
pub struct Conversation {
    protocol: Option<Box<dyn Protocol>>,
    streams: [Stream; 2],
    last_side: Option<Side>,
    /// By side, TCP's next sequence number.
    next: [Option<u32>; 2],
    /// While the protocol is unknown, the first bytes of the turn, if there are only a few.
    opening: Option<(Vec<u8>, Start)>,
    pub is_tls: bool,
    pub is_opaque: bool,
    told: Vec<(Message, Start)>,
}

impl Conversation {
    pub fn is_understood(&self) -> bool {
        self.protocol.is_some()
    }

    pub fn is_multiplexed(&self) -> bool {
        self.protocol.as_ref().is_some_and(|protocol| protocol.is_multiplexed())
    }

    pub fn bytes(&self) -> usize {
        self.streams.iter().map(Stream::bytes).sum::<usize>()
            + self.protocol.as_ref().map_or(0, |protocol| protocol.bytes())
    }

    /// Starts over, as with a connection that is new to the recording.
    pub fn forget(&mut self) {
        *self = Conversation { is_tls: self.is_tls, is_opaque: self.is_opaque, ..Conversation::default() };
    }

    /// For ciphertext, from the middle of a request on.
    pub fn of_ciphertext() -> Conversation {
        Conversation { is_tls: true, ..Conversation::default() }
    }

    /// `place` names the requests of an unknown protocol.
    pub fn hear(&mut self, side: Side, transfer: &Transfer, place: &Rc<str>, out: &mut Vec<Meaning>) {
        if self.is_opaque {
            return;
        }
        if transfer.is_after_loss {
            (self.streams, self.next, self.last_side) = ([Stream::lost(), Stream::lost()], [None; 2], None);
            out.push(Meaning::Lost);
        }
        let is_plaintext = transfer.session.is_some();
        let sequence = if let Position::Tcp(sequence) = transfer.position { Some(sequence) } else { None };
        let start = Start {
            arrived: transfer.arrived.unwrap_or(transfer.time),
            read: transfer.time,
            sequence: sequence.unwrap_or(0),
        };
        let piece = Piece { head: transfer.head(), missing: transfer.missing(), start };
        let expected =
            std::mem::replace(&mut self.next[side as usize], sequence.map(|at| at.wrapping_add(transfer.length)));
        // Bytes that `splice` took. The end of a stream has a number too.
        let skipped = expected
            .zip(sequence)
            .map(|(expected, at)| at.wrapping_sub(expected))
            .filter(|gap| !is_plaintext && (2..1 << 31).contains(gap));
        let is_new_turn = self.last_side.replace(side) != Some(side);
        if self.protocol.is_some() && side == Side::Request && is_new_turn && is_tls(piece.head) {
            self.protocol = None;
        }
        if self.protocol.is_none() {
            return self.hear_unknown(side, piece, is_new_turn, place, out);
        }
        if let Some(gap) = skipped.filter(|_| !self.streams[side as usize].is_lost) {
            self.feed(side, Piece { head: &[], missing: gap.into(), start }, out);
        }
        self.hear_known(side, piece, transfer.tail(), is_new_turn, out);
    }

    fn hear_known(&mut self, side: Side, piece: Piece<'_>, tail: &[u8], is_new_turn: bool, out: &mut Vec<Meaning>) {
        let Some(protocol) = &mut self.protocol else { return };
        let is_multiplexed = protocol.is_multiplexed();
        if side == Side::Request && is_new_turn && !is_multiplexed && self.streams[Side::Answer as usize].is_lost {
            out.push(Meaning::Settled);
            // The protocol forgets what it was owed.
            self.streams[Side::Request as usize].is_lost |= protocol.resume(Side::Request, piece.head);
        }
        let stream = &mut self.streams[side as usize];
        if stream.is_lost && (is_new_turn || is_multiplexed) && protocol.resume(side, piece.head) {
            *stream = Stream::default();
        }
        if !stream.is_lost {
            self.feed(side, piece, out);
        }
        if let (Side::Answer, true, Some(protocol)) = (side, self.streams[side as usize].is_lost, &mut self.protocol) {
            let mut found = Vec::new();
            if protocol.finish_by_tail(tail, &mut found) {
                self.streams[side as usize] = Stream::default();
                out.extend(found.into_iter().map(|message| Meaning::Told(message, piece.start)));
            } else {
                out.push(Meaning::MayBeOver);
            }
        }
    }

    fn feed(&mut self, side: Side, piece: Piece<'_>, out: &mut Vec<Meaning>) {
        let Some(protocol) = &mut self.protocol else { return };
        let is_followed = self.streams[side as usize].feed(&mut **protocol, side, piece, &mut self.told);
        // What a server says of its transaction holds for the requests that it ends in the same breath.
        self.told.sort_by_key(|(message, _)| !matches!(message, Message::Transaction(_)));
        self.is_opaque |= self.told.iter().any(|(message, _)| *message == Message::Opaque);
        let has_begun = self.told.iter().any(|(message, _)| matches!(message, Message::Begin(_)));
        out.extend(self.told.drain(..).map(|(message, start)| Meaning::Told(message, start)));
        out.extend(
            (!is_followed && side == Side::Request && has_begun && piece.missing > 0).then_some(Meaning::Unparsed),
        );
    }

    fn hear_unknown(
        &mut self,
        side: Side,
        piece: Piece<'_>,
        is_new_turn: bool,
        place: &Rc<str>,
        out: &mut Vec<Meaning>,
    ) {
        let earlier = self.opening.take().filter(|_| !is_new_turn);
        if side == Side::Request && is_new_turn {
            out.push(Meaning::Settled);
        }
        if is_new_turn || earlier.is_some() {
            let (mut bytes, start) = earlier.unwrap_or((Vec::new(), piece.start));
            bytes.extend(piece.head);
            self.is_tls |= is_tls(&bytes);
            self.protocol = PROTOCOLS.iter().filter(|_| !self.is_tls).find_map(|recognise| recognise(side, &bytes));
            if self.protocol.is_some() {
                out.extend((!is_new_turn).then_some(Meaning::NoTurn));
                self.streams = Default::default();
                return self.hear_known(side, Piece { head: &bytes, start, ..piece }, &[], is_new_turn, out);
            }
            self.opening =
                (bytes.len() < TELLING_BYTES && piece.missing == 0 && !self.is_tls).then_some((bytes, start));
        }
        match side {
            Side::Answer => out.push(Meaning::MayBeOver),
            Side::Request if !is_new_turn => {}
            Side::Request if !self.is_tls => out.push(Meaning::Turn(Begin::named(place.clone()), piece.start)),
            Side::Request if piece.head.first() == Some(&TLS_APPLICATION_DATA) => {
                out.push(Meaning::Turn(Begin::named(format!("TLS on {place}")), piece.start));
            }
            // The handshake.
            Side::Request => {}
        }
    }
}
