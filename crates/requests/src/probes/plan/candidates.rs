//! What in a file might be worth a probe.

use std::cmp::Reverse;

use dawdle_elf::{Convention, Function};

use super::{Planner, draft::File};
use crate::{
    names::{Style, name},
    probes::{
        arch::{ISA, ProbePoint},
        fetch::{Fetch, MAX_TEXTS},
        rules::{PRESETS, Rules},
        site::Site,
    },
};

const VERBS: [&str; 9] = ["handle", "handler", "serve", "dispatch", "process", "execute", "exec", "call", "respond"];
const NOUNS: [&str; 11] =
    ["request", "req", "command", "query", "statement", "message", "rpc", "http", "job", "connection", "client"];
/// Words of functions that set things up, or that belong to a standard library.
const AGAINST: [&str; 16] = [
    "init", "new", "create", "free", "destroy", "drop", "get", "set", "is", "error", "signal", "std", "core", "alloc",
    "runtime", "reflect",
];
/// Shorter text is as likely to be a number that happens to be printable.
const MIN_SAMPLE_BYTES: usize = 3;

#[derive(Clone)]
pub struct Candidate {
    /// As it is written in a flag.
    pub probe: String,
    /// For a USDT probe, how many it has.
    pub arguments: Option<usize>,
    /// They read whatever text the first arguments lead to.
    pub sites: Vec<Site>,
    is_go: bool,
}

/// `processCommand` and `process_command` have the same.
fn words(name: &str) -> Vec<String> {
    let mut words = vec![String::new()];
    for (before, c) in " ".chars().chain(name.chars()).zip(name.chars()) {
        if !c.is_alphabetic() || c.is_uppercase() && before.is_lowercase() {
            words.push(String::new());
        }
        words.last_mut().into_iter().for_each(|word| word.extend(c.to_lowercase().filter(|c| c.is_alphabetic())));
    }
    words.retain(|word| !word.is_empty());
    words
}

/// How much the name sounds like that of a function which serves a request; 0 for not at all.
fn likelihood(name: &str) -> usize {
    let (all, own) = (words(name), words(name.rsplit([':', '.']).next().unwrap_or(name)));
    let has = |words: &[String], list: &[&str]| words.iter().any(|word| list.contains(&word.as_str()));
    match (has(&own, &VERBS), has(&all, &NOUNS)) {
        _ if has(&all, &AGAINST) => 0,
        (true, true) => 30usize.saturating_sub(own.len()),
        (true, false) if own.len() == 1 => 28,
        (true, false) => 5usize.saturating_sub(own.len()),
        (false, _) => 0,
    }
}

fn site(place: ProbePoint, semaphore: Option<u64>, fetches: Vec<Fetch>, is_go: bool) -> Site {
    let texts = (0..fetches.len().min(MAX_TEXTS) as u8).map(|slot| (slot, is_go.then_some(slot + 1))).collect();
    Site { fetches, texts, searches: true, ..Site::at(place, semaphore) }
}

impl Planner {
    /// The USDT probes whose names have `piece` in them, in any letter case.
    pub fn usdt_candidates(&self, file: &File, piece: &str) -> Vec<Candidate> {
        let mut notes = file.elf.usdt_probes();
        notes.sort_by(|a, b| (&a.provider, &a.name).cmp(&(&b.provider, &b.name)));
        let describe = |places: &[dawdle_elf::Usdt]| Candidate {
            probe: format!("usdt:{}:{}", places[0].provider, places[0].name),
            arguments: Some(places[0].arguments.len()),
            sites: Vec::from_iter(places.iter().map(|note| {
                let fetch = |text: &String| ISA.usdt_argument(text, |_| None).unwrap_or(Fetch::of(Fetch::ZERO, 0));
                let fetches = note.arguments.iter().take(MAX_TEXTS).map(fetch).collect();
                site(ProbePoint::nop(note.address), note.semaphore, fetches, false)
            })),
            is_go: false,
        };
        let all = notes.chunk_by(|a, b| (&a.provider, &a.name) == (&b.provider, &b.name)).map(describe);
        all.filter(|candidate| candidate.probe.to_lowercase().contains(&piece.to_lowercase())).collect()
    }

