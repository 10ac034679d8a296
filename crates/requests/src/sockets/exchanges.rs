//! From what a connection's transfers mean to the events of requests and calls.

use std::{cell::RefCell, collections::VecDeque, rc::Rc};

use dawdle_events::{Origin, Position, RequestChange, Role, Transfer};
use rustc_hash::FxHashMap;

use super::{
    carriers::Carriers,
    connection::{Connection, Exchange},
    conversation::{Conversation, Meaning},
    paths::Paths,
    protocol::{Begin, Message, Side},
    stream::Start,
    tasks::Tasks,
    teller::Teller,
    workers::Workers,
};
use crate::tracker::log::Fault;

/// Of one connection. Past it, the oldest is taken to be lost.
const MOST_OPEN: usize = 4096;
/// An answer that goes on for longer is a stream or a download.
const LONGEST_ANSWER_NS: u64 = 100_000_000;
/// Further writes after this long, on a socket that has never answered, are a log and no call.
const ONE_WAY_AFTER_NS: u64 = 100_000_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Done,
    Abandoned,
    Lost,
}

/// What the connections of one process share.
#[derive(Default)]
pub struct Exchanges {
    pub workers: Workers,
    pub tasks: Tasks,
    pub carriers: Carriers,
    /// It has goroutines, or one of its threads is an event loop with tasks.
    pub has_tasks: bool,
    pub paths: Rc<RefCell<Paths>>,
    /// Once the process has made an HTTP call: by target, the requests that have not been passed on.
    unproxied: Option<FxHashMap<u64, VecDeque<u64>>>,
    /// By open request, how many of its calls have no answer yet; and how many requests have no such call.
    open_requests: FxHashMap<u64, u32>,
    without_calls: usize,
    meanings: Vec<Meaning>,
    served: Vec<u64>,
}

impl Exchanges {
    pub fn for_child(&self) -> Exchanges {
        Exchanges { paths: self.paths.clone(), ..Exchanges::default() }
    }

