//! Code objects, and the lines in them that frames have been at.

use std::rc::Rc;

use dawdle_events::{RuntimeFrame, RuntimeWork};
use dawdle_profile::Language;
use rustc_hash::FxHashMap;

use super::{
    layout::{HASHED_NAME_BYTES, Layout, OLD_TEXT_LENGTH, OLD_TEXT_START},
    lines::line_at,
    objects::Objects,
};
use crate::runtime::Source;

/// Of functions, and of places in them. Past it all are forgotten, and read from the live process as they are needed.
const MOST_KNOWN: usize = 100_000;
const UNKNOWN: &str = "[unknown Python function]";

struct Code {
    name: Rc<str>,
    file: Rc<str>,
    first_line: u32,
    line_table: Vec<u8>,
    has_all_lines: bool,
}

/// One process's, by address and cookie.
#[derive(Default)]
pub struct Codes {
    codes: FxHashMap<(u64, u32), Code>,
    places: FxHashMap<(u64, u32, u32), Option<Rc<Source>>>,
    markers: FxHashMap<&'static str, Rc<Source>>,
}

/// The twin of `cookie_of` in the kernel.
pub fn cookie(code: u64, Objects { layout, read }: Objects<'_>) -> Option<u32> {
    if layout.code_version != 0 {
        return read.u32(code, layout.code_version);
    }
    let mix = |hash: u64, word: u64| hash.rotate_left(23).wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(word);
    let name = read.word(code, layout.code_name)?;
    let fields = [
        read.word(code, layout.code_file)?,
        read.word(code, layout.code_lines)?,
        read.u32(code, layout.code_first_line)?.into(),
    ];
    let length = read.word(name, OLD_TEXT_LENGTH)?;
    let text = (0..HASHED_NAME_BYTES).step_by(8).map(|at| match length.saturating_sub(at.into()).min(8) {
        0 => 0,
        bytes => read.word(name, OLD_TEXT_START + at).unwrap_or(0) << (64 - 8 * bytes),
    });
    Some((mix(fields.into_iter().chain(text).fold(name, mix), 0) >> 32) as u32)
}

impl Code {
    fn read(code: u64, objects: Objects<'_>) -> Option<Code> {
        let (Layout { code_name, code_file, code_lines, code_first_line, object_type, .. }, read) =
            (objects.layout, objects.read);
        let (name, file) = (read.pointer(code, *code_name)?, read.pointer(code, *code_file)?);
        // A freed object's fields lead to anything but two strings.
        (read.pointer(name, *object_type)? == read.pointer(file, *object_type)?).then_some(())?;
        let (line_table, has_all_lines) =
            read.pointer(code, *code_lines).and_then(|table| objects.bytes(table)).unwrap_or_default();
        let (name, file) = (objects.text(name)?.into(), objects.text(file)?.into());
        Some(Code { name, file, first_line: read.u32(code, *code_first_line)?, line_table, has_all_lines })
    }
}

impl Codes {
    pub fn learn(&mut self, code: u64, cookie: u32, objects: Objects<'_>) {
        if self.codes.len().max(self.places.len()) >= MOST_KNOWN {
            (self.codes, self.places) = Default::default();
        }
        if self.codes.get(&(code, cookie)).is_none_or(|known| !known.has_all_lines) {
            self.codes.extend(Code::read(code, objects).map(|read| ((code, cookie), read)));
        }
    }

    /// `None` for a frame that Python itself does not show.
    pub fn source(
        &mut self,
        &RuntimeFrame { code, cookie: its, position, .. }: &RuntimeFrame,
        live: Objects<'_>,
    ) -> Option<Rc<Source>> {
        if code == 0 {
            return None;
        }
        if let Some(source) = self.places.get(&(code, its, position)) {
            return source.clone();
        }
        // A freed object keeps its cookie for a while, but not its strings.
        let is_alive = || live.is(code, "code") && live.read.u32(code, 0u16) != Some(0) || live.layout.is_free_threaded;
        if self.codes.get(&(code, its)).is_none_or(|known| !known.has_all_lines)
            && cookie(code, live) == Some(its)
            && is_alive()
        {
            self.learn(code, its, live);
        }
        let Some(known) = self.codes.get(&(code, its)) else { return Some(self.named(UNKNOWN)) };
        let line = line_at(live.layout.minor, &known.line_table, known.first_line, position as i32)
            .filter(|_| known.has_all_lines || live.layout.minor > 9);
        // The frame through which the interpreter returns from a constructor.
        let is_hidden = known.name == known.file && &*known.name == "__init__";
        let source = (!is_hidden)
            .then(|| Source::new(Language::Python, known.name.clone(), known.file.clone(), line.unwrap_or(0)));
        self.places.insert((code, its, position), source.clone());
        source
    }

    pub fn marker(&mut self, work: RuntimeWork) -> Rc<Source> {
        self.named(match work {
            RuntimeWork::WaitsForGil(_) => dawdle_profile::marker::GIL,
            RuntimeWork::CollectsGarbage => dawdle_profile::marker::GARBAGE_COLLECTION,
        })
    }

    fn named(&mut self, name: &'static str) -> Rc<Source> {
        self.markers.entry(name).or_insert_with(|| Source::new(Language::Python, name.into(), "".into(), 0)).clone()
    }
}
