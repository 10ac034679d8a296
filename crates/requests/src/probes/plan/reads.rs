//! From a probe's values to what an engine fetches.

use std::sync::Arc;

use dawdle_elf::{Convention, Usdt};

use super::draft::Draft;
use crate::{
    names::Style,
    probes::{
        arch::{ISA, Isa, ProbePoint},
        fetch::{Fetch, MAX_FETCHES, MAX_STEPS, Operation, Step},
        site::{Action, Naming, SavedCall, Site, Slot, Use},
        syntax::{
            cursor::Mistake,
            tree::{Name, Point, Probe, Root, Term, Test, Value},
        },
    },
};

/// In a goroutine.
const STACK_TOP: i64 = 8;

pub enum Arguments<'a> {
    Registers(Convention),
    /// At a return, as they were at the entry.
    Saved(Convention),
    Usdt(&'a Usdt),
}

/// A [`Use`] that has no site yet.
#[derive(Clone)]
pub struct Reads {
    pub frame: Option<Fetch>,
    pub is_go: bool,
    pub key: Option<Fetch>,
    pub conditions: Vec<(Option<Fetch>, Test)>,
    pub naming: Naming,
    /// Each is a number, or a text's start and perhaps its length.
    pub names: Vec<Vec<Fetch>>,
    pub call: Option<SavedCall>,
}

impl Probe {
    /// Whether it can only apply at the return itself.
    pub fn reads_at_return(&self) -> bool {
        self.names_at_return() || self.values().any(|value| self.reads_late(value))
    }

    /// Whether its arguments have to be kept until the return.
    pub fn needs_saved_arguments(&self) -> bool {
        let names = self.names.iter().flat_map(Name::values).filter(|_| self.names_at_return());
        names.chain(self.values().filter(|value| self.reads_late(value))).any(|value| !value.is_returned())
    }

    fn reads_late(&self, value: &Value) -> bool {
        matches!(self.point, Point::Return(_)) && (value.is_returned() || value.terms.contains(&Term::Load))
    }

    fn names_at_return(&self) -> bool {
        self.names.iter().any(|name| match name {
            Name::Fixed(_) => false,
            Name::Number(value) => self.reads_late(value),
            Name::Text { .. } => matches!(self.point, Point::Return(_)),
        })
    }
}

impl Reads {
    pub fn bare(convention: Convention) -> Reads {
        let is_go = convention == Convention::Go;
        let (frame, key, conditions, names, call) = Default::default();
        Reads { frame, is_go, key, conditions, naming: Naming::Nothing, names, call }
    }

    pub fn framed(self, place: ProbePoint) -> Reads {
        let call = self.call.map(|call| SavedCall { depth: place.depth, is_go: self.is_go, ..call });
        Reads { frame: Some(Fetch::of(ISA.sp, place.depth)), call, ..self }
    }

    /// False if it does not fit beside what the site reads already.
    pub fn add_to(&self, site: &mut Site, action: &Action) -> bool {
        let mut fetches = site.fetches.clone();
        let mut slot = |fetch: &Fetch| {
            fetches.iter().position(|known| known == fetch).unwrap_or_else(|| {
                fetches.push(fetch.clone());
                fetches.len() - 1
            }) as Slot
        };
        let goroutine = [Fetch::of(ISA.goroutine, 0), Fetch::of(ISA.goroutine, STACK_TOP).loaded()];
        let names = Vec::from_iter(self.names.iter().map(|name| Vec::from_iter(name.iter().map(&mut slot))));
        let used = Use {
            action: action.clone(),
            frame: self.frame.as_ref().map(&mut slot),
            goroutine: self.is_go.then(|| (slot(&goroutine[0]), slot(&goroutine[1]))),
            key: self.key.as_ref().map(&mut slot),
            conditions: self.conditions.iter().map(|(fetch, test)| (fetch.as_ref().map(&mut slot), *test)).collect(),
            naming: match &self.naming {
                Naming::Number(_, fallback) => Naming::Number(names[0][0], fallback.clone()),
                naming => naming.clone(),
            },
        };
        let like = if let Naming::Text { like, .. } = &self.naming { Some(like) } else { None };
        let texts = Vec::from_iter(names.iter().filter(|_| like.is_some()).map(|name| (name[0], name.get(1).copied())));
        let fits = fetches.len() <= MAX_FETCHES
            && (texts.is_empty() || site.texts.is_empty() || texts == site.texts)
            && self.call.zip(site.call).is_none_or(|(own, known)| own == known);
        if fits {
            site.call = site.call.or(self.call);
            site.fetches = fetches;
            site.texts = if texts.is_empty() { std::mem::take(&mut site.texts) } else { texts };
            site.searches |= like.is_some_and(|like| !like.is_empty());
            site.uses.push(used);
        }
        fits
    }
}

