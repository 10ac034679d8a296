//! `dawdle record`.

pub(crate) mod invoker;
pub(crate) mod launch;
pub(crate) mod signals;
pub(crate) mod status_line;
pub(crate) mod subject;

use std::{sync::Arc, time::Duration};

use dawdle_capture::{Error, Notice, Recorder, Settings, Status, Target};
use dawdle_elf::debuginfod;
use dawdle_text::{count, counted, fit, percent, quoted, size, time};
use invoker::Invoker;
use launch::Inheritance;
use signals::Signals;
use status_line::StatusLine;
use subject::{OWN_FAILURE, Subject};

use crate::{
    args::record::Record,
    output::{
        destination::write_error,
        file::Output,
        terminal::{self, BOLD},
    },
};

/// Returns the exit status.
pub fn run(arguments: &Record) -> anyhow::Result<u8> {
    let say = |words: String| {
        if !arguments.quiet {
            terminal::say(words);
        }
    };
    let invoker = Invoker::from_sudo().filter(|_| !arguments.keep_root);
    let inheritance = Inheritance::note_and_widen();
    let mut signals = Signals::catch()?;
    launch::refuse_to_replace(&arguments.command, &arguments.output)?;
    let output = Output::create(&arguments.output, invoker.as_ref().map(Invoker::owner))?.refuse_terminal()?;
    let is_regular = output.is_regular();

    let (target, description) = subject::describe(arguments);
    let dump = arguments
        .dump_raw
        .as_deref()
        .map(|path| Output::create(path, invoker.as_ref().map(Invoker::owner)))
        .transpose()?;
    let settings = Settings {
        engine: arguments.engine.0,
        defer: arguments.defer,
        raw_dump: dump.as_ref().map(|dump| dump.file.try_clone().map(Arc::new)).transpose()?,
        target: target.clone(),
        description: description.clone(),
        arguments: subject::command_arguments(arguments),
        frequency_hz: arguments.frequency,
        max_overhead: arguments.max_overhead,
        is_continuous: false,
        records_waits: !arguments.cpu_only,
        times_sockets: !arguments.no_socket_time,
        reads_payloads: !arguments.no_payloads,
        tls_budget: arguments.probes.budget(),
        method: arguments.unwind,
        activity_variable: arguments.activity_variable.clone(),
        probing: arguments.probes.probing(&arguments.command)?,
        search: arguments.debug.search(),
        checks_walker: arguments.check_walker,
    };
    let explain = |error| match error {
        Error::Write(error) => write_error(&arguments.output, error),
        error => error.into(),
    };
    let mut notices = Vec::new();
    let mut recorder = Recorder::start(settings, output.file.try_clone()?, &mut notices).map_err(explain)?;
    for notice in notices {
        if matches!(notice, Notice::FellBack(_)) { say(notice.to_string()) } else { terminal::warn(notice) }
    }
    recorder.take_notes().into_iter().for_each(terminal::warn_in_lines);
    if let Some(signal) = signals.next() {
        return Ok(signal.exit_status());
    }
    let mut subject = if target == Target::Children {
        match launch::spawn(&arguments.command, invoker.as_ref(), inheritance, recorder.environment(), &output) {
            Ok(child) => Subject::launched(child),
            Err((error, status)) => {
                terminal::error(&error);
                return Ok(status);
            }
        }
    } else {
        let until =
            arguments.duration.map_or("until Ctrl-C".into(), |limit| format!("for {}", time(limit.as_nanos() as u64)));
        say(format!("recording {} {until}", fit(&description, 200)));
        Subject::attached(&target)
    };
    recorder.take_priority();
    // Replacing a file can wait on the disk for long enough to fill the rings.
    let committing = std::thread::spawn(|| output.commit().and_then(|()| dump.map_or(Ok(()), Output::commit)));

    let recorded =
        record(&mut recorder, &mut subject, &mut signals, arguments).and_then(|()| finish(recorder, &mut signals));
    let outcome = recorded
        .map_err(explain)
        .map_err(|error| anyhow::anyhow!("{error}. What was recorded until then is in the file"));
    let committed = committing.join().unwrap_or_else(|_| Err(anyhow::anyhow!("the file could not be given its name")));
    let outcome = committed.and(outcome).inspect(|status| {
        if is_regular && debuginfod::Client::from_environment().is_some() {
            let renamed =
                super::name::rename(&arguments.output, &arguments.output, &arguments.debug.search(), &mut signals);
            renamed.err().iter().for_each(|error| terminal::warn(format_args!("{error:#}")));
        }
        summarise(status, arguments, say);
    });
    outcome.as_ref().err().into_iter().for_each(terminal::error);
    let status = subject.wait(&mut signals, || say("the recording has ended; waiting for the command".into()));
    Ok(if outcome.is_ok() { status } else { OWN_FAILURE })
}

