//! The end of an import: how the recording was made, its counts, and what could not be had of it.

use std::{
    io,
    time::{SystemTime, UNIX_EPOCH},
};

use dawdle_events::Input;
use dawdle_profile::{Counters, Info, counter};
use perf_event_open_sys::bindings as abi;

use super::{Importer, tally::ENGINE, waits::SUMMED};
use crate::{
    format::{events::Flag, fields::text_of, kind},
    options::Imported,
};

impl Importer {
    /// `damage` is what was found wrong with the file around its records.
    pub fn finish(mut self, mut damage: Vec<String>, keep_waiting: &mut dyn FnMut() -> bool) -> io::Result<Imported> {
        let end = self.end();
        self.scheduler.sees_every_return |= self.description.is_system_wide;
        self.scheduler.finish(end);
        // The assembler takes no sample at the very end, and cuts the open waits there.
        let open = Vec::from_iter(self.scheduler.ready.extract_if(.., |event| event.context.time > end));
        self.scheduler.ready.drain(..).for_each(|event| self.assembler.input(Input::Event(Box::new(event))));
        self.assembler.end_at(end);
        open.into_iter().for_each(|event| self.assembler.input(Input::Event(Box::new(event))));
        if self.tally.damaged_records > 0 {
            damage.push(format!("{} of its records make no sense, and were left out", self.tally.damaged_records));
        }
        let (info, notes, counters) = (self.info(), self.notes(), self.counters());
        let writer = self.assembler.writer();
        writer.info(&info);
        notes.iter().for_each(|note| writer.note(note, false));
        damage.iter().for_each(|fault| writer.note(fault, true));
        self.assembler.flush_raw_dump().map_or(Ok(()), Err)?;
        let progress = self.assembler.finish(|| counters, keep_waiting)?;
        Ok(Imported {
            samples: progress.events.samples,
            waits: progress.events.waits,
            file_bytes: progress.file_bytes,
            damage,
            kernel_problem: self.kernel_problem,
        })
    }

    fn info(&self) -> Info {
        let (description, start_ns) = (&self.description, self.start());
        let over = self.written.unwrap_or_else(SystemTime::now).duration_since(UNIX_EPOCH).unwrap_or_default();
        let by_file_time = (over.as_nanos() as u64).saturating_sub(self.end() - start_ns);
        let words = &description.command_line;
        let command = words.iter().position(|word| word == "--").and_then(|at| words[at + 1..].split_first());
        let (target, arguments) = match command {
            Some((program, arguments)) => (program.clone(), arguments),
            None if words.len() < 2 => (text_of(&self.tasks.task(None, false).process), &[][..]),
            None => (format!("perf {}", words[1]), &words[2..]),
        };
        let unknown = |text: &Option<String>| text.clone().unwrap_or("unknown".into());
        Info {
            engine: ENGINE.into(),
            target,
            arguments: arguments.join(" "),
            is_launched: command.is_some(),
            host: unknown(&description.host),
            kernel: unknown(&description.release),
            started_unix_ns: description.clock_offset.map_or(by_file_time, |offset| offset.wrapping_add(start_ns)),
            start_ns,
            period_ns: self.roles.clock_period_ns,
            has_waits: self.assembler.progress().events.waits > 0,
        }
    }

    fn counters(&self) -> Counters {
        let (mut counters, tally) = (Counters::default(), &self.tally);
        for (kind, &count) in (0..).zip(&tally.records).filter(|(_, count)| **count > 0) {
            let name = kind::name(kind).map_or_else(|| format!("TYPE_{kind}"), String::from);
            counters.set(format!("{}{name}", counter::RECORDS), count);
        }
        // Where perf asks each event for its losses at the end, those are the ones that the rings have told of.
        let mut events = self.description.events.all.iter();
        let is_told_twice = events.any(|event| event.layout.read_format & u64::from(abi::PERF_FORMAT_LOST) != 0);
        let samples = tally.lost_samples.saturating_sub(if is_told_twice { tally.lost_records } else { 0 });
        for (cause, count) in
            [("records", tally.lost_records), ("samples", samples), ("wait_ends", self.scheduler.unended)]
        {
            counters.set(format!("{}{cause}", counter::LOST), count);
        }
        counters
    }

