//! Requests and calls, from the bytes on a process's sockets. `docs/reference/sockets.md` is the manual.
//!
//! A transfer goes to its `connection`, whose `conversation` has one of the `protocols` say what it means. `exchanges`
//! makes request events of that, and `workers` says which thread works for which. No payload byte leaves this module
//! but in a name.

mod carriers;
mod connection;
mod conversation;
mod exchanges;
mod paths;
mod protocol;
mod protocols;
mod stream;
pub(crate) mod tasks;
pub(crate) mod teller;
#[cfg(test)]
mod tests;
mod tls;
mod workers;

use std::ops::Range;

use connection::Connection;
use conversation::Conversation;
use dawdle_events::{Carried, Position, RequestChange, Transfer};
use dawdle_profile::{Activity, StackId, SubjectKind, Wake};
use exchanges::{Ending, Exchanges};
use protocol::Side;
use protocols::PROTOCOLS;
use rustc_hash::FxHashMap;
use tasks::SeenTask;
use teller::Teller;
use tls::{Cipher, Sessions};

use crate::tracker::log::Fault;

/// Of all processes' connections together. Past it, new ones are not followed, and large ones start over.
const MOST_BYTES: usize = 64 << 20;
const LARGE_BYTES: usize = 4096;
/// Where nothing else can show that an answer is over, silence for this long does.
const SILENCE_NS: u64 = 1_000_000_000;
/// Nothing tells of a `close`, so `/proc` is asked about a silent socket, less and less often.
const FIRST_CHECK_NS: u64 = 500_000_000;
const IDLE_CHECK_NS: u64 = 30_000_000_000;
const MOST_CHECKS_AT_ONCE: usize = 500;

#[derive(Default)]
pub struct ProcessSockets {
    /// By inode.
    connections: FxHashMap<u32, Connection>,
    inodes: FxHashMap<u32, u32>,
    exchanges: Exchanges,
    sessions: Sessions,
}

