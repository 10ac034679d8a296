//! From the points that rules name to the sites that are probed.

use std::{os::unix::fs::MetadataExt, path::Path, sync::Arc};

use dawdle_elf::{Convention, Function};

use super::{
    code::Exit,
    draft::{Draft, File, Plan},
    reads::{Arguments, Reads},
};
use crate::probes::{
    arch::{ISA, ProbePoint},
    role::Role,
    site::{Action, SavedCall, Site, Use},
    syntax::{
        cursor::Mistake,
        tree::{Point, Probe},
    },
};

impl File {
    pub fn identity(&self) -> Option<(u64, u64)> {
        self.elf.on_disk()?.metadata().ok().map(|status| (status.dev(), status.ino()))
    }

    pub(super) fn name(&self) -> String {
        self.origin.path.file_name().unwrap_or_default().to_string_lossy().into()
    }

    pub(super) fn is_for(&self, probe: &Probe) -> bool {
        let Some(wanted) = probe.file.as_deref() else { return true };
        let is_same =
            std::fs::metadata(wanted).is_ok_and(|status| Some((status.dev(), status.ino())) == self.identity());
        let rest = self.name().strip_prefix(wanted).map(|rest| rest.is_empty() || rest.starts_with(['.', '-']));
        is_same || self.origin.path == Path::new(wanted) || rest == Some(true)
    }
}

impl Draft<'_> {
    /// `entries` are those of all functions whose calls are requests.
    pub(super) fn add_function(
        &mut self,
        rule: usize,
        role: Role,
        probe: &Probe,
        function: &Function,
        entries: &[u64],
    ) -> Result<(), Mistake> {
        let Function { convention, .. } = *function;
        // All rules on one function share its entry, where they apply in their order.
        let keeps_arguments = self.rules_on(probe).any(|(_, other)| other.values().next().is_some());
        let Some(entry) = self.code.entry(function, keeps_arguments) else {
            return Err(probe.span.mistake(format!(
                "its code in {} is not safe to probe: it starts with data, or with an instruction that the kernel \
                 refuses. Probe its caller",
                self.file_name
            )));
        };
        let reads = self.reads(probe, &Arguments::Registers(convention))?;
        if role != Role::Request && matches!(probe.point, Point::Entry(_)) {
            self.add(entry, None, Action::Apply(role, rule), reads);
            return Ok(());
        }
        let saved = self.saved_call(probe);
        let call = saved.map(|call| SavedCall { saves: true, ..call });
        self.add(entry, None, Action::Enter(rule), Reads { call, ..reads }.framed(entry));

        let exits = self.code.exits(function, entry, if role == Role::Request { entries } else { &[] });
        let needs_callers = !exits.are_all || exits.places.iter().any(|(_, exit)| *exit == Exit::Escape);
        let returns = if needs_callers { self.code.returns_from(function) } else { Vec::new() };
        let probed: Arc<[u64]> = returns.iter().map(|place| place.address).collect();
        let bare = Reads::bare(convention);
        let with_return_address =
            |place: ProbePoint| Reads { key: Some((ISA.return_address)(place.depth)), ..bare.clone() }.framed(place);
        if !exits.are_all {
            self.add(entry, None, Action::CheckCaller(rule, probed.clone()), with_return_address(entry));
        }
        for (place, exit) in exits.places {
            match exit {
                Exit::Return if probe.reads_at_return() => self.add_exit(rule, probe, place, convention)?,
                Exit::Return => {
                    let place = self.code.before_return(function, place.address).unwrap_or(place);
                    self.add_exit(rule, probe, place, convention)?;
                }
                Exit::Reenter if role == Role::Request => {
                    self.add(place, None, Action::Reenter, bare.clone().framed(place));
                }
                Exit::Reenter => {
                    let call = saved.map(|call| SavedCall { repeats: true, ..call });
                    self.add(place, None, Action::Repeat(rule), Reads { call, ..bare.clone() }.framed(place));
                }
                Exit::Escape => self.add(place, None, Action::Escape(rule, probed.clone()), with_return_address(place)),
            }
        }
        returns.into_iter().try_for_each(|place| self.add_exit(rule, probe, place, convention))
    }

    pub(super) fn add_exit(
        &mut self,
        rule: usize,
        probe: &Probe,
        place: ProbePoint,
        convention: Convention,
    ) -> Result<(), Mistake> {
        let reads = self.reads(probe, &Arguments::Saved(convention))?;
        let call = self.saved_call(probe).map(|call| SavedCall { restores: true, ..call });
        self.add(place, None, Action::Exit(rule), Reads { call, ..reads }.framed(place));
        Ok(())
    }

    /// The probes on the same function, each with its rule.
    fn rules_on(&self, probe: &Probe) -> impl Iterator<Item = (usize, &Probe)> {
        let rules = self.rules.all.iter().enumerate();
        let probes = rules.flat_map(|(index, rule)| rule.choices.iter().map(move |probe| (index, probe)));
        probes.filter(|(_, other)| other.point.name() == probe.point.name())
    }

    fn saved_call(&self, probe: &Probe) -> Option<SavedCall> {
        let (first, _) = self.rules_on(probe).next().filter(|_| probe.needs_saved_arguments())?;
        Some(SavedCall { function: first as u8, ..SavedCall::default() })
    }

    /// Uses of one instruction share a site if what they read fits.
    pub(super) fn add(&mut self, place: ProbePoint, semaphore: Option<u64>, action: Action, reads: Reads) {
        let sites = &mut self.plan.sites;
        let here = |site: &&mut Site| site.address == place.address;
        // A return that follows a call ends that call too, at another depth.
        let has_it = |site: &mut Site| {
            let frame = |known: &Use| known.frame.map(|slot| &site.fetches[usize::from(slot)]);
            site.uses.iter().any(|known| known.action == action && frame(known) == reads.frame.as_ref())
        };
        if sites.iter_mut().filter(here).any(has_it) {
            return;
        }
        if !sites.iter_mut().filter(here).any(|site| reads.add_to(site, &action)) {
            let mut site = Site::at(place, semaphore);
            reads.add_to(&mut site, &action);
            sites.push(site);
        }
    }

    pub(super) fn finish(mut self) -> Plan {
        self.plan.sites.iter_mut().for_each(|site| site.uses.sort_by(|a, b| a.action.cmp(&b.action)));
        self.plan.sites.sort_by_key(Site::begins);
        self.plan.notes.dedup();
        self.plan
    }
}
