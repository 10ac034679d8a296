//! A future that is parked until another thread has done some work.

use std::{
    future::poll_fn,
    pin::pin,
    sync::Arc,
    task::{Context, Poll, Wake},
    thread::{self, Thread},
    time::Duration,
};

use dawdle::{FutureExt, Request};

struct Unparker(Thread);

impl Wake for Unparker {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

#[inline(never)]
fn fetch_upstream() {
    thread::sleep(Duration::from_millis(300));
    std::hint::black_box(());
}

fn main() {
    let mut helper = None;
    let work = poll_fn(move |context| {
        if helper.is_some() {
            return Poll::Ready(());
        }
        let waker = context.waker().clone();
        helper = Some(thread::spawn(move || {
            fetch_upstream();
            waker.wake();
        }));
        Poll::Pending
    });
    let (mut future, waker) =
        (pin!(work.in_request(Request::begin("proxy"))), Arc::new(Unparker(thread::current())).into());
    while future.as_mut().poll(&mut Context::from_waker(&waker)).is_pending() {
        thread::park();
    }
}