impl ProcessSockets {
    /// What a forked child starts with.
    pub fn for_child(&self) -> ProcessSockets {
        ProcessSockets { exchanges: self.exchanges.for_child(), ..ProcessSockets::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.connections.is_empty()
    }

    pub fn transfer(&mut self, transfer: &Transfer, teller: &mut Teller<'_>) {
        let Transfer { inode, time, .. } = *transfer;
        if let Some(session) = transfer.session {
            return self.hear_plaintext(session, transfer, teller);
        }
        if transfer.is_skipped {
            return self.exchanges.skip(time, transfer.tid, teller);
        }
        if transfer.length == 0 {
            return self.hear_end(inode, time, teller);
        }
        if let Some(descriptor) = transfer.descriptor
            && self.connections.get(&inode).is_none_or(|known| known.descriptor != Some(descriptor))
            && let Some(old) = self.inodes.insert(descriptor, inode).filter(|&old| old != inode)
            && self.connections.get(&old).is_some_and(|old| old.descriptor == Some(descriptor))
        {
            self.close(old, time, teller);
        }
        if teller.log.socket_bytes > MOST_BYTES && !self.connections.contains_key(&inode) {
            return teller.log.count(Fault::TooManyConnections);
        }
        let connection = self.connections.entry(inode).or_insert_with(|| Connection::new(transfer));
        connection.descriptor = transfer.descriptor.or(connection.descriptor);
        (connection.check_at, connection.is_gone) = (0, false);
        if connection.decrypted_since.take_if(|pauses| *pauses != teller.log.tls_pauses).is_some() {
            connection.conversation = Conversation::of_ciphertext();
        }
        if connection.decrypted_since.is_none() {
            self.exchanges.transfer(connection, transfer, teller);
        }
        if connection.decrypted_since.is_some() || connection.conversation.is_tls {
            let Transfer { is_write, arrived, position, .. } = *transfer;
            connection.cipher = connection.cipher.filter(|it| it.is_write == is_write).or(Some(Cipher {
                is_write,
                arrived,
                time,
                position,
            }));
            self.sessions.note_ciphertext(transfer);
        }
        if teller.log.socket_bytes > MOST_BYTES && connection.bytes > LARGE_BYTES {
            self.exchanges.end_all(connection, Ending::Lost, time, teller);
            connection.conversation.forget();
            connection.exchanges.shrink_to_fit();
            teller.log.count(Fault::TooManyConnections);
        }
        let bytes = connection.measure();
        teller.log.socket_bytes = teller.log.socket_bytes + bytes - std::mem::replace(&mut connection.bytes, bytes);
    }

    fn hear_plaintext(&mut self, session: u64, plaintext: &Transfer, teller: &mut Teller<'_>) {
        let Some(inode) = self.sessions.socket_of(session, plaintext, |inode| self.connections.contains_key(&inode))
        else {
            return;
        };
        let Some(connection) = self.connections.get_mut(&inode).filter(|_| !teller.log.is_tls_paused) else { return };
        let cipher = connection.cipher.take().filter(|cipher| cipher.is_write == plaintext.is_write);
        if connection.decrypted_since.is_none() {
            // The turn that is going on has to be read from its start. That may have come with the end of the handshake.
            let is_start = || PROTOCOLS.iter().any(|recognise| recognise(Side::Request, plaintext.head()).is_some());
            if connection.side_of(plaintext) != Side::Request || cipher.is_none() && !plaintext.is_write && !is_start()
            {
                return;
            }
            self.exchanges.decrypt(connection, plaintext.time, teller);
            connection.decrypted_since = Some(teller.log.tls_pauses);
        }
        let transfer = Transfer {
            inode,
            role: connection.role,
            arrived: cipher.filter(|cipher| !cipher.is_write).map(|cipher| cipher.arrived.unwrap_or(cipher.time)),
            // Without the socket's write, nothing is known that the other end has too.
            position: cipher.map_or(Position::Tcp(session as u32 ^ plaintext.time as u32), |cipher| cipher.position),
            time: cipher
                .filter(|cipher| cipher.is_write && connection.side_of(plaintext) == Side::Request)
                .map_or(plaintext.time, |cipher| cipher.time),
            ..plaintext.clone()
        };
        self.exchanges.transfer(connection, &transfer, teller);
    }

    /// A client may close its half and still wait for the answer.
    fn hear_end(&mut self, inode: u32, time: u64, teller: &mut Teller<'_>) {
        let Some(connection) = self.connections.get_mut(&inode) else { return };
        connection.closed_at.get_or_insert(time);
        self.exchanges.settle(connection, u64::MAX, teller);
        if connection.exchanges.is_empty() || !connection.is_served {
            self.close(inode, time, teller);
        }
    }

    fn close(&mut self, inode: u32, time: u64, teller: &mut Teller<'_>) {
        let Some(mut connection) = self.connections.remove(&inode) else { return };
        teller.log.socket_bytes -= connection.bytes;
        if let Some(descriptor) = connection.descriptor.filter(|descriptor| self.inodes.get(descriptor) == Some(&inode))
        {
            self.inodes.remove(&descriptor);
        }
        self.exchanges.settle(&mut connection, u64::MAX, teller);
        // When its own process closed it is not known.
        let (ending, time) =
            connection.closed_at.map_or((Ending::Lost, connection.last_at.min(time)), |at| (Ending::Abandoned, at));
        self.exchanges.end_all(&mut connection, ending, time, teller);
    }

    /// A thread has been in a wait from `since` until `time`. Gives the peer if that was for a call's answer.
    pub fn waited(
        &mut self,
        (since, time): (u64, u64),
        is_over: bool,
        tid: u32,
        subject: SubjectKind,
        teller: &mut Teller<'_>,
    ) -> Option<&str> {
        if self.connections.is_empty() && subject != SubjectKind::Events {
            return None;
        }
        // Of a wait that is going on, it is not known how many descriptors it is for.
        if is_over || self.exchanges.workers.is_loop(tid) {
            self.exchanges.workers.waited(since, time, tid, subject, teller);
        }
        self.exchanges
            .workers
            .awaited_by(tid, since)
            .filter(|_| matches!(subject, SubjectKind::Events | SubjectKind::Listener))
    }

    pub fn has_tasks(&self) -> bool {
        self.exchanges.has_tasks
    }

    /// A thread was in the task with this key, or with 0 in none. For a carried task, gives its activity.
    pub fn ran(&mut self, during: Range<u64>, tid: u32, key: u64, teller: &mut Teller<'_>) -> Option<Activity> {
        let (time, carried) = (during.start, teller.carried(key));
        if carried.is_some() || teller.hides_threads {
            let before_ns = if during.is_empty() { teller.log.period_ns / 2 } else { 0 };
            teller.requests.has_socket_requests().then_some(())?;
            return Some(Activity::from_id(self.exchanges.carriers.run(during, before_ns, tid, carried, teller)));
        }
        if let Some(is_new) = self.exchanges.note_task(tid, key, teller) {
            self.exchanges.tasks.run(time, tid, key, is_new, teller);
        } else if self.exchanges.has_tasks {
            self.exchanges.tasks.run_job(time, tid, key, teller);
        }
        // A sample that interrupts the hook at the end of a wait can be read before that wait.
        if !during.is_empty() && key != 0 && teller.follows_threads() {
            teller.requests.backdate(tid, during);
        }
        None
    }

    /// An event loop was found in a callback that no socket had called for.
    pub fn left_sockets(&mut self, time: u64, tid: u32, teller: &mut Teller<'_>) {
        self.exchanges.workers.leave_callbacks(time, tid);
        if teller.follows_threads() && teller.activity_of(tid) != 0 {
            teller.tell(time.saturating_sub(teller.log.period_ns / 2), tid, RequestChange::Activity(0));
        }
    }

    /// Whether the carried task with this key works for a request.
    pub fn follows(&mut self, time: u64, key: u64, teller: &mut Teller<'_>) -> bool {
        teller.carried(key).is_some_and(|task| self.exchanges.carriers.follows(time, task, teller))
    }

    /// Whether it is a request's own task, and no child of that.
    pub fn leads(&self, key: u64) -> bool {
        Carried::of(key).is_some_and(|task| self.exchanges.carriers.leads(task))
    }

    /// The first of the carried tasks has made the second ready, at that place.
    pub fn readied(&mut self, time: u64, tid: u32, [by, woken]: [u64; 2], stack: StackId, teller: &mut Teller<'_>) {
        let activity = Activity::from_id(self.exchanges.carriers.run(time..time, 0, tid, teller.carried(by), teller));
        if let Some(woken) = teller.carried(woken) {
            self.exchanges.carriers.ready(woken, Wake { tid, time_ns: time, activity, stack }, teller);
        }
    }

    /// The tasks that the process has at `time`.
    pub fn see_tasks(&mut self, time: u64, seen: &[SeenTask], teller: &mut Teller<'_>) {
        if teller.hides_threads {
            return seen.iter().for_each(|task| self.exchanges.carriers.see(time, task, teller));
        }
        let served = self.connections.values().filter(|connection| connection.is_served).flat_map(|it| &it.exchanges);
        let mut open = Vec::from_iter(served.map(|exchange| (exchange.target, exchange.activity)));
        open.sort_unstable_by_key(|&(_, activity)| activity);
        if teller.follows_threads() {
            self.exchanges.tasks.see(time, seen, &open, teller);
        }
    }

    /// A thread that works for `activity` has woken another of its process.
    pub fn woke(&mut self, time: u64, tid: u32, activity: u64) {
        if !self.connections.is_empty() {
            self.exchanges.workers.hand(time, tid, activity);
        }
    }

    /// `inode_of` says which socket a descriptor is now, and `is_alive` whether a thread exists.
    pub fn sweep(
        &mut self,
        time: u64,
        inode_of: impl Fn(u32) -> Option<u32>,
        is_alive: impl Fn(u32) -> bool,
        teller: &mut Teller<'_>,
    ) {
        self.close_gone(time, teller);
        let mut checks = 0;
        for (&inode, connection) in &mut self.connections {
            let silence_ns = time.saturating_sub(connection.last_at);
            if connection.conversation.is_multiplexed() || !connection.conversation.is_understood() {
                self.exchanges.settle(connection, time.saturating_sub(SILENCE_NS), teller);
            }
            let patience_ns = if connection.exchanges.is_empty() { IDLE_CHECK_NS } else { FIRST_CHECK_NS };
            if silence_ns >= patience_ns && time >= connection.check_at && checks < MOST_CHECKS_AT_ONCE {
                (connection.check_at, checks) = (time + silence_ns / 2, checks + 1);
                connection.is_gone =
                    connection.descriptor.is_some_and(|descriptor| inode_of(descriptor) != Some(inode));
            }
        }
        self.exchanges.workers.sweep(is_alive);
        self.exchanges.tasks.sweep(teller);
        self.exchanges.carriers.sweep(teller);
        self.sessions.sweep(time, |inode| self.connections.contains_key(&inode));
    }

    fn close_gone(&mut self, time: u64, teller: &mut Teller<'_>) {
        let gone = Vec::from_iter(self.connections.iter().filter(|(_, it)| it.is_gone).map(|(&inode, _)| inode));
        gone.into_iter().for_each(|inode| self.close(inode, time, teller));
    }

    /// The process or the recording is over.
    pub fn finish(&mut self, time: u64, teller: &mut Teller<'_>) {
        self.close_gone(time, teller);
        for (_, mut connection) in self.connections.drain() {
            teller.log.socket_bytes -= connection.bytes;
            self.exchanges.finish(&mut connection, time, teller);
            if let Some(closed_at) = connection.closed_at {
                self.exchanges.end_all(&mut connection, Ending::Abandoned, closed_at, teller);
            }
        }
    }
}
