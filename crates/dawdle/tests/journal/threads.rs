//! How threads come by rings, and give them up.
#![allow(unsafe_code)]

use std::{
    sync::{Barrier, atomic::Ordering::SeqCst},
    thread,
};

use dawdle::journal::{MAGIC, RING_COUNT, kind::*};

use crate::{
    in_new_process,
    reader::{Reader, mappings},
};

#[test]
fn the_activity_is_at_the_published_offset_in_every_thread() {
    in_new_process(|| {
        let offset = Reader::find().header.activity_offset.load(SeqCst);
        let check = move |id: u64| {
            assert_eq!(dawdle::activity(), 0);
            dawdle::set_activity(id);
            let word: u64;
            // SAFETY: this reads the thread's own activity.
            unsafe {
                #[cfg(target_arch = "x86_64")]
                std::arch::asm!("mov {}, fs:[{}]", out(reg) word, in(reg) offset);
                #[cfg(target_arch = "aarch64")]
                std::arch::asm!("mrs {0}, tpidr_el0", "ldr {0}, [{0}, {1}]", out(reg) word, in(reg) offset);
            }
            assert_eq!(word, id);
        };
        check(11);
        thread::spawn(move || check(22)).join().unwrap();
    });
}

#[test]
fn the_ring_of_a_thread_that_exited_is_used_again() {
    in_new_process(|| {
        let reader = Reader::attach();
        for _ in 0..3 {
            let work = || {
                dawdle::set_activity(5);
                // SAFETY: it has no preconditions.
                unsafe { libc::gettid() as u64 }
            };
            let tid = thread::spawn(work).join().unwrap();
            assert_eq!(reader.take_kinds_and_ids(1), [(OWNER, tid), (ACTIVITY, 5), (OWNER, 0)]);
            assert_eq!((reader.controls[1].tid.load(SeqCst), reader.controls[1].activity.load(SeqCst)), (0, 0));
        }
        assert_eq!(reader.header.rings_used.load(SeqCst), 2);
    });
}

#[test]
fn a_thread_with_no_ring_is_counted_once_and_keeps_its_activity() {
    in_new_process(|| {
        let reader = Reader::attach();
        (1..RING_COUNT).for_each(|ring| reader.controls[ring].tid.store(1, SeqCst));
        let work = || {
            dawdle::begin(5, "unheard");
            dawdle::set_activity(5);
            dawdle::activity()
        };
        assert_eq!(thread::spawn(work).join().unwrap(), 5);
        assert_eq!(reader.header.threads_without_ring.load(SeqCst), 1);
    });
}

#[test]
fn threads_that_start_together_share_one_journal() {
    in_new_process(|| {
        const THREADS: usize = 16;
        let barrier = &Barrier::new(THREADS);
        let work = |id| {
            barrier.wait();
            dawdle::end(id);
            barrier.wait();
        };
        thread::scope(|scope| {
            let threads: Vec<_> = (1..=THREADS as u64).map(|id| scope.spawn(move || work(id))).collect();
            threads.into_iter().for_each(|thread| thread.join().unwrap());
        });
        let reader = Reader::find();
        assert_eq!((reader.header.magic.load(SeqCst), mappings("r-xs").len()), (MAGIC, 1));
        let mut seconds: Vec<_> = (0..THREADS).map(|ring| reader.take_kinds_and_ids(ring)[1]).collect();
        seconds.sort();
        assert!(seconds.into_iter().eq((1..=THREADS as u64).map(|id| (END, id))));
    });
}
