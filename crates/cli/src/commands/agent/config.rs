//! The configuration file. Its keys become flags, so that both are checked by the same code.

use std::{
    error::Error,
    ffi::OsString,
    fs::File,
    io::Read,
    ops::Range,
    path::{Path, PathBuf},
};

use anyhow::{anyhow, bail, ensure};
use clap::{Arg, ArgAction, Command, FromArgMatches, error::ErrorKind, parser::ValueSource};
use dawdle_requests::probes::suggestion;
use dawdle_text::plain;
use toml::de::{DeTable, DeValue};

use crate::args::{self, agent::Agent};

const MAX_BYTES: u64 = 1 << 20;
const ONLY_FLAGS: [&str; 3] = ["config", "check", "help"];
const LABELS: &str = "labels";
/// A flag for either overrides the key for both.
const TARGETS: [&str; 2] = ["all", "cgroup"];

/// One value of one key, as a flag.
struct Setting {
    line: usize,
    key: String,
    id: clap::Id,
    word: OsString,
}

struct Config<'a> {
    path: &'a Path,
    text: &'a str,
    command: Command,
    settings: Vec<Setting>,
}

/// The file's settings, under those of `flags`, which are the words after `agent`.
pub fn read(path: &Path, flags: &[OsString]) -> anyhow::Result<Agent> {
    let text = text_of(path)?;
    let command = args::help::definitions().find_subcommand("agent").cloned().unwrap_or_default().no_binary_name(true);
    let mut config = Config { path, text: text.trim_start_matches('\u{feff}'), command, settings: Vec::new() };
    let table = DeTable::parse(config.text).map_err(|error| {
        let line = config.line(error.span().unwrap_or_default());
        let is_lookalike = |c: &char| !c.is_ascii() && c.is_whitespace() || "“”‘’\u{200b}".contains(*c);
        let written = config.text.lines().nth(line - 1).unwrap_or_default();
        let hint = match written.chars().find(is_lookalike) {
            _ if written.contains('\r') => "Its lines end in CR alone; save it with LF or CRLF".into(),
            _ if written.starts_with("```") => "That is Markdown's fence around the settings; delete it".into(),
            Some(odd) => format!("It has U+{:04X}, which only looks like a space or a quote; type it anew", odd as u32),
            None => "Each line is like key = \"text\", key = 5 or key = true, and each key comes once".into(),
        };
        config.mistake(line, format!("{}. {hint}", error.message()))
    })?;
    config.add_table("", table.get_ref())?;
    config.settings.sort_by_key(|setting| setting.line);
    config.check_each()?;

    let given = config.command.clone().try_get_matches_from(flags)?;
    let is_given = |id: &str| given.value_source(id) == Some(ValueSource::CommandLine);
    let is_overridden = |id: &str| match id {
        "label" => false,
        _ if TARGETS.contains(&id) => TARGETS.into_iter().any(is_given),
        _ => is_given(id),
    };
    let kept = config.settings.iter().filter(|setting| !is_overridden(setting.id.as_str()));
    let agent = config.parse(kept.map(|setting| &setting.word).chain(flags));
    let agent = agent.map_err(|error| anyhow!("{}: {}", path.display(), reason(&error)))?;
    ensure!(
        !config.settings.is_empty() || agent.all || agent.cgroup.is_some(),
        "{} has no settings. It must say what to record: all = true or cgroup = \"DIR\"",
        path.display()
    );
    config.check_probes(&agent)?;
    Ok(agent)
}

fn text_of(path: &Path) -> anyhow::Result<String> {
    let (mut bytes, name) = (Vec::new(), path.display());
    let read = File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
    read.map_err(|error| anyhow!("cannot read {name}: {}", plain(&error)))?;
    ensure!(bytes.len() as u64 <= MAX_BYTES, "{name} is over 1 MiB, which is too long for the agent's settings");
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    text.ok_or_else(|| anyhow!("{name} is not text in UTF-8, which TOML asks for. Save it in that encoding"))
}