impl Draft<'_> {
    /// A probe on a return reads bare arguments at the entry, and its result and all memory at the return.
    pub fn reads(&mut self, probe: &Probe, arguments: &Arguments<'_>) -> Result<Reads, Mistake> {
        let is_return = matches!(arguments, Arguments::Saved(_));
        let is_here = |value: &Value| probe.reads_late(value) == is_return;
        let mut reads = Reads::bare(match arguments {
            Arguments::Registers(convention) | Arguments::Saved(convention) => *convention,
            Arguments::Usdt(_) => Convention::C,
        });
        for condition in probe.conditions.iter().filter(|condition| is_here(&condition.value)) {
            reads.conditions.push((self.known_fetch(&condition.value, arguments)?, condition.test));
        }
        if let Some(key) = probe.key.as_ref().filter(|key| is_here(key)) {
            reads.key = self.known_fetch(key, arguments)?;
        }
        if probe.names_at_return() == is_return {
            (reads.naming, reads.names) = self.naming(probe, arguments)?;
        }
        let mut trial = Site::at(ProbePoint::nop(0), None);
        let fits = reads.clone().framed(ProbePoint::nop(0)).add_to(&mut trial, &Action::Reenter);
        if fits { Ok(reads) } else { Err(probe.span.mistake("this probe reads too many values; leave one out")) }
    }

    fn naming(&mut self, probe: &Probe, arguments: &Arguments<'_>) -> Result<(Naming, Vec<Vec<Fetch>>), Mistake> {
        let (fallback, mut unknown, mut names) = (Arc::<str>::from(probe.point.name()), Vec::new(), Vec::new());
        for name in &probe.names {
            let fetches = name.values().into_iter().map(|value| self.fetch(value, arguments, &mut unknown));
            names.extend(fetches.collect::<Result<Option<Vec<Fetch>>, Mistake>>()?);
        }
        unknown.dedup();
        if unknown.len() > usize::from(!probe.like.is_empty()) {
            let (file, fields) = (&self.file_name, unknown.join(" or "));
            self.plan.notes.push(format!(
                "{file} has no debug information on {fields}, so its requests are all called {fallback}. Install its \
                 debug symbols, or for one field say with `like` what a name looks like"
            ));
            names.clear();
        }
        Ok(match probe.names.first().filter(|_| !names.is_empty()) {
            None => (Naming::Fixed(fallback), Vec::new()),
            Some(Name::Fixed(name)) => (Naming::Fixed(name.as_str().into()), Vec::new()),
            Some(Name::Number(_)) => (Naming::Number(0, fallback), names),
            Some(Name::Text { style, .. }) => {
                let style = if self.keeps_raw_names { Style::Plain } else { *style };
                (Naming::Text { style, like: probe.like.as_slice().into(), fallback }, names)
            }
        })
    }

    fn known_fetch(&mut self, value: &Value, arguments: &Arguments<'_>) -> Result<Option<Fetch>, Mistake> {
        let mut unknown = Vec::new();
        let fetch = self.fetch(value, arguments, &mut unknown)?;
        match unknown.first() {
            Some(field) => Err(value.span.mistake(format!(
                "{} has no debug information on {field}. Install its debug symbols, or give the offset as a number",
                self.file_name
            ))),
            None => Ok(fetch),
        }
    }

    /// `None` where this copy of the code does not have the value. Fields without an offset are added to `unknown`.
    fn fetch(
        &mut self,
        value: &Value,
        arguments: &Arguments<'_>,
        unknown: &mut Vec<String>,
    ) -> Result<Option<Fetch>, Mistake> {
        let Some(mut fetch) = self.root(value, arguments)? else {
            self.plan.notes.push(format!(
                "the compiler has put an argument out of reach in {}. Hits there have no name, and meet no condition",
                self.file_name
            ));
            return Ok(None);
        };
        let idle = Step { add: 0, adds_guess: false, operation: Operation::Narrow, bytes: 8, is_signed: false };
        let mut next = idle;
        for term in &value.terms {
            match term {
                Term::Add(by) => next.add = next.add.wrapping_add(*by as i32),
                Term::Field(structure, field) => {
                    let offset = self.offsets.entry((structure.clone(), field.clone()));
                    match offset.or_insert_with(|| self.catalog.field_offset(structure, field)) {
                        Some(offset) => next.add = next.add.wrapping_add(*offset as i32),
                        None => {
                            next.adds_guess = true;
                            unknown.push(format!("{structure}.{field}"));
                        }
                    }
                }
                Term::Load => {
                    fetch.steps.push(Step { operation: Operation::Load, ..std::mem::replace(&mut next, idle) })
                }
                // A narrow value may lie at the very end of a mapping.
                Term::Narrow(width) => match fetch.steps.last_mut().filter(|last| next == idle && last.bytes == 8) {
                    Some(last) => (last.bytes, last.is_signed) = (width.bytes, width.is_signed),
                    None => {
                        let before = std::mem::replace(&mut next, idle);
                        fetch.steps.push(Step { bytes: width.bytes, is_signed: width.is_signed, ..before });
                    }
                },
            }
        }
        fetch.steps.extend((next != idle).then_some(next));
        if fetch.steps.len() > MAX_STEPS {
            return Err(value.span.mistake(format!("a value may take {MAX_STEPS} steps, and this takes more")));
        }
        Ok(Some(fetch))
    }

    fn root(&self, value: &Value, arguments: &Arguments<'_>) -> Result<Option<Fetch>, Mistake> {
        let Root::Argument(index) = value.root else { return Ok(Some(Fetch::of(Isa::RETURNED, 0))) };
        let beyond =
            |count: usize, what: &str| value.span.mistake(format!("{what} {count} arguments, counted from arg0"));
        let registers: &[u8] = match arguments {
            Arguments::Registers(convention) | Arguments::Saved(convention) => match convention {
                Convention::Private => return Ok(None),
                Convention::C => ISA.c_arguments,
                Convention::Go => ISA.go_arguments,
            },
            Arguments::Usdt(note) => {
                let text = note.arguments.get(index).ok_or_else(|| beyond(note.arguments.len(), "this probe has"))?;
                let distance = |symbol: &str| Some(self.catalog.variable(symbol)?.wrapping_sub(note.address) as i64);
                return Ok(ISA.usdt_argument(text, distance));
            }
        };
        let register = registers.get(index).ok_or_else(|| beyond(registers.len(), "registers have only the first"))?;
        let first = if matches!(arguments, Arguments::Saved(_)) { Fetch::SAVED } else { 0 };
        Ok(Some(Fetch::of(first + register, 0)))
    }
}
