//! What a file says of its recording. One that was written to a pipe says it in records, and others in sections.

use std::{ffi::OsStr, ops::RangeInclusive, os::unix::ffi::OsStrExt, path::PathBuf};

use dawdle_perf::before_nul;
use dawdle_unwind::arch::Machine;
use perf_event_open_sys::bindings as abi;

use super::{
    events::{EventType, EventTypes, MIN_ATTR_BYTES},
    fields::{Fields, text_of},
    kind::{self, HEADER_BYTES, Header},
    tracepoints::{self, Tracepoint},
};

const TRACING_DATA: u64 = 1;
const BUILD_IDS: u64 = 2;
const HOST: u64 = 3;
const RELEASE: u64 = 4;
const ARCHITECTURE: u64 = 6;
const COMMAND_LINE: u64 = 11;
const EVENT_NAMES: u64 = 12;
const SAMPLE_TIMES: u64 = 21;
const IN_FOLDER: u64 = 24;
const CLOCK: u64 = 29;
/// The features that are read.
pub(crate) const FEATURES: [u64; 10] =
    [TRACING_DATA, BUILD_IDS, HOST, RELEASE, ARCHITECTURE, COMMAND_LINE, EVENT_NAMES, SAMPLE_TIMES, IN_FOLDER, CLOCK];

pub(crate) const BUILD_ID_BYTES: usize = 20;
const HAS_BUILD_ID_LENGTH: u16 = 1 << 15;
const UPDATE_OF_NAME: u64 = 2;

pub(crate) struct BuildId {
    pub path: PathBuf,
    /// Older releases of perf fill a short one up with zeros.
    pub id: Vec<u8>,
    pub level: u8,
}

#[derive(Default)]
pub(crate) struct Description {
    pub is_swapped: bool,
    pub events: EventTypes,
    tracepoints: Vec<Tracepoint>,
    /// Those that have not been passed on yet.
    pub build_ids: Vec<BuildId>,
    pub host: Option<String>,
    pub release: Option<String>,
    pub architecture: Option<String>,
    /// perf's own.
    pub command_line: Vec<String>,
    pub sample_times: Option<RangeInclusive<u64>>,
    /// Its events watched CPUs, and not some threads.
    pub is_system_wide: bool,
    /// More records are in other files beside this one.
    pub is_in_folder: bool,
    /// What turns a record's time into nanoseconds since 1970.
    pub clock_offset: Option<u64>,
}

impl Description {
    /// `None` for a processor whose stacks cannot be walked. A cut file has only its registers to tell by.
    pub fn machine(&self) -> Option<Machine> {
        let machine = match self.architecture.as_deref() {
            Some(name) => Machine::ALL.into_iter().find(|machine| machine.abi().name == name),
            None => dawdle_perf::machine_sampling(
                self.events.all.iter().fold(0, |all, it| all | it.layout.sample_regs_user),
            ),
        };
        machine.filter(|_| !self.is_swapped)
    }

    pub fn tracepoint_of(&self, event: &EventType) -> Option<&Tracepoint> {
        let is_tracepoint = event.kind == abi::PERF_TYPE_TRACEPOINT;
        self.tracepoints.iter().find(|tracepoint| is_tracepoint && tracepoint.id == event.config)
    }

    pub fn name_of(&self, event: &EventType) -> String {
        self.tracepoint_of(event).map_or_else(|| event.name(), |tracepoint| tracepoint.name.clone())
    }

    /// Takes in one of the records that perf itself writes. `None` if it is damaged.
    pub fn record(&mut self, header: Header, bytes: &[u8]) -> Option<()> {
        let record = Fields { rest: bytes, is_swapped: self.is_swapped };
        let mut body = record.at(HEADER_BYTES);
        match header.kind {
            kind::ATTR => {
                let len = (body.at(4).u32()? as usize).max(MIN_ATTR_BYTES);
                self.events.add(EventType::parse(body.part(len)?)?, body)?;
            }
            kind::EVENT_TYPE => {
                let config = body.u64()?;
                let mut events = self.events.all.iter_mut();
                if let Some(event) = events.find(|event| event.config == config && event.given_name.is_none()) {
                    event.given_name = name(text_of(body.rest));
                }
            }
            kind::EVENT_UPDATE if body.u64()? == UPDATE_OF_NAME => {
                if let Some(index) = self.events.with_id(body.u64()?) {
                    self.events.all[index].given_name = name(text_of(body.rest));
                }
            }
            kind::THREAD_MAP => self.is_system_wide = body.u64()? == 1 && body.u64()? as u32 == u32::MAX,
            kind::TRACING_DATA => self.feature(TRACING_DATA, record.at(header.len))?,
            kind::BUILD_ID => self.feature(BUILD_IDS, record)?,
            kind::FEATURE => self.feature(body.u64()?, body)?,
            _ => {}
        }
        Some(())
    }

    /// `None` if it is damaged.
    pub fn feature(&mut self, number: u64, mut fields: Fields<'_>) -> Option<()> {
        match number {
            // perf leaves out what it could not find.
            _ if fields.rest.is_empty() => {}
            TRACING_DATA => tracepoints::read(fields, &mut self.tracepoints)?,
            BUILD_IDS => {
                while !fields.rest.is_empty() {
                    self.build_ids.push(build_id(&mut fields)?);
                }
            }
            HOST => self.host = name(fields.counted_text()?),
            RELEASE => self.release = name(fields.counted_text()?),
            ARCHITECTURE => self.architecture = name(fields.counted_text()?),
            COMMAND_LINE => {
                self.command_line = (0..fields.u32()?).map(|_| fields.counted_text()).collect::<Option<_>>()?
            }
            EVENT_NAMES => {
                let (count, attr_len) = (fields.u32()? as usize, fields.u32()?);
                for position in 0..count {
                    let (_attr, id_count, text) = (fields.part(attr_len)?, fields.u32()?, fields.counted_text()?);
                    let first_id = fields.part(u64::from(id_count) * 8)?.u64();
                    let index = first_id.and_then(|id| self.events.with_id(id)).unwrap_or(position);
                    if let Some(event) = self.events.all.get_mut(index) {
                        event.given_name = name(text);
                    }
                }
            }
            SAMPLE_TIMES => self.sample_times = Some(fields.u64()?..=fields.u64()?).filter(|times| *times.start() > 0),
            IN_FOLDER => self.is_in_folder = true,
            CLOCK => self.clock_offset = Some(fields.at(8).u64()?.wrapping_sub(fields.at(16).u64()?)),
            _ => {}
        }
        Some(())
    }
}

fn name(text: String) -> Option<String> {
    (1..=1024).contains(&text.len()).then_some(text)
}

fn build_id(fields: &mut Fields<'_>) -> Option<BuildId> {
    let header = Header::take(fields)?;
    let mut body = fields.part(header.len.checked_sub(HEADER_BYTES)?)?;
    let (_pid, id) = (body.u32()?, body.part(BUILD_ID_BYTES + 4)?.rest);
    let len = if header.misc & HAS_BUILD_ID_LENGTH == 0 { BUILD_ID_BYTES } else { id[BUILD_ID_BYTES].into() };
    let path = OsStr::from_bytes(before_nul(body.rest)).into();
    Some(BuildId { path, id: id[..len.min(BUILD_ID_BYTES)].into(), level: header.level() })
}