fn record(
    recorder: &mut Recorder,
    subject: &mut Subject,
    signals: &mut Signals,
    arguments: &Record,
) -> Result<(), Error> {
    let mut line = match subject {
        _ if arguments.quiet => StatusLine::hidden(),
        Subject::Launched { .. } => StatusLine::below_output(),
        _ => StatusLine::at_cursor(),
    };
    loop {
        let status = recorder.status();
        let left = arguments.duration.map_or(Duration::MAX, |limit| limit.saturating_sub(status.elapsed));
        if left.is_zero()
            || subject.has_ended()
            || signals.next_or_suspend(|| line.clear()).is_some_and(|signal| subject.stops_at(signal))
        {
            return Ok(());
        }
        line.show(|| {
            let of_limit =
                arguments.duration.map(|limit| format!(" of {}", time(limit.as_nanos() as u64))).unwrap_or_default();
            let lost = if status.lost > 0 { format!(" · {} lost", count(status.lost)) } else { String::new() };
            let (seconds, bytes) = (status.elapsed.as_secs_f64(), size(status.progress.file_bytes));
            format!("recording {seconds:.1} s{of_limit} · {}{lost} · {bytes}", totals(&status, " · "))
        });
        recorder.run_for(left, &subject.fds())?;
        for note in recorder.take_notes() {
            line.clear();
            terminal::warn_in_lines(note);
        }
    }
}

fn finish(recorder: Recorder, signals: &mut Signals) -> Result<Status, Error> {
    let (mut line, mut is_cut_short) = (StatusLine::at_cursor(), false);
    let status = recorder.finish(
        &mut || {
            line.show(|| "naming the last frames · Ctrl-C skips".into());
            is_cut_short = signals.next().is_some();
            !is_cut_short
        },
        terminal::warn_in_lines,
    );
    line.clear();
    if is_cut_short {
        terminal::warn("some frames have no name yet; `dawdle name` adds those of files with a build id");
    }
    status
}

fn totals(status: &Status, separator: &str) -> String {
    let (progress, events) = (status.progress, status.progress.events.samples + status.progress.events.waits);
    let mut parts = vec![counted(progress.events.samples, "sample"), counted(progress.events.waits, "wait")];
    parts.extend((progress.requests > 0).then(|| counted(progress.requests, "request")));
    let stacks = events - progress.events.stackless;
    parts.extend((stacks > 0).then(|| format!("{} of stacks whole", percent(events - progress.events.cut, stacks))));
    parts.join(separator)
}

fn summarise(status: &Status, arguments: &Record, say: impl Fn(String)) {
    let (file, elapsed) = (arguments.output.to_string_lossy(), time(status.elapsed.as_nanos() as u64));
    let name = fit(&file, usize::MAX);
    say(format!("wrote {name} ({}): {elapsed}, {}", size(status.progress.file_bytes), totals(status, ", ")));
    if status.lost > 0 {
        terminal::warn(format_args!("{} lost; `dawdle stats` says why", counted(status.lost, "record")));
    }
    let argument =
        if file == crate::args::common::DEFAULT_FILE { String::new() } else { format!(" {}", quoted(&name)) };
    if let Some(name) = arguments.activity_variable.as_ref().filter(|_| !status.progress.has_found_variable) {
        terminal::warn(format_args!(
            "no recorded file has a thread-local {name} of 4 or 8 bytes among its symbols; `readelf -sW FILE | grep TLS` lists them"
        ));
    }
    let or_explain = if status.progress.requests > 0 {
        format!(", or {BOLD}dawdle explain{argument}{BOLD:#}")
    } else {
        String::new()
    };
    say(format!("next: {BOLD}dawdle report{argument}{BOLD:#}{or_explain}"));
}
