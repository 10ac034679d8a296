//! Writing to the standard streams. A stream that has been closed is never a reason to panic.

use std::{
    fmt::Display,
    io::{self, BufWriter, Write},
    os::fd::AsFd,
    path::Path,
};

use anstyle::{AnsiColor, Style};
use dawdle_text::{inert_json, printable};

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const WARNING: Style = AnsiColor::Yellow.on_default().bold();
const ERROR: Style = AnsiColor::Red.on_default().bold();

/// Columns and lines, if the stream is a terminal.
pub fn size(stream: impl AsFd) -> Option<(usize, usize)> {
    let size = rustix::termios::tcgetwinsize(stream).ok().filter(|size| size.ws_col > 0 && size.ws_row > 0)?;
    Some((size.ws_col.into(), size.ws_row.into()))
}

/// dawdle's own words, which go to standard error.
pub fn say(words: impl Display) {
    _ = writeln!(anstream::stderr(), "{DIM}dawdle:{DIM:#} {words}");
}

pub fn warn(words: impl Display) {
    say(format_args!("{WARNING}warning:{WARNING:#} {}", printable(&words.to_string())));
}

/// For words that are laid out on several lines.
pub fn warn_in_lines(words: String) {
    say(format_args!("{WARNING}warning:{WARNING:#} {}", Vec::from_iter(words.lines().map(printable)).join("\n")));
}

pub fn error(error: &anyhow::Error) {
    let lines: Vec<String> = format!("{error:#}").lines().map(|line| printable(line).into_owned()).collect();
    say(format_args!("{ERROR}error:{ERROR:#} {}", lines.join("\n")));
}

/// Styles are dropped unless standard output is a terminal that wants them.
pub fn print_lines(lines: impl IntoIterator<Item = String>) -> io::Result<()> {
    let mut out = BufWriter::new(anstream::stdout().lock());
    lines.into_iter().try_for_each(|line| writeln!(out, "{}", line.trim_end()))?;
    out.flush()
}

/// `fields` as one document, with the version that every document has.
pub fn print_json(fields: &impl serde::Serialize) -> io::Result<()> {
    #[derive(serde::Serialize)]
    struct Document<T> {
        version: u32,
        #[serde(flatten)]
        fields: T,
    }
    writeln!(io::stdout().lock(), "{}", inert_json(&serde_json::to_string_pretty(&Document { version: 1, fields })?))
}

pub fn warn_of(damage: impl Display, path: &Path) {
    warn(format_args!("{} is not whole, and this is what is intact of it: {damage}", path.display()));
}

/// Shows what the agent says. Other crates' logs are for their developers.
pub fn show_log() {
    struct Logger;
    impl log::Log for Logger {
        fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
            metadata.target().starts_with("dawdle_")
        }

        fn log(&self, record: &log::Record<'_>) {
            match record.level() {
                _ if !self.enabled(record.metadata()) => {}
                _ if record.target() == dawdle_agent::MULTILINE => warn_in_lines(record.args().to_string()),
                log::Level::Error | log::Level::Warn => warn(record.args()),
                _ => say(record.args()),
            }
        }

        fn flush(&self) {}
    }
    _ = log::set_logger(&Logger).map(|()| log::set_max_level(log::LevelFilter::Info));
}
