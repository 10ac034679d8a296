//! The stacks and frames that the sums name.

use std::collections::BTreeSet;

use dawdle_profile::{FrameId, Language, ModuleId, ModuleKind, ModuleNotes, Name, Sink, StackId, Writer};
use rustc_hash::FxHashMap;

use super::{
    coverage::Coverage,
    selection::{IDS_IN_A_QUERY, list},
};
use crate::{
    clickhouse::{
        ClickHouse,
        schema::{FRAMES, STACKS, Table},
        wire::Take,
    },
    error::Result,
};

#[derive(Default)]
pub struct Code {
    wanted: usize,
    /// Those of which every frame was found. Root first.
    stacks: FxHashMap<u64, Vec<u64>>,
    frames: FxHashMap<u64, Frame>,
}

struct Frame {
    path: String,
    kind: ModuleKind,
    build_id: String,
    notes: ModuleNotes,
    address: u64,
    function_start: u64,
    /// Function and file, and line.
    names: Vec<((String, String), u32)>,
    language: Language,
}

impl Code {
    pub fn ask(server: &ClickHouse, ids: impl Iterator<Item = u64>, coverage: &Coverage) -> Result<Code> {
        let look_up = |table: &Table, columns: &str, ids: &[u64], row: &mut dyn FnMut(&mut Take<'_>) -> _| {
            let from = format!("SELECT id, {columns} FROM {} WHERE {}", server.name_of(table), coverage.days());
            ids.chunks(IDS_IN_A_QUERY).try_for_each(|ids| {
                server.select(&format!("{from} AND id IN ({}) LIMIT 1 BY id", list(ids.iter().copied())), &mut *row)
            })
        };
        let ids = Vec::from_iter(BTreeSet::from_iter(ids));
        let Code { mut stacks, mut frames, .. } = Code::default();
        look_up(&STACKS, "frames", &ids, &mut |row| {
            stacks.insert(row.u64()?, row.array(Take::u64)?);
            Ok(())
        })?;
        let columns = "module, module_kind, build_id, problem, debug_package, has_debug_info, address, function_start, \
                       functions, files, lines, language";
        let frame_ids = Vec::from_iter(BTreeSet::from_iter(stacks.values().flatten().copied()));
        look_up(&FRAMES, columns, &frame_ids, &mut |row| {
            frames.insert(row.u64()?, Frame::take(row)?);
            Ok(())
        })?;
        stacks.retain(|_, stack| stack.iter().all(|id| frames.contains_key(id)));
        Ok(Code { wanted: ids.len(), stacks, frames })
    }

    /// How many stacks.
    pub fn missing(&self) -> usize {
        self.wanted.saturating_sub(self.stacks.len())
    }

    /// Gives each stack's id in the profile.
    pub fn write(&self, writer: &mut Writer<impl Sink>) -> FxHashMap<u64, StackId> {
        let mut modules = FxHashMap::<(&str, &str), ModuleId>::default();
        let mut frames = FxHashMap::<u64, FrameId>::default();
        for (&id, frame) in &self.frames {
            let module = *modules.entry((&frame.path, &frame.build_id)).or_insert_with(|| frame.write_module(writer));
            let written = writer.frame(module, frame.address, Some(frame.function_start).filter(|&start| start != 0));
            let name = |((function, file), line): &((String, String), u32)| Name {
                function: writer.string(function),
                file: writer.string(file),
                line: *line,
                ..Name::default()
            };
            let names = Vec::from_iter(frame.names.iter().map(name));
            writer.names(written, frame.language, &names);
            frames.insert(id, written);
        }
        let mut write =
            |stack: &[u64]| stack.iter().fold(StackId::EMPTY, |callers, id| writer.stack(callers, frames[id]));
        self.stacks.iter().map(|(&id, stack)| (id, write(stack))).chain([(0, StackId::EMPTY)]).collect()
    }
}

impl Frame {
    fn take(row: &mut Take<'_>) -> std::io::Result<Frame> {
        let given = |text: String| Some(text).filter(|text| !text.is_empty());
        Ok(Frame {
            path: row.text()?,
            kind: row.word(ModuleKind::ALL, ModuleKind::word, ModuleKind::Other)?.unwrap_or(ModuleKind::Other),
            build_id: row.text()?,
            notes: ModuleNotes {
                problem: given(row.text()?),
                debug_package: given(row.text()?),
                has_debug_info: row.flag()?,
            },
            address: row.u64()?,
            function_start: row.u64()?,
            names: row.array(Take::text)?.into_iter().zip(row.array(Take::text)?).zip(row.array(Take::u32)?).collect(),
            language: row.word(Language::ALL, Language::word, Language::Native)?.unwrap_or(Language::Native),
        })
    }

    fn write_module(&self, writer: &mut Writer<impl Sink>) -> ModuleId {
        let byte = |digits: &[u8]| u8::from_str_radix(str::from_utf8(digits).ok()?, 16).ok();
        let build_id = Vec::from_iter(self.build_id.as_bytes().chunks(2).map_while(byte));
        let module = writer.module(self.kind, &self.path, &build_id);
        writer.module_notes(module, &self.notes);
        module
    }
}
