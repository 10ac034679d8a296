//! The journal's ring on a weakly ordered CPU: loom runs its two ends in every order that the memory model allows.

#[allow(dead_code)]
#[path = "../src/journal.rs"]
mod journal;

use journal::{Control, Reader};
use loom::sync::{
    Arc,
    atomic::{self, AtomicU64, Ordering::Relaxed},
};

/// A record is one word, which is its number, and the ring has room for one.
struct Ring {
    control: Control,
    word: loom::cell::UnsafeCell<u64>,
}

// SAFETY: loom fails the test if the two threads' uses of the word are not ordered, and that is what is tested.
#[allow(unsafe_code)]
unsafe impl Sync for Ring {}

#[allow(unsafe_code)]
impl Ring {
    fn new() -> Ring {
        let [head, dropped, activity, tid, tail] = [0; 5].map(AtomicU64::new);
        Ring { control: Control { head, dropped, activity, tid, reader: Reader { tail } }, word: 0.into() }
    }

    fn append(&self, number: u64) {
        let head = self.control.head.load(Relaxed);
        if self.control.has_room(head, 1, 1) {
            // SAFETY: see above.
            self.word.with_mut(|word| unsafe { *word = number });
            self.control.publish(head + 1);
        } else {
            self.control.count_dropped(|dropped| _ = dropped.fetch_add(1, Relaxed));
        }
    }

    /// The count of dropped records, and the next record.
    fn take(&self, tail: &mut u64) -> (u64, Option<u64>) {
        let (dropped, head) = self.control.dropped_and_head();
        // SAFETY: see above.
        let record = (head != *tail).then(|| self.word.with(|word| unsafe { *word }));
        *tail = head;
        self.control.free(head);
        (dropped, record)
    }
}

#[test]
fn a_record_is_whole_and_a_gap_comes_after_the_records_before_it() {
    loom::model(|| {
        let ring = Arc::new(Ring::new());
        let writer = loom::thread::spawn({
            let ring = ring.clone();
            move || (1..=3).for_each(|number| ring.append(number))
        });
        let (mut tail, mut taken) = (0, Vec::new());
        for _ in 0..2 {
            let (dropped, record) = ring.take(&mut tail);
            taken.extend(record);
            assert!(dropped == 0 || !taken.is_empty(), "a gap was seen before the record that filled the ring");
        }
        writer.join().unwrap();
        let (dropped, record) = ring.take(&mut tail);
        taken.extend(record);
        assert!(taken[0] == 1 && taken.is_sorted() && taken.len() as u64 + dropped == 3, "{taken:?}, {dropped}");
    });
}