/// Without clap's words about flags.
fn reason(error: &clap::Error) -> String {
    error.source().map(ToString::to_string).unwrap_or_else(|| {
        let text = error.to_string();
        let first = text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
        Vec::from_iter(first.split_whitespace()).join(" ")
    })
}

fn key_of(flag: &Arg) -> Option<String> {
    flag.get_long().filter(|long| !ONLY_FLAGS.contains(long)).map(|long| long.replace('-', "_"))
}

impl Config<'_> {
    /// In `[flight]`, `window` is `flight_window`.
    fn add_table(&mut self, prefix: &str, table: &DeTable<'_>) -> anyhow::Result<()> {
        for (key, value) in table {
            let (line, own) = (self.line(key.span()), key.get_ref().to_lowercase().replace('-', "_"));
            let key = format!("{prefix}{own}");
            match value.get_ref() {
                DeValue::Table(labels) if key == LABELS || key == "label" => {
                    for (name, value) in labels {
                        let (line, key) = (self.line(name.span()), format!("{LABELS}.{name}"));
                        if name.get_ref().contains('=') {
                            return Err(self.mistake(line, format!("{key}: a label's key cannot have = in it")));
                        }
                        if self.flag(name.get_ref()).is_some() && name.get_ref() != "service" {
                            let fix = format!(
                                "{name} is a setting, and here it would be a label. Move it above [{LABELS}], or for \
                                 a label write label = [\"{name}=...\"] there"
                            );
                            return Err(self.mistake(line, fix));
                        }
                        let text = format!("{name}={}", self.scalar(line, &key, value.get_ref())?);
                        self.add(line, "label", &DeValue::String(text.into()))?;
                        self.settings.last_mut().into_iter().for_each(|setting| setting.key.clone_from(&key));
                    }
                }
                DeValue::Table(table) if self.flag(&key).is_none() || self.is_section(&key) => {
                    if !self.is_section(&key) {
                        return Err(self.unknown(line, &key, &key));
                    }
                    self.add_table(&format!("{key}_"), table)?;
                }
                _ if self.flag(&key).is_none() => return Err(self.unknown(line, &key, &own)),
                value => self.add(line, &key, value)?,
            }
        }
        Ok(())
    }

    fn add(&mut self, line: usize, key: &str, value: &DeValue<'_>) -> anyhow::Result<()> {
        let Some(flag) = self.flag(key).cloned() else { bail!("there is no flag for {key}") };
        let mut word = OsString::from(format!("--{}", flag.get_long().unwrap_or_default()));
        match (flag.get_action(), value) {
            (ArgAction::SetTrue, DeValue::Boolean(false)) => return Ok(()),
            (ArgAction::SetTrue, DeValue::Boolean(true)) => {}
            (ArgAction::SetTrue, _) => {
                return Err(self.mistake(line, format!("{key}: write true or false, without quotes")));
            }
            (ArgAction::Append, DeValue::Array(values)) => {
                return values.iter().try_for_each(|value| self.add(self.line(value.span()), key, value.get_ref()));
            }
            _ => {
                word.push("=");
                word.push(self.resolved(&flag, self.scalar(line, key, value)?));
            }
        }
        self.settings.push(Setting { line, key: key.into(), id: flag.get_id().clone(), word });
        Ok(())
    }

    fn scalar(&self, line: usize, key: &str, value: &DeValue<'_>) -> anyhow::Result<String> {
        Ok(match value {
            DeValue::String(text) if !text.trim().is_empty() => text.to_string(),
            DeValue::String(_) => {
                return Err(self.mistake(line, format!("{key} is empty. Give it a value, or leave it out")));
            }
            DeValue::Integer(number) => {
                i128::from_str_radix(number.as_str(), number.radix()).map_or(number.to_string(), |it| it.to_string())
            }
            DeValue::Float(number) => number.as_str().into(),
            DeValue::Boolean(is_true) => is_true.to_string(),
            DeValue::Datetime(time) => time.to_string(),
            DeValue::Array(_) | DeValue::Table(_) => {
                return Err(self.mistake(line, format!("{key} takes one value, such as {key} = \"...\"")));
            }
        })
    }

    /// A path counts from the file's folder, since a service has no folder of the user's choosing.
    fn resolved(&self, flag: &Arg, text: String) -> PathBuf {
        let beside = self.path.parent().unwrap_or(Path::new("")).join(&text);
        match flag.get_value_names().and_then(<[_]>::first).map(|name| name.as_str()) {
            Some("DIR" | "FILE") => beside,
            Some("NAME|FILE") if beside.is_file() => beside,
            _ => text.into(),
        }
    }

    /// Each setting alone, and then with those before it.
    fn check_each(&self) -> anyhow::Result<()> {
        let mut firsts: Vec<&Setting> = Vec::new();
        for setting in &self.settings {
            let fails = |words: &[&OsString]| {
                self.parse(words.iter().copied())
                    .err()
                    .filter(|error| error.kind() != ErrorKind::MissingRequiredArgument)
            };
            let Setting { line, key, word, .. } = setting;
            if let Some(error) = fails(&[word]) {
                let written = self.text.lines().nth(line - 1).unwrap_or_default().trim();
                // A wrong URL may have a password in it, and a secret may be given in place of its file.
                let written = if key.ends_with("_url") || key.ends_with("_file") || written.contains("://") {
                    key
                } else {
                    written
                };
                return Err(self.mistake(*line, format!("{}: {}", dawdle_text::fit(written, 100), reason(&error))));
            }
            if let Some(other) = firsts.iter().find(|other| fails(&[&other.word, word]).is_some()) {
                let clash = format!("{key} cannot go with {} on line {}. Leave one out", other.key, other.line);
                return Err(self.mistake(*line, clash));
            }
            firsts.extend(firsts.iter().all(|other| other.id != setting.id).then_some(setting));
        }
        Ok(())
    }

    /// Probes make sense only together, so the line is that of the one that fails in the same way alone.
    fn check_probes(&self, agent: &Agent) -> anyhow::Result<()> {
        let failure = |agent: &Agent| agent.probes.probing(&[]).err().map(|error| format!("{error:#}"));
        let Some(message) = failure(agent) else { return Ok(()) };
        let is_cause =
            |setting: &&Setting| self.parse([&setting.word]).is_ok_and(|it| failure(&it).as_ref() == Some(&message));
        Err(self
            .settings
            .iter()
            .find(is_cause)
            .map_or_else(|| anyhow!("{message}"), |it| self.mistake(it.line, message.clone())))
    }

    fn parse<'a>(&self, words: impl IntoIterator<Item = &'a OsString>) -> Result<Agent, clap::Error> {
        Agent::from_arg_matches(&self.command.clone().try_get_matches_from(words)?)
    }

    fn flag(&self, key: &str) -> Option<&Arg> {
        self.command.get_arguments().find(|flag| key_of(flag).as_deref() == Some(key))
    }

    fn is_section(&self, key: &str) -> bool {
        self.command.get_arguments().filter_map(key_of).any(|other| other.starts_with(&format!("{key}_")))
    }

    fn unknown(&self, line: usize, key: &str, own: &str) -> anyhow::Error {
        let keys = Vec::from_iter(self.command.get_arguments().filter_map(key_of).chain([LABELS.into()]));
        let fix = match suggestion(key, keys.iter().map(String::as_str)) {
            _ if key == LABELS => format!(" Write [{LABELS}] on a line, and below it lines like team = \"shop\"."),
            _ if self.flag(own).is_some() => format!(" Move {own} above the first [section]."),
            near if near.is_empty() => format!(" The keys are {}.", keys.join(", ")),
            near => near,
        };
        self.mistake(line, format!("there is no key {}.{fix}", dawdle_text::fit(key, 100)))
    }

    fn line(&self, span: Range<usize>) -> usize {
        1 + self.text.bytes().take(span.start).filter(|&byte| byte == b'\n').count()
    }

    fn mistake(&self, line: usize, words: String) -> anyhow::Error {
        anyhow!("{}, line {line}: {words}", self.path.display())
    }
}
