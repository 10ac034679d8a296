//! The process's one journal.
#![allow(unsafe_code)]

use std::{
    ptr,
    sync::atomic::{
        AtomicBool, AtomicPtr,
        Ordering::{AcqRel, Acquire, Relaxed, Release},
    },
};

use super::{
    kept_file,
    mapping::{Journal, JournalFile},
    socket::RecorderAddress,
    system,
};
use crate::journal::MAGIC;

static JOURNAL: AtomicPtr<Journal> = AtomicPtr::new(ptr::null_mut());
/// Whether the journal was read at the last fork. A child cannot look, since it does not inherit the mapping.
static WAS_READ_AT_FORK: AtomicBool = AtomicBool::new(false);

fn journal() -> Option<&'static Journal> {
    // SAFETY: a journal that has been published stays mapped, except in a child, which forgets it.
    unsafe { JOURNAL.load(Acquire).as_ref() }
}

/// Threads that race each make a journal and all but one discard theirs, so that none waits for another.
pub fn journal_or_create(activity_offset: u64) -> Option<&'static Journal> {
    if let Some(journal) = journal() {
        return Some(journal);
    }
    let Some(new) = JournalFile::create() else { return journal() };
    let (header, recorder) = (&new.journal.header, RecorderAddress::from_environment());
    header.activity_offset.store(activity_offset, Relaxed);
    header.created.store(system::now(), Relaxed);
    header.is_read.store(u64::from(recorder.is_some() || WAS_READ_AT_FORK.load(Relaxed)), Relaxed);
    if JOURNAL.compare_exchange(ptr::null_mut(), ptr::from_ref(new.journal).cast_mut(), AcqRel, Acquire).is_err() {
        // SAFETY: no other thread has seen it.
        unsafe { new.discard() };
        return journal();
    }
    header.magic.store(MAGIC, Release);
    kept_file::keep(&new.file);
    new.map_as_code();
    if recorder.is_some_and(|recorder| !recorder.send(&new.file)) {
        header.is_read.store(0, Relaxed);
    }
    Some(new.journal)
}

pub fn is_read() -> bool {
    journal().is_some_and(|journal| journal.header.is_read.load(Relaxed) != 0)
}

pub fn prepare_for_fork() {
    if journal().is_some() {
        WAS_READ_AT_FORK.store(is_read(), Relaxed);
    }
}

pub fn forget_journal() {
    JOURNAL.store(ptr::null_mut(), Relaxed);
    kept_file::close_inherited();
}
