//! Reading a recording from end to end.

use std::io::{self, Write};

use crate::{
    error::ImportError,
    format::{container::PerfData, fields::Fields, kind::Header, records::Records, rounds::Rounds},
    importer::Importer,
    options::{ImportOptions, ImportProgress, Imported},
};

/// After this many bytes of records, progress is told, and the rings of a folder take turns.
const STEP_BYTES: usize = 256 << 10;
const RECORDS_PER_FLUSH: u64 = 1 << 16;

struct Stream {
    records: Records,
    /// Of its newest record; the last of all once it has ended.
    time: u64,
}

impl PerfData {
    /// Writes a profile to `out`.
    pub fn import(
        self,
        out: impl Write + 'static,
        options: ImportOptions,
        tell: &mut dyn FnMut(ImportProgress),
    ) -> Result<Imported, ImportError> {
        let PerfData { description, streams, total_bytes, written, is_cut, mut damage } = self;
        let mut importer = Importer::new(description, written, out, options).map_err(ImportError::Write)?;
        let mut streams = Vec::from_iter(streams.into_iter().map(|records| Stream { records, time: 0 }));
        let (mut rounds, has_rings, mut flushed_at) = (Rounds::default(), streams.len() > 1, 0);
        // Each file of a folder is in order in itself, so the one that is furthest behind goes on.
        while let Some(stream) = streams.iter_mut().filter(|stream| stream.time < u64::MAX).min_by_key(|s| s.time) {
            stream.step(&mut importer, &mut rounds, has_rings)?;
            let behind = streams.iter().map(|stream| stream.time).min().unwrap_or(u64::MAX);
            if has_rings || behind == u64::MAX {
                rounds.release_until(behind, &mut |event, record| importer.record(event, record));
            }
            let (records, events) = (importer.tally.records.iter().sum(), importer.events_so_far());
            if records >= flushed_at + RECORDS_PER_FLUSH {
                flushed_at = records;
                importer.flush().map_err(ImportError::Write)?;
            }
            let bytes = streams.iter().map(|stream| stream.records.offset()).sum();
            tell(ImportProgress::Reading { bytes, total_bytes, events });
        }
        if importer.description.events.all.is_empty() {
            return Err(ImportError::Header("its list of events is missing"));
        }
        damage.splice(..0, streams.iter_mut().flat_map(|stream| stream.records.damage(is_cut)));
        let mut keep_waiting = || {
            tell(ImportProgress::Naming);
            true
        };
        importer.finish(damage, &mut keep_waiting).map_err(ImportError::Write)
    }
}

impl Stream {
    fn step(&mut self, importer: &mut Importer, rounds: &mut Rounds, has_rings: bool) -> io::Result<()> {
        let mut bytes = 0;
        while bytes < STEP_BYTES {
            let Some((header, record)) = self.records.next()? else {
                self.time = u64::MAX;
                break;
            };
            bytes += record.len();
            importer.tally.records[header.kind as usize] += 1;
            let is_understood = match header.kind {
                crate::format::kind::FINISHED_ROUND if !has_rings => {
                    rounds.end_round(&mut |event, record| importer.record(event, record));
                    true
                }
                crate::format::kind::ATTR.. => importer.description.record(header, record).is_some(),
                _ => take(header, record, importer, rounds).map(|time| self.time = self.time.max(time)).is_some(),
            };
            importer.tally.damaged_records += u64::from(!is_understood);
            match header.kind {
                crate::format::kind::ATTR | crate::format::kind::BUILD_ID | crate::format::kind::FEATURE => {
                    importer.take_description()
                }
                crate::format::kind::EVENT_TYPE
                | crate::format::kind::EVENT_UPDATE
                | crate::format::kind::TRACING_DATA => importer.doubt_roles(),
                _ => {}
            }
        }
        Ok(())
    }
}

/// Queues one of the kernel's records, or passes it on if it has no time. Returns its time or 0, unless it is damaged.
fn take(header: Header, record: &mut [u8], importer: &mut Importer, rounds: &mut Rounds) -> Option<u64> {
    let (events, is_swapped) = (&importer.description.events, importer.description.is_swapped);
    let index = events.of_record(header.kind, Fields { rest: record, is_swapped })?;
    let event = &events.all[index];
    if is_swapped {
        crate::format::swap::to_native(header, event, record)?;
    }
    // Where only samples have times, they must stay in their places among the rest.
    let time = event.layout.parse(record)?.0.time.filter(|&time| time != u64::MAX).unwrap_or(0);
    if time != 0 && !importer.is_plausible(time) {
        return None;
    }
    if time == 0 || !event.layout.sample_id_all {
        importer.record(index, record);
    } else {
        rounds.push(time, index, record, &mut |event, record| importer.record(event, record));
    }
    Some(time)
}
