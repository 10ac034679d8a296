//! The flags of `dawdle export`.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use clap::{Args, ValueEnum};
use dawdle_export::Extra;

use super::{
    common::{Input, one_of},
    filters::Filters,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Format {
    /// One JSON object per sample or wait (.jsonl)
    Jsonl,
    /// For flame graph tools, in microseconds (.folded)
    Folded,
    /// For `go tool pprof` (.pprof, .pb.gz)
    Pprof,
    /// For profiler.firefox.com (.firefox.json, .json.gz)
    Firefox,
    /// For ui.perfetto.dev (.pftrace)
    Perfetto,
    /// For speedscope (.speedscope.json)
    Speedscope,
    /// An OpenTelemetry profiles request, in protobuf (.otlp)
    Otlp,
    /// The page that `dawdle view` opens (.html)
    Html,
}

/// The first that fits counts. Any may have `.gz` after it.
const ENDINGS: &[(Format, &[&str])] = &[
    (Format::Jsonl, &[".jsonl", ".ndjson"]),
    (Format::Folded, &[".folded", ".collapsed"]),
    (Format::Html, &[".html", ".htm"]),
    (Format::Otlp, &[".otlp", ".otlp.pb"]),
    (Format::Perfetto, &[".pftrace", ".perfetto", ".perfetto-trace", ".perfetto.pb"]),
    (Format::Pprof, &[".pprof", ".pprof.pb", ".pb.gz"]),
    (Format::Speedscope, &[".speedscope.json", ".speedscope"]),
    (Format::Firefox, &[".firefox.json", ".json.gz"]),
];

#[derive(Args)]
#[command(after_long_help = "Examples:\n  dawdle export -o profile.pprof && go tool pprof -http=: profile.pprof\n  \
                             dawdle export -o slow.pftrace --from 2s --to 2.5s\n  \
                             dawdle export --format folded --idle exclude --with request,waker | flamegraph.pl > waits.svg")]
pub struct Export {
    #[command(flatten)]
    pub input: Input,
    /// The format to write [default: by OUT's extension]
    #[arg(long, ignore_case = true, required_unless_present = "output")]
    format: Option<Format>,
    /// Where to write it; compressed if it ends in .gz [default: standard output]
    #[arg(short, long, value_name = "OUT")]
    pub output: Option<PathBuf>,
    /// Add these to the stacks as frames, in folded, pprof, firefox and speedscope; or as attributes, in otlp
    #[arg(long, value_name = "WHAT", ignore_case = true, value_delimiter = ',', value_parser = one_of(&[
        ("process", Extra::Process), ("thread", Extra::Thread), ("request", Extra::Request),
        ("activity", Extra::Activity), ("label", Extra::Label), ("waker", Extra::Waker),
    ]))]
    pub with: Vec<Extra>,
    /// Add the language, file and line of each frame, in jsonl
    #[arg(long)]
    pub lines: bool,
    #[command(flatten)]
    pub filters: Filters,
}

impl Export {
    pub fn format(&self) -> anyhow::Result<Format> {
        let name = self.output.as_deref().map(|path| path.to_string_lossy()).unwrap_or_default();
        let format = self.format.or_else(|| Format::of_file(&name)).with_context(|| {
            let choices = ENDINGS.iter().map(|(format, endings)| format!("{} ({})", format.word(), endings[0]));
            let choices = Vec::from_iter(choices).join(", ");
            format!("the name {name} does not tell the format. Give --format, or an extension: {choices}")
        })?;
        let has_room =
            matches!(format, Format::Folded | Format::Pprof | Format::Firefox | Format::Speedscope | Format::Otlp);
        ensure!(self.with.is_empty() || has_room, "{} has all that --with would add. Leave it out", format.word());
        Ok(format)
    }

    pub fn asks_for_gzip(&self) -> bool {
        self.output.as_deref().and_then(|path| path.extension()).is_some_and(|last| last.eq_ignore_ascii_case("gz"))
    }
}

impl Format {
    pub fn word(self) -> String {
        self.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
    }

    /// The usual one.
    pub fn extension(self) -> &'static str {
        ENDINGS.iter().find(|(format, _)| *format == self).map_or("", |(_, endings)| endings[0])
    }

    fn of_file(path: &str) -> Option<Format> {
        // A file may be called just `speedscope.json`.
        let name = format!(".{}", path.rsplit('/').next()?.to_lowercase());
        let fits = |ending: &&str| name.ends_with(ending) || name.ends_with(&format!("{ending}.gz"));
        ENDINGS.iter().find(|(_, endings)| endings.iter().any(fits)).map(|&(format, _)| format)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_extension_tells_the_format_only_where_it_is_plain() {
        for &format in Format::value_variants() {
            for name in ["a", "b.pprof/A.B"].map(|stem| format!("{stem}{}", format.extension())) {
                let spellings = [name.to_uppercase(), format!("{name}.gz"), name];
                assert_eq!(spellings.map(|name| Format::of_file(&name)), [Some(format); 3]);
            }
        }
        let told = ["cpu.pb.gz", "a.otlp.pb.gz", "profile.json.gz", "x/speedscope.json"].map(Format::of_file);
        assert_eq!(told, [Format::Pprof, Format::Otlp, Format::Firefox, Format::Speedscope].map(Some));
        assert_eq!(["a.json", "a.pb", "a.gz", "a.txt", "a.pprof/b", "-", ""].map(Format::of_file), [None; 7]);
    }
}
