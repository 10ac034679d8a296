//! Pairing one process's begins with their ends.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::emitter::{Emitter, Owner, Reading};
use crate::probes::{role::Role, rules::Rules};

/// Past this many, those that have been given up are dropped.
const MANY: usize = 100_000;

#[derive(Default)]
pub struct Pairs {
    /// By group of rules.
    open: FxHashMap<(usize, Owner), (u64, Rc<str>)>,
}

impl Pairs {
    /// `runner` is the thread or the goroutine.
    pub fn apply(&mut self, rules: &Rules, index: usize, runner: Owner, reading: Reading, emitter: &mut Emitter<'_>) {
        let (rule, probe) = (&rules.all[index], &rules.all[index].choices[0]);
        let owner = if probe.key.is_some() { reading.key.map(Owner::Key) } else { Some(runner) };
        let slot = owner.map(|owner| (rule.group, owner));
        match (rule.role, slot) {
            (Role::Begin, Some(slot)) => {
                let name = reading.name.unwrap_or_else(|| probe.point.name().into());
                match self.open.get(&slot).filter(|(id, _)| emitter.is_open(*id)) {
                    Some((_, earlier)) if probe.repeats && *earlier == name => return,
                    Some(&(id, _)) if probe.repeats => emitter.end(id),
                    Some(&(id, _)) => emitter.abandon(id),
                    None if self.open.len() > MANY => self.open.retain(|_, (id, _)| emitter.is_open(*id)),
                    None => {}
                }
                if probe.excepts(&name) {
                    return;
                }
                let id = emitter.begin(slot.1, name.clone(), probe.key.is_none() || rules.follows_threads(rule.group));
                self.open.insert(slot, (id, name));
            }
            (Role::End, Some(slot)) => self.open.remove(&slot).into_iter().for_each(|(id, _)| emitter.end(id)),
            (Role::Resume, _) => emitter.turn_to(slot.and_then(|slot| self.open.get(&slot)).map_or(0, |(id, _)| *id)),
            (Role::Pause, _) => emitter.turn_to(0),
            (Role::Skip, _) => emitter.skip_next(),
            (Role::BeginTransaction, _) => emitter.set_transaction(true),
            (Role::EndTransaction, _) => emitter.set_transaction(false),
            (Role::Begin | Role::End | Role::Request, _) => {}
        }
    }

    /// The owner is gone.
    pub fn abandon(&mut self, owner: Owner, emitter: &mut Emitter<'_>) {
        if let Some((id, _)) = self.open.remove(&(0, owner)) {
            emitter.abandon(id);
        }
    }
}