    pub fn transfer(&mut self, connection: &mut Connection, transfer: &Transfer, teller: &mut Teller<'_>) {
        let (side, &Transfer { time, tid, .. }) = (connection.side_of(transfer), transfer);
        let mut meanings = std::mem::take(&mut self.meanings);
        connection.conversation.hear(side, transfer, &connection.place, &mut meanings);
        let is_multiplexed = connection.conversation.is_multiplexed();
        let key = meanings.iter().find_map(|meaning| match meaning {
            Meaning::Told(Message::Replied(key, _) | Message::Progress(key) | Message::End(key), _) => Some(*key),
            _ => None,
        });
        let is_new_request = meanings.iter().any(|meaning| matches!(meaning, Meaning::Settled));
        let touched = connection.find(key.unwrap_or(0)).filter(|_| !is_new_request).map(|it| (it.activity, it.tid));
        let carried = teller.carried(transfer.task);
        let is_new_task = if carried.is_some() { None } else { self.note_task(tid, transfer.task, teller) };
        let task = Some(transfer.task).filter(|&key| key != 0 && is_new_task.is_some());
        if is_new_task.or(carried.map(|_| false)).is_none() && self.has_tasks && connection.role == Role::Connected {
            self.tasks.run_job(time, tid, transfer.task, teller);
        }
        if let Some(task) = carried {
            let answered =
                touched.filter(|_| connection.role == Role::Accepted && side == Side::Answer && !is_multiplexed);
            answered.inspect(|&(activity, _)| self.carriers.bind(time, task, activity));
            self.carriers.run(time..time, 0, tid, carried, teller);
            self.has_tasks |= teller.hides_threads && connection.role == Role::Accepted;
        }
        match touched {
            _ if carried.is_some() => {}
            _ if connection.role == Role::Accepted => {
                let served = touched.map_or(0, |(activity, _)| activity);
                self.workers.touch(time, tid, transfer.inode, served, teller);
                if let Some(key) = task.filter(|_| side == Side::Answer && served != 0) {
                    self.tasks.bind(time, key, served, true, teller);
                }
            }
            _ if side == Side::Request && is_new_task.is_some() => {
                self.tasks.run(time, tid, transfer.task, is_new_task == Some(true), teller)
            }
            // Another thread's call is only handed on from here.
            Some((activity, caller)) if side == Side::Answer && caller == tid => {
                self.workers.resume(time, tid, transfer.inode, activity, teller)
            }
            _ => {}
        }
        if side == Side::Answer && !is_multiplexed {
            self.progress(connection, 0, time, teller);
        }
        if side == Side::Request
            && !connection.is_served
            && !connection.has_been_answered
            && !connection.conversation.is_understood()
            && time - connection.last_at.min(time) > ONE_WAY_AFTER_NS
        {
            connection.exchanges.iter_mut().filter(|exchange| exchange.is_awaited).for_each(|exchange| {
                exchange.is_awaited = false;
                self.workers.end_call(exchange.tid);
            });
        }
        let known = connection.exchanges.len();
        meanings.drain(..).for_each(|meaning| self.apply(connection, meaning, transfer, teller));
        (self.meanings, connection.last_at) = (meanings, time);
        connection.has_been_answered |= side == Side::Answer;
        if connection.role == Role::Accepted {
            // Of streams that share a connection, only those that have just come are known to have the thread.
            let candidates = connection.exchanges.iter().skip(if is_multiplexed { known } else { 0 });
            let mut candidates =
                candidates.filter(|exchange| exchange.activity != 0 && exchange.may_be_over_at.is_none());
            let first = candidates.next();
            self.served.clear();
            self.served.extend(first.into_iter().chain(candidates.clone()).map(|exchange| exchange.activity));
            if let Some(task) = carried {
                match is_multiplexed {
                    true => self.served.iter().for_each(|&activity| self.carriers.offer(time, task, activity)),
                    false => {
                        self.served.first().into_iter().for_each(|&activity| self.carriers.bind(time, task, activity))
                    }
                }
                self.carriers.run(time..time, 0, tid, carried, teller);
                return;
            }
            let are_alike = candidates.all(|other| first.is_some_and(|first| first.name == other.name));
            self.workers.turn_to(time, tid, &self.served, are_alike, teller);
            if let (Some(key), &[activity], Side::Request) = (task, &self.served[..], side) {
                self.tasks.bind(time, key, activity, false, teller);
            }
        }
    }

    /// The thread has turned to a connection that is not followed for now. What it does there may be a call.
    pub fn skip(&mut self, time: u64, tid: u32, teller: &mut Teller<'_>) {
        if teller.follows_threads() && self.workers.is_loop(tid) {
            teller.tell(time, tid, RequestChange::Activity(0));
        }
    }

    /// If the thread is an event loop whose tasks are followed: whether that is another than the last.
    pub fn note_task(&mut self, tid: u32, key: u64, teller: &Teller<'_>) -> Option<bool> {
        let is_followed = |_: &bool| teller.follows_threads() && teller.requests.has_socket_requests();
        self.workers.note_task(tid, key).filter(is_followed).inspect(|_| self.has_tasks = true)
    }

