//! Futures, polled by hand.

use std::{
    future::{pending, poll_fn},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
        mpsc,
    },
    task::{Context, Poll, Wake, Waker},
    thread,
};

use dawdle::{FutureExt, Request, journal::kind::*};

use crate::{in_new_process, reader::Reader};

#[derive(Default)]
struct WakeCount(AtomicUsize);

impl Wake for WakeCount {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, SeqCst);
    }
}

pub fn poll<F: Future + Unpin>(future: &mut F, waker: &Waker) -> Poll<F::Output> {
    std::pin::Pin::new(future).poll(&mut Context::from_waker(waker))
}

/// Never completes, and sends each waker that it is polled with.
fn leaking_wakers() -> (impl Future<Output = ()> + Unpin, mpsc::Receiver<Waker>) {
    let (sender, wakers) = mpsc::channel();
    let future = poll_fn(move |context| {
        sender.send(context.waker().clone()).unwrap();
        Poll::Pending
    });
    (future, wakers)
}

#[test]
fn a_request_follows_its_future_to_another_thread_and_ends_with_it() {
    in_new_process(|| {
        let reader = Reader::attach();
        let mut results = [Poll::Pending, Poll::Ready(())].into_iter();
        let mut future = poll_fn(move |_| results.next().unwrap()).in_request(Request::begin_with_id(7, "job"));
        assert!(poll(&mut future, Waker::noop()).is_pending());
        let finish = move || (poll(&mut future, Waker::noop()), future);
        assert!(thread::spawn(finish).join().unwrap().0.is_ready());
        assert_eq!(reader.take_kinds_and_ids(0), [(BEGIN, 7), (ACTIVITY, 7), (ACTIVITY, 0)]);
        assert_eq!(reader.take_kinds_and_ids(1)[1..], [(ACTIVITY, 7), (ACTIVITY, 0), (END, 7), (OWNER, 0)]);
    });
}

#[test]
fn dropping_a_future_ends_its_request() {
    in_new_process(|| {
        let reader = Reader::attach();
        drop(pending::<()>().in_request(Request::begin_with_id(7, "job")));
        assert_eq!(reader.take_kinds_and_ids(0), [(BEGIN, 7), (END, 7)]);
    });
}

#[test]
fn a_spawned_future_keeps_the_activity_it_was_made_in() {
    in_new_process(|| {
        dawdle::set_activity(7);
        let mut future = Box::pin(async { dawdle::activity() }.in_current_activity());
        dawdle::set_activity(8);
        assert_eq!((poll(&mut future, Waker::noop()), dawdle::activity()), (Poll::Ready(7), 8));
    });
}

#[test]
fn wakes_are_recorded_only_while_the_journal_is_read() {
    in_new_process(|| {
        let (future, wakers) = leaking_wakers();
        let mut future = future.in_activity(7);
        let mut poll_and_wake = |task: &Waker| {
            assert!(poll(&mut future, task).is_pending());
            let waker = wakers.recv().unwrap();
            waker.wake_by_ref();
            waker.data()
        };
        let counts: [Arc<WakeCount>; 2] = Default::default();
        let [first, second] = counts.clone().map(Waker::from);
        assert_eq!(poll_and_wake(&first), first.data());
        assert!(!Reader::find().take_kinds_and_ids(0).contains(&(WAKE, 7)));

        let reader = Reader::attach();
        assert_eq!(poll_and_wake(&first), poll_and_wake(&first), "the wrapper is kept");
        poll_and_wake(&second);
        assert_eq!(reader.take_kinds_and_ids(0), [(ACTIVITY, 7), (ACTIVITY, 0), (WAKE, 7)].repeat(3));
        assert_eq!(counts.map(|count| count.0.load(SeqCst)), [3, 1]);
    });
}
