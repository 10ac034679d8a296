//! What each call costs, with no recorder and with a thread that stands in for one.
#![allow(unsafe_code)]

#[allow(dead_code)]
#[path = "../tests/journal/reader.rs"]
mod reader;

use std::{
    future::pending,
    hint::black_box,
    pin::pin,
    sync::atomic::Ordering::SeqCst,
    task::{Context, Waker},
    thread,
    time::{Duration, Instant},
};

use dawdle::{FutureExt, Request, journal::RING_WORDS};
use reader::Reader;

/// Few enough that a ring holds all their records.
const CALLS_PER_BATCH: u64 = 5000;
const BATCHES: usize = 301;

/// The median over batches, in nanoseconds per call, which leaves out those that were preempted.
fn measure(reader: Reader, mut call: impl FnMut(u64)) -> f64 {
    let (control, is_read) = (&reader.controls[0], reader.header.is_read.load(SeqCst) != 0);
    let dropped = control.dropped.load(SeqCst);
    let mut batches = [Duration::ZERO; BATCHES];
    for batch in &mut batches {
        while is_read && control.reader.tail.load(SeqCst) != control.head.load(SeqCst) {
            thread::yield_now();
        }
        let start = Instant::now();
        (1..=CALLS_PER_BATCH).for_each(&mut call);
        *batch = start.elapsed();
    }
    assert!(!is_read || control.dropped.load(SeqCst) == dropped, "dropped records would flatter the result");
    batches.sort();
    batches[BATCHES / 2].as_nanos() as f64 / CALLS_PER_BATCH as f64
}

fn read_clock() {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a local.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
}

fn measure_all(reader: Reader) -> [(&'static str, f64); 7] {
    let mut future = pin!(pending::<()>().in_activity(u64::MAX));
    let mut context = Context::from_waker(Waker::noop());
    let whole_request = |_| {
        let request = Request::begin(black_box("GET /cart/{id}"));
        let _working = request.enter();
    };
    [
        ("an empty function", measure(reader, black_box(drop as fn(u64)))),
        ("clock_gettime", measure(reader, |_| read_clock())),
        ("set_activity", measure(reader, dawdle::set_activity)),
        ("begin", measure(reader, |id| dawdle::begin(id, black_box("GET /cart/{id}")))),
        ("end", measure(reader, dawdle::end)),
        ("a poll (2 calls)", measure(reader, |_| assert!(future.as_mut().poll(&mut context).is_pending()))),
        ("a Request (4 calls)", measure(reader, whole_request)),
    ]
}

/// Reads every word, so that the writer has to fetch the cache lines back.
fn follow(reader: Reader) {
    let control = &reader.controls[0];
    loop {
        let (tail, head) = (control.reader.tail.load(SeqCst), control.head.load(SeqCst));
        black_box((tail..head).fold(0, |sum, at| sum ^ reader.rings[0][at as usize % RING_WORDS].load(SeqCst)));
        control.reader.tail.store(head, SeqCst);
        thread::sleep(Duration::from_micros(200));
    }
}

fn main() {
    let unread = measure_all(Reader::find());
    let reader = Reader::attach();
    thread::spawn(move || follow(reader));
    let read = measure_all(reader);
    println!("{:<20}{:>12}{:>12}", "ns", "no recorder", "recorder");
    for ((name, unread), (_, read)) in unread.into_iter().zip(read) {
        println!("{name:<20}{unread:>12.1}{read:>12.1}");
    }
}
