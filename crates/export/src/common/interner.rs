//! Numbering things in the order in which they are first seen.

use std::{borrow::Borrow, hash::Hash};

use rustc_hash::FxHashMap;

pub struct Interner<K> {
    ids: FxHashMap<K, u32>,
    next: u32,
}

/// A table from 0 on, whose keys can be read back in order.
pub struct Rows<K> {
    ids: Interner<K>,
    pub all: Vec<K>,
}

impl<K: Hash + Eq> Interner<K> {
    pub fn starting_at(first: u32) -> Self {
        Interner { ids: FxHashMap::default(), next: first }
    }

    /// The key's number, and whether it has only now been given.
    pub fn id<Q: Hash + Eq + ToOwned<Owned = K> + ?Sized>(&mut self, key: &Q) -> (u32, bool)
    where
        K: Borrow<Q>,
    {
        if let Some(&id) = self.ids.get(key) {
            return (id, false);
        }
        self.ids.insert(key.to_owned(), self.next);
        (self.unkeyed(), true)
    }

    /// A number for something that is not worth remembering.
    pub fn unkeyed(&mut self) -> u32 {
        self.next += 1;
        self.next - 1
    }
}

impl<K: Hash + Eq> Rows<K> {
    pub fn new() -> Self {
        Rows { ids: Interner::starting_at(0), all: Vec::new() }
    }

    pub fn id<Q: Hash + Eq + ToOwned<Owned = K> + ?Sized>(&mut self, key: &Q) -> u32
    where
        K: Borrow<Q>,
    {
        let (id, is_new) = self.ids.id(key);
        self.all.extend(is_new.then(|| key.to_owned()));
        id
    }
}
