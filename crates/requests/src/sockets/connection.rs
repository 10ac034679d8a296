//! One socket's exchanges: the requests that it has brought to its process, or the calls that it has taken away.

use std::{collections::VecDeque, rc::Rc};

use dawdle_events::{Role, Transfer};

use super::{conversation::Conversation, protocol::Side, tls::Cipher};

/// A request or a call that has not ended.
pub struct Exchange {
    /// The protocol's.
    pub key: u32,
    /// Of the request; for a call, of the request that made it. 0 for none.
    pub activity: u64,
    /// 0 for a request.
    pub call: u64,
    /// Who read the request, or wrote the call.
    pub tid: u32,
    /// See [`Begin::target`](super::protocol::Begin::target).
    pub target: u64,
    pub name: Rc<str>,
    /// It was found by turns alone.
    pub is_turn: bool,
    /// Its thread counts as waiting for it.
    pub is_awaited: bool,
    pub is_stream: bool,
    /// When the first bytes of its answer passed.
    pub answered_at: Option<u64>,
    /// When the last did, if nothing will show whether they were all.
    pub may_be_over_at: Option<u64>,
}

pub struct Connection {
    /// Its process reads the requests and writes the answers.
    pub is_served: bool,
    pub role: Role,
    /// The peer of a call, or where requests arrive.
    pub place: Rc<str>,
    pub descriptor: Option<u32>,
    pub conversation: Conversation,
    /// The oldest first.
    pub exchanges: VecDeque<Exchange>,
    /// Its plaintext is being read, as it has been since so many pauses in that.
    pub decrypted_since: Option<u32>,
    pub cipher: Option<Cipher>,
    pub has_been_answered: bool,
    pub is_in_transaction: bool,
    pub last_at: u64,
    /// When the peer closed its end.
    pub closed_at: Option<u64>,
    /// When `/proc` is next asked whether the socket is still open.
    pub check_at: u64,
    /// `/proc` no longer had it at the last sweep, when its last transfers may still have been unread.
    pub is_gone: bool,
    /// What it counts for in the total of memory.
    pub bytes: usize,
}

impl Connection {
    pub fn new(transfer: &Transfer) -> Connection {
        let is_served = match transfer.role {
            Role::Accepted => true,
            Role::Connected => false,
            Role::Paired => !transfer.is_write,
        };
        let mut conversation = Conversation::default();
        // Pairs mostly carry a program's own wake-ups and messages.
        conversation.is_opaque = transfer.role == Role::Paired && is_served;
        Connection {
            is_served,
            role: transfer.role,
            place: transfer.address.as_deref().unwrap_or("a socket").into(),
            descriptor: None,
            conversation,
            exchanges: VecDeque::new(),
            decrypted_since: None,
            cipher: None,
            has_been_answered: false,
            is_in_transaction: false,
            last_at: transfer.time,
            closed_at: None,
            check_at: 0,
            is_gone: false,
            bytes: 0,
        }
    }

    pub fn side_of(&self, transfer: &Transfer) -> Side {
        if self.is_served == transfer.is_write { Side::Answer } else { Side::Request }
    }

    pub fn find(&mut self, key: u32) -> Option<&mut Exchange> {
        self.exchanges.iter_mut().find(|exchange| exchange.key == key)
    }

    pub fn remove(&mut self, key: u32) -> Option<Exchange> {
        self.exchanges.remove(self.exchanges.iter().position(|exchange| exchange.key == key)?)
    }

    pub fn remove_last_turn(&mut self) -> Option<Exchange> {
        self.exchanges.back().filter(|last| last.is_turn)?;
        self.exchanges.pop_back()
    }

    pub fn measure(&self) -> usize {
        size_of::<Connection>() + self.conversation.bytes() + self.exchanges.capacity() * size_of::<Exchange>()
    }
}