    /// The first `most` functions that have `piece` in their names, or else that sound like a server's, and how many
    /// more there are.
    pub fn function_candidates(&self, file: &File, piece: Option<&str>, most: usize) -> (Vec<Candidate>, usize) {
        let (catalog, piece) = (self.catalog(file), piece.map(str::to_lowercase));
        let mut functions = catalog.functions(|_| true);
        functions.retain(|Function { name, .. }| match &piece {
            Some(piece) => name.to_lowercase().contains(piece),
            None => likelihood(name) > 0,
        });
        functions.sort_by_cached_key(|Function { name, .. }| (Reverse(likelihood(name)), name.len(), name.clone()));
        let mut code = self.draft(&catalog, file).code;
        let describe = |copies: &[Function]| {
            let (name, is_go) = (&copies[0].name, copies[0].convention == Convention::Go);
            let registers: &[u8] = if is_go { ISA.go_arguments } else { ISA.c_arguments };
            let fetches = Vec::from_iter(registers[..=MAX_TEXTS].iter().map(|&register| Fetch::of(register, 0)));
            let entries = copies.iter().take(most).filter_map(|function| code.entry(function, true));
            let sites = entries.map(|entry| site(entry, None, fetches.clone(), is_go)).collect();
            let probe = if name.contains(char::is_whitespace) { format!("\"{name}\"") } else { name.clone() };
            Candidate { probe, arguments: None, sites, is_go }
        };
        let by_name = || functions.chunk_by(|a, b| a.name == b.name);
        (by_name().take(most).map(describe).collect(), by_name().count().saturating_sub(most))
    }

    /// The first preset that finds all it needs in the file.
    pub fn fitting_preset(&self, file: &File) -> Option<&'static str> {
        let fits = |(name, text): &(&str, &str)| {
            let mut rules = Rules::default();
            rules.add_preset(name, text).is_ok() && {
                let mut planner = Planner::new(rules, self.search.clone(), false);
                planner.plan(file).is_ok() && planner.first_missing().is_none()
            }
        };
        PRESETS.into_iter().find(fits).map(|(name, _)| name)
    }
}

impl Candidate {
    /// For text that a site's guess led to: the `name` that reads it, and what that makes of it.
    pub fn sample(&self, guess: u32, text: &[u8], is_cut: bool) -> Option<(String, String)> {
        let plain = str::from_utf8(text).ok().filter(|text| text.len() >= MIN_SAMPLE_BYTES)?;
        let first = plain
            .split_whitespace()
            .next()
            .filter(|_| !plain.contains(|c: char| c.is_control() && !c.is_whitespace()))?;
        let is_sql = ["select", "insert", "update", "delete", "with", "begin", "commit", "end"]
            .contains(&first.trim_end_matches(';').to_lowercase().as_str());
        let (word, style) = match () {
            () if is_sql => ("sql", Style::Sql),
            () if plain.starts_with('/') || plain.contains(" HTTP/") => ("url", Style::Url),
            () => ("str", Style::Plain),
        };
        let len = if self.is_go { format!(", arg{}", guess + 1) } else { String::new() };
        Some((format!("{word}(arg{guess}{len})"), name(text, is_cut, style)))
    }
}

#[cfg(test)]
mod tests {
    use crate::probes::plan::candidates::likelihood;

    #[test]
    fn servers_functions_sound_likelier_than_others() {
        let likely = ["processCommand", "ngx_http_process_request", "net/http.serverHandler.ServeHTTP", "shop::handle"];
        assert!(likely.iter().all(|name| likelihood(name) > likelihood("process_queue")));
        assert_eq!(["memcpy", "init_request_handler", "core::ops::call"].map(likelihood), [0; 3]);
    }
}
