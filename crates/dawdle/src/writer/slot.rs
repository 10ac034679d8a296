//! Where a thread keeps its ring.
#![allow(unsafe_code)]

use std::{
    cell::Cell,
    mem::MaybeUninit,
    sync::atomic::{
        AtomicBool,
        Ordering::{Relaxed, SeqCst},
        compiler_fence,
    },
};

use super::ring::Ring;

/// A `Cell<Option<Ring>>` that is empty when all zeros, and that a signal handler never sees half written.
pub struct RingSlot {
    ring: Cell<MaybeUninit<Ring>>,
    is_set: AtomicBool,
}

impl RingSlot {
    #[inline(always)]
    pub fn get(&self) -> Option<Ring> {
        if !self.is_set.load(Relaxed) {
            return None;
        }
        compiler_fence(SeqCst);
        // SAFETY: `is_set` is stored only after the ring.
        Some(unsafe { *self.ring.as_ptr().cast::<Ring>() })
    }

    /// The slot must be empty.
    pub fn set(&self, ring: Ring) {
        self.ring.set(MaybeUninit::new(ring));
        compiler_fence(SeqCst);
        self.is_set.store(true, Relaxed);
    }

    pub fn clear(&self) {
        self.is_set.store(false, Relaxed);
    }
}
