//! The shop's data, and its fault.

use std::{fmt::Write, sync::Mutex, thread, time::Duration};

const PRODUCTS: u64 = 10_000;
const ITEMS_IN_CART: usize = 200;

pub struct Index {
    prices_in_cents: Vec<u64>,
}

impl Index {
    pub fn new() -> Index {
        Index { prices_in_cents: (0..PRODUCTS).map(|product| product * 7919 % 5000 + 99).collect() }
    }

    #[inline(never)]
    pub fn rebuild(shared: &Mutex<Index>) {
        let mut index = shared.lock().unwrap();
        *index = Index::new();
        // The fault: the lock is still held.
        sync_to_disk();
    }
}

/// Stands in for an `fsync` on a busy disk, so that the example is as slow on every machine.
#[inline(never)]
fn sync_to_disk() {
    thread::sleep(Duration::from_millis(200));
    // Keeps the sleep from being a tail call, which would take this function off the stack.
    std::hint::black_box(());
}

pub struct Cart {
    prices_in_cents: Vec<u64>,
}

impl Cart {
    #[inline(never)]
    pub fn load(shared: &Mutex<Index>) -> Cart {
        let index = shared.lock().unwrap();
        Cart { prices_in_cents: index.prices_in_cents[..ITEMS_IN_CART].to_vec() }
    }

    #[inline(never)]
    pub fn render(&self) -> String {
        let mut page = String::new();
        for (item, cents) in self.prices_in_cents.iter().enumerate() {
            let _ = writeln!(page, "item {item:<4} {:>6.2}", *cents as f64 / 100.0);
        }
        page
    }
}
