//! `dawdle export`.

use std::{
    io::{self, BufWriter, IsTerminal, Write},
    path::Path,
};

use anyhow::ensure;
use dawdle_analysis::{Filter, View};
use dawdle_text::{quoted, size};
use flate2::{Compression, write::GzEncoder};

use crate::{
    args::export::{Export, Format},
    input::open::read_profile_for,
    output::{
        destination::{identity, write_error},
        file::Output,
        terminal,
    },
};

/// Higher levels take several times as long, for a tenth less.
const GZIP_LEVEL: u32 = 2;

pub fn run(arguments: &Export) -> anyhow::Result<()> {
    let (format, filter) = (arguments.format()?, arguments.filters.filter()?);
    let is_gzip = format == Format::Pprof || arguments.asks_for_gzip();
    let path = arguments.output.as_deref().filter(|&path| path != "-");
    let output = path.map(|path| create(path, &[&arguments.input.file])).transpose()?;
    let is_terminal = output.as_ref().map_or(io::stdout().is_terminal(), |output| output.file.is_terminal());
    ensure!(
        !(is_terminal && (is_gzip || matches!(format, Format::Perfetto | Format::Otlp))),
        "this export is binary, and would garble a terminal. Write it to a file, with -o profile{}",
        format.extension()
    );

    let view_of = if format == Format::Html { View::of_requests } else { View::new };
    let mut view = view_of(read_profile_for(&arguments.input, &filter)?, &filter);
    if format == Format::Perfetto {
        crate::input::summed::refuse(&view.profile, "Perfetto's timeline", "Export it as pprof, folded or html")?;
    }
    let mut write_to = |out: &mut dyn Write| {
        if !is_gzip {
            return write(&mut view, &filter, format, arguments, out);
        }
        let mut gzip = GzEncoder::new(out, Compression::new(GZIP_LEVEL));
        write(&mut view, &filter, format, arguments, &mut gzip)?;
        gzip.finish()?.flush()
    };
    match path.zip(output) {
        None => write_to(&mut io::stdout().lock())?,
        Some((path, output)) => {
            output.fill(write_to).map_err(|error| match error.kind() {
                // The fault of a temporary file, or a reader that has had enough.
                io::ErrorKind::Other | io::ErrorKind::BrokenPipe => error.into(),
                _ => write_error(path, error),
            })?;
            let bytes = output.is_regular().then(|| output.file.metadata()).transpose()?.map(|status| status.len());
            output.commit()?;
            if let Some(bytes) = bytes.filter(|_| io::stderr().is_terminal()) {
                let name = quoted(&path.to_string_lossy());
                terminal::say(format_args!("wrote {name} ({}){}", size(bytes), how_to_open(format, &name)));
            }
        }
    }
    warn_of_gaps(&view, format);
    Ok(())
}

pub fn create(path: &Path, profiles: &[&Path]) -> anyhow::Result<Output> {
    ensure!(
        identity(path).is_none() || profiles.iter().all(|profile| identity(path) != identity(profile)),
        "{} is the profile itself. Give -o another name",
        path.display()
    );
    Output::create(path, super::record::invoker::Invoker::from_sudo().map(|invoker| invoker.owner()))
}

fn write(view: &mut View, filter: &Filter, format: Format, arguments: &Export, out: &mut dyn Write) -> io::Result<()> {
    let (out, extras) = (&mut BufWriter::with_capacity(1 << 16, out), &arguments.with);
    match format {
        Format::Jsonl => dawdle_export::jsonl(view, arguments.lines, out)?,
        Format::Folded => dawdle_export::folded(view, extras, out)?,
        Format::Pprof => dawdle_export::pprof(view, extras, out)?,
        Format::Firefox => dawdle_export::firefox(view, extras, out)?,
        Format::Perfetto => dawdle_export::perfetto(view, out)?,
        Format::Speedscope => dawdle_export::speedscope(view, extras, out)?,
        Format::Otlp => dawdle_export::otlp(view, extras, out)?,
        Format::Html => dawdle_web::html(view, filter, out)?,
    }
    out.flush()
}

fn how_to_open(format: Format, name: &str) -> String {
    match format {
        Format::Pprof => format!("; next: go tool pprof -http=: {name}"),
        Format::Firefox => "; open it at https://profiler.firefox.com".into(),
        Format::Perfetto => "; open it at https://ui.perfetto.dev".into(),
        Format::Speedscope => "; open it at https://www.speedscope.app".into(),
        _ => String::new(),
    }
}

fn warn_of_gaps(view: &View, format: Format) {
    let profile = &view.profile;
    if let Some(lost) = dawdle_export::lost(profile) {
        terminal::warn(format_args!("the recording lost records ({lost}), so the export lacks them too"));
    }
    if !profile.has_timeline() && !matches!(format, Format::Html | Format::Folded) {
        terminal::warn("a fetched profile is a sum: the export's times of events, and its ids, are made up");
    }
    let others = Vec::from_iter(profile.counted.iter().map(|counted| counted.event.as_str())).join(", ");
    if !others.is_empty() && !matches!(format, Format::Jsonl | Format::Pprof | Format::Otlp) {
        let shown = profile.unit.as_deref().unwrap_or("time");
        terminal::warn(format_args!("this export has {shown}, and not {others}. --event NAME chooses another"));
    }
    if profile.all_events().all(|(_, events)| events.is_empty()) {
        terminal::warn("the export has no events: the profile has none, or none passes the filters");
    }
}