    fn notes(&self) -> Vec<String> {
        let Importer { description, tally, roles, scheduler, .. } = self;
        let (has_waits, records) =
            (self.assembler.progress().events.waits > 0, |kind: u32| tally.records[kind as usize]);
        let architecture = description.architecture.as_deref().filter(|_| description.machine().is_none());
        let is_on_some_cpus = description.command_line.iter().take_while(|word| *word != "--");
        let is_on_some_cpus =
            is_on_some_cpus.into_iter().any(|word| word.starts_with("-C") || word.starts_with("--cpu"));
        let misses_kernel =
            description.events.all.iter().any(|event| event.is_clock() && event.is(Flag::ExcludeKernel));
        let mut notes = Vec::new();
        let mut note = |holds: bool, text: &dyn Fn() -> String| notes.extend(holds.then(text));
        note(architecture.is_some(), &|| {
            format!(
                "it was recorded on {}, whose stacks are only as the kernel found them",
                architecture.unwrap_or_default()
            )
        });
        note(tally.unwalkable_copies > 0, &|| {
            let count = tally.unwalkable_copies;
            format!(
                "copies of stacks that are not of x86-64 or AArch64 code were not walked ({count}); record with `perf record -g`"
            )
        });
        note(tally.has_sample_without_callers, &|| {
            "samples have no callers; `perf record -g` or `--call-graph dwarf` would give them".into()
        });
        note(tally.has_sample_without_ids, &|| "samples do not say which thread they are of".into());
        note(tally.has_sample_without_time, &|| "samples have no times, so only totals mean anything".into());
        note(tally.has_idle_samples, &|| "the running time of the thread swapper is that of idle CPUs".into());
        note(misses_kernel, &|| "time in the kernel was not sampled, and is not shown".into());
        note(tally.throttles > 0, &|| {
            format!("the kernel paused sampling (pauses: {}), so totals are too low; lower perf's -F", tally.throttles)
        });
        note(records(kind::AUXTRACE) > 0, &|| {
            "its hardware trace is not decoded; `perf inject --itrace` makes samples of it".into()
        });
        note(records(kind::STAT) > 0, &|| "it has the totals of `perf stat record`, which are not read".into());
        note(roles.has_useless_switches, &|| {
            "sched_switch makes no waits unless each one is recorded; write it as `-e sched:sched_switch/period=1/`"
                .into()
        });
        // A few are cut off as perf starts and stops, one CPU at a time.
        note((scheduler.unended + scheduler.ended_at_wake) * 100 > scheduler.ended, &|| {
            let (early, unended) = (scheduler.ended_at_wake, scheduler.unended);
            let fix = if scheduler.sees_every_return { "" } else { "; `perf record --switch-events` would have them" };
            format!(
                "some returns to a CPU are missing (waits ended at their wake-up: {early}; left out for want of any \
                 end: {unended}){fix}"
            )
        });
        note(has_waits && !roles.has_off_cpu && (tally.lost_records > 0 || is_on_some_cpus), &|| {
            "some switches are not in the file, so what looks like one wait may be several".into()
        });
        note(has_waits && !roles.has_off_cpu && !roles.has_wakes, &|| {
            let events = if roles.has_switch_tracepoint { "" } else { "-g -e sched:sched_switch " };
            format!("waits have no wakers; `perf record {events}-e sched:sched_waking` would give them")
        });
        note(tally.summed_waits > 0, &|| {
            let count = tally.summed_waits;
            format!(
                "the sums that --off-cpu made ({count}) are shown as waits from the start, with the label {SUMMED}=true"
            )
        });
        notes
    }
}