    fn apply(&mut self, connection: &mut Connection, meaning: Meaning, transfer: &Transfer, teller: &mut Teller<'_>) {
        let Transfer { time, tid, .. } = *transfer;
        // For a caller, an answer is there when it has arrived.
        let passed_at = transfer.arrived.unwrap_or(time);
        let mut tell_request = |exchange: Option<&mut Exchange>, change: &dyn Fn(u64) -> RequestChange| {
            if let Some(exchange) = exchange.filter(|exchange| exchange.call == 0 && exchange.activity != 0) {
                teller.tell(time, tid, change(exchange.activity));
            }
        };
        match meaning {
            Meaning::Told(Message::Begin(begin), start) => {
                self.begin(connection, begin, false, start, transfer, teller)
            }
            Meaning::Turn(begin, start) => self.begin(connection, begin, true, start, transfer, teller),
            Meaning::Told(Message::Replied(key, reply), _) => {
                tell_request(connection.find(key), &|activity| RequestChange::Replied(activity, reply));
                self.progress(connection, key, time, teller);
            }
            Meaning::Told(Message::Progress(key), _) => self.progress(connection, key, time, teller),
            Meaning::Told(Message::Renamed(name), _) => {
                tell_request(connection.find(0), &|activity| RequestChange::Renamed(activity, name.clone()));
            }
            Meaning::Told(Message::Streams(key), _) => self.mark_stream(connection.find(key), time, teller),
            Meaning::Told(Message::End(key), _) => {
                let ended = connection.remove(key);
                ended.iter().filter(|it| it.call != 0).for_each(|call| self.workers.note_answer(tid, call.activity));
                self.end(ended, Ending::Done, passed_at, tid, teller)
            }
            Meaning::Told(Message::Abandoned(key), _) => {
                self.end(connection.remove(key), Ending::Abandoned, time, tid, teller)
            }
            Meaning::Told(Message::Transaction(is_open), _) => {
                let is_change = std::mem::replace(&mut connection.is_in_transaction, is_open) != is_open;
                if is_change && connection.is_served && teller.follows_threads() {
                    teller.tell(time, tid, RequestChange::Transaction(is_open));
                }
            }
            Meaning::Told(Message::Opaque, _) => {
                while let Some(exchange) = connection.exchanges.pop_front() {
                    self.discard(exchange, time, teller);
                }
            }
            Meaning::NoTurn => {
                if let Some(turn) = connection.remove_last_turn() {
                    self.discard(turn, time, teller);
                }
            }
            Meaning::MayBeOver => {
                let is_multiplexed = connection.conversation.is_multiplexed();
                for exchange in connection.exchanges.iter_mut().filter(|it| !is_multiplexed || it.answered_at.is_some())
                {
                    if exchange.may_be_over_at.replace(passed_at).is_none() {
                        tell_request(Some(exchange), &RequestChange::Doubtful);
                    }
                    if std::mem::take(&mut exchange.is_awaited) {
                        self.workers.end_call(exchange.tid);
                    }
                }
            }
            Meaning::Settled => self.settle(connection, u64::MAX, teller),
            Meaning::Unparsed if connection.is_served => teller.log.count(Fault::Unparsed),
            Meaning::Unparsed => {}
            Meaning::Lost => self.end_all(connection, Ending::Lost, connection.last_at, teller),
        }
    }

    fn begin(
        &mut self,
        connection: &mut Connection,
        begin: Begin,
        is_turn: bool,
        start: Start,
        transfer: &Transfer,
        teller: &mut Teller<'_>,
    ) {
        let (Begin { key, name, target, trace, is_stream }, &Transfer { time, tid, .. }) = (begin, transfer);
        if connection.exchanges.len() == MOST_OPEN {
            self.end(connection.exchanges.pop_front(), Ending::Lost, time, tid, teller);
        }
        let name = if target == 0 { name } else { self.paths.borrow_mut().generalise(name) };
        let position =
            if let Position::Tcp(_) = transfer.position { Position::Tcp(start.sequence) } else { transfer.position };
        let (mut activity, mut call, mut is_awaited) = (0, 0, false);
        if connection.is_served {
            if !teller.requests.has_own_source() {
                (activity, self.without_calls) = (teller.log.next_activity(), self.without_calls + 1);
                self.open_requests.insert(activity, 0);
                self.workers.leave_callbacks(time, tid);
                teller.tell(start.read, tid, RequestChange::Begin { activity, name: name.clone(), is_counted: true });
                if let Some(unproxied) = self.unproxied.as_mut().filter(|_| target != 0) {
                    unproxied.entry(target).or_default().push_back(activity);
                }
            }
            let origin = Origin { arrived: start.arrived, read: start.read, position, trace };
            teller.tell(time, tid, RequestChange::Received(activity, origin));
            let is_unfollowed = match teller.carried(transfer.task) {
                Some(task) => task.number == 0 || connection.conversation.is_multiplexed(),
                None => teller.hides_threads,
            };
            let marks = [
                (is_unfollowed, RequestChange::Partial(activity, true)),
                (is_stream, RequestChange::Streams(activity)),
                (is_turn && !connection.has_been_answered, RequestChange::Doubtful(activity)),
            ];
            marks
                .into_iter()
                .filter(|(holds, _)| *holds && activity != 0)
                .for_each(|(_, mark)| teller.tell(time, tid, mark));
        } else {
            (activity, call) = (self.caller(connection, transfer, target, teller), teller.log.next_activity());
            if let Some(calls) = self.open_requests.get_mut(&activity) {
                (self.without_calls, *calls) = (self.without_calls - usize::from(*calls == 0), *calls + 1);
            }
            is_awaited = !is_stream && (!is_turn || connection.has_been_answered || transfer.is_polled);
            is_awaited &= teller.carried(transfer.task).is_none();
            if is_awaited {
                self.workers.await_call(time, tid, &connection.place, !is_turn);
            }
            // What is sent one way is no call. Without TCP's numbers, only a call that is alone can find its request.
            if activity != 0 && connection.role == Role::Connected {
                let position =
                    Some(position).filter(|it| matches!(it, Position::Tcp(_)) || connection.exchanges.is_empty());
                let (name, peer) = (name.clone(), connection.place.clone());
                teller.tell(start.read, tid, RequestChange::Called { activity, call, name, peer, position });
            }
        }
        if activity != 0 && connection.conversation.is_tls {
            teller.log.tls_speakers.insert(teller.pid);
        }
        let (answered_at, may_be_over_at) = (None, None);
        let exchange = Exchange {
            key,
            activity,
            call,
            tid,
            target,
            name,
            is_turn,
            is_awaited,
            is_stream,
            answered_at,
            may_be_over_at,
        };
        connection.exchanges.push_back(exchange);
    }

