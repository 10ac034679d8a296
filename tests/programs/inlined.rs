//! A trait's method, and a frame that exists only in the debug information.

use std::{hint::black_box, time::Instant};

trait Work {
    fn work(&self);
}

struct Hasher;

#[inline(never)]
fn leaf() {
    let start = Instant::now();
    while start.elapsed().as_millis() < 500 {
        black_box((0..black_box(100_000u64)).map(black_box).sum::<u64>());
    }
}

#[inline(always)]
fn folded() {
    leaf();
    black_box(());
}

impl Work for Hasher {
    #[inline(never)]
    fn work(&self) {
        folded();
    }
}

fn main() {
    black_box(&Hasher as &dyn Work).work();
    black_box(());
}