    /// The request that a call is made for, or 0.
    fn caller(
        &mut self,
        connection: &Connection,
        &Transfer { time, tid, task, inode, .. }: &Transfer,
        target: u64,
        teller: &mut Teller<'_>,
    ) -> u64 {
        let is_http = target != 0 || connection.conversation.is_multiplexed() || connection.conversation.is_tls;
        let carried = teller.carried(task).map(|task| self.carriers.caller(time, task, is_http, teller));
        let current = carried.unwrap_or_else(|| teller.activity_of(tid));
        if teller.requests.has_own_source() {
            return current;
        }
        let runs_tasks = self.workers.runs_tasks(tid);
        if runs_tasks && task != 0 {
            return current;
        }
        let is_own =
            carried.map_or(teller.follows_threads() && !self.workers.is_loop(tid), |it| !teller.requests.is_task(it));
        if target != 0
            && let Some(waiting) = self.unproxied.get_or_insert_default().get_mut(&target)
            && let Some(at) =
                waiting.iter().position(|&activity| activity == current).or((!is_own || current == 0).then_some(0))
            && let Some(activity) = waiting.remove(at)
        {
            return activity;
        }
        // While a loop waits for a new connection it turns to other requests. One with tasks may put their writes off.
        let is_doubtful = !is_own && (!connection.has_been_answered || runs_tasks) && self.open_requests.len() > 1;
        // A pool gives a connection that is free again to the next request that waits for one.
        let has_waiters = self.without_calls > usize::from(self.open_requests.get(&current) == Some(&0));
        let is_doubtful = is_doubtful || !is_own && self.workers.is_in_doubt(tid, inode, has_waiters);
        carried.unwrap_or(if is_doubtful || teller.hides_threads { 0 } else { current })
    }

    /// More of an answer has passed.
    fn progress(&mut self, connection: &mut Connection, key: u32, time: u64, teller: &mut Teller<'_>) {
        let is_multiplexed = connection.conversation.is_multiplexed();
        let Some(exchange) = connection.find(key) else { return };
        exchange.may_be_over_at.take_if(|_| is_multiplexed);
        // A database sends its rows as it finds them, and is no less slow for that.
        let may_stream = exchange.target != 0 || is_multiplexed || exchange.is_turn;
        if time.saturating_sub(*exchange.answered_at.get_or_insert(time)) > LONGEST_ANSWER_NS && may_stream {
            self.mark_stream(Some(exchange), time, teller);
        }
    }

    fn mark_stream(&mut self, exchange: Option<&mut Exchange>, time: u64, teller: &mut Teller<'_>) {
        let Some(exchange) = exchange.filter(|exchange| !exchange.is_stream) else { return };
        exchange.is_stream = true;
        if std::mem::take(&mut exchange.is_awaited) {
            self.workers.end_call(exchange.tid);
        }
        if exchange.call == 0 && exchange.activity != 0 {
            teller.tell(time, exchange.tid, RequestChange::Streams(exchange.activity));
        }
    }

    /// Ends those whose answers may have been over by `until`.
    pub fn settle(&mut self, connection: &mut Connection, until: u64, teller: &mut Teller<'_>) {
        let is_over = |exchange: &Exchange| exchange.may_be_over_at.is_some_and(|time| time <= until);
        while let Some(exchange) =
            connection.exchanges.iter().position(is_over).and_then(|at| connection.exchanges.remove(at))
        {
            let (time, tid) = (exchange.may_be_over_at.unwrap_or(until), exchange.tid);
            self.end(Some(exchange), Ending::Done, time, tid, teller);
        }
    }

    pub fn end_all(&mut self, connection: &mut Connection, ending: Ending, time: u64, teller: &mut Teller<'_>) {
        while let Some(exchange) = connection.exchanges.pop_front() {
            let tid = exchange.tid;
            // Bytes of an unknown protocol that get no answer may have wanted none.
            if exchange.is_turn {
                self.discard(exchange, time, teller)
            } else {
                self.end(Some(exchange), ending, time, tid, teller)
            }
        }
    }

    /// The connection's plaintext is read from now on, and says anew what its last turn was.
    pub fn decrypt(&mut self, connection: &mut Connection, time: u64, teller: &mut Teller<'_>) {
        self.settle(connection, u64::MAX, teller);
        self.end_all(connection, Ending::Lost, time, teller);
        connection.conversation = Conversation::default();
    }

    /// The recording or the process is over. The tracker keeps what was open as that.
    pub fn finish(&mut self, connection: &mut Connection, time: u64, teller: &mut Teller<'_>) {
        self.settle(connection, u64::MAX, teller);
        if !connection.has_been_answered
            && let Some(turn) = connection.remove_last_turn()
        {
            self.discard(turn, time, teller);
        }
    }

    fn end(&mut self, exchange: Option<Exchange>, ending: Ending, time: u64, tid: u32, teller: &mut Teller<'_>) {
        let Some(exchange @ Exchange { activity: 1.., .. }) = exchange.inspect(|exchange| self.release(exchange))
        else {
            return;
        };
        let Exchange { activity, call, .. } = exchange;
        let change = match ending {
            _ if call != 0 => RequestChange::CallEnded { activity, call },
            Ending::Done => RequestChange::End(activity),
            Ending::Abandoned => RequestChange::Abandoned(activity),
            Ending::Lost => RequestChange::Lost(activity),
        };
        teller.tell(time, tid, change);
    }

    fn discard(&mut self, exchange: Exchange, time: u64, teller: &mut Teller<'_>) {
        self.release(&exchange);
        let Exchange { activity, call, tid, .. } = exchange;
        if activity != 0 {
            teller.tell(time, tid, RequestChange::Discarded { activity, call });
        }
    }

    fn release(&mut self, exchange: &Exchange) {
        if exchange.is_awaited {
            self.workers.end_call(exchange.tid);
        }
        if let Some(calls) = self.open_requests.get_mut(&exchange.activity).filter(|_| exchange.call != 0) {
            (self.without_calls, *calls) = (self.without_calls + usize::from(*calls == 1), calls.saturating_sub(1));
        }
        if exchange.call == 0 && exchange.activity != 0 {
            self.without_calls -= usize::from(self.open_requests.remove(&exchange.activity) == Some(0));
            if let Some(unproxied) = &mut self.unproxied
                && let Some(waiting) = unproxied.get_mut(&exchange.target)
            {
                waiting.retain(|&activity| activity != exchange.activity);
                if waiting.is_empty() {
                    unproxied.remove(&exchange.target);
                }
            }
        }
    }
}
