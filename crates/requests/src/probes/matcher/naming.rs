//! The names of requests, and the search for the offset that leads to them.

use std::{borrow::Cow, rc::Rc};

use rustc_hash::FxHashMap;

use super::emitter::{Finding, Tally};
use crate::{
    names::{Style, is_like, name},
    probes::site::{Hit, Naming, Site},
};

/// A guessed offset holds once it alone has led to a likely name this often.
const WINS_NEEDED: u32 = 3;
const MOST_TRIES: u32 = 2000;
const MAX_CACHED: usize = 2048;

type NamesByText = FxHashMap<Box<[u8]>, Rc<str>>;

#[derive(Default)]
struct Search {
    tries: u32,
    wins: FxHashMap<u32, u32>,
    is_over: bool,
    winner: Option<u32>,
}

#[derive(Default)]
pub struct Namer {
    /// By site.
    searches: FxHashMap<u32, Search>,
    /// By thread: the guesses of its current hit that led to a likely name.
    likely: FxHashMap<u32, Vec<(u32, Vec<u8>)>>,
    cache: FxHashMap<(Style, bool), NamesByText>,
}

impl Namer {
    pub fn guess(&mut self, site: &Site, hit: &Hit<'_>) {
        let (Some(guess), Some(text)) = (hit.guess, hit.text.filter(|_| !hit.is_cut)) else { return };
        let fits =
            |naming: &Naming| matches!(naming, Naming::Text { like, .. } if like.iter().any(|one| is_like(text, one)));
        if !text.iter().any(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace())
            && site.uses.iter().any(|used| fits(&used.naming))
        {
            self.likely.entry(hit.tid).or_default().push((guess, text.into()));
        }
    }

    /// The hit's own, or that of the one guess which was likely.
    pub fn text<'a>(&mut self, site: &Site, hit: &Hit<'a>, findings: &mut Vec<Finding>) -> Option<Cow<'a, [u8]>> {
        if hit.text.is_some() || !site.searches {
            return hit.text.map(Cow::from);
        }
        let (search, mut likely) =
            (self.searches.entry(hit.site).or_default(), self.likely.remove(&hit.tid).unwrap_or_default());
        likely.retain(|(guess, _)| !search.is_over || search.winner == Some(*guess));
        let winner = likely.pop().filter(|_| likely.is_empty());
        if !search.is_over {
            search.tries += 1;
            if let Some((guess, _)) = winner {
                let wins = search.wins.entry(guess).or_default();
                *wins += 1;
                search.winner = (*wins == WINS_NEEDED || !site.lacks_offset()).then_some(guess);
            }
            search.is_over = search.winner.is_some() || search.tries == MOST_TRIES;
            findings.extend(search.is_over.then_some(Finding::Settled { site: hit.site, guess: search.winner }));
        }
        winner.map(|(_, text)| text.into())
    }

    pub fn name(&mut self, naming: &Naming, hit: &Hit<'_>, text: Option<&[u8]>, tally: &mut Tally) -> Option<Rc<str>> {
        let (read, fallback) = match naming {
            Naming::Nothing => return None,
            Naming::Fixed(name) => return Some(self.cached(name.as_bytes(), false, Style::Plain)),
            Naming::Number(slot, fallback) => {
                (hit.value(Some(*slot)).map(|number| format!("{fallback} {}", number as i64).into()), fallback)
            }
            Naming::Text { style, fallback, .. } => (text.map(|text| self.cached(text, hit.is_cut, *style)), fallback),
        };
        tally.unnamed += u64::from(read.is_none());
        read.filter(|name| !name.is_empty()).or_else(|| Some(self.cached(fallback.as_bytes(), false, Style::Plain)))
    }

    fn cached(&mut self, text: &[u8], is_cut: bool, style: Style) -> Rc<str> {
        let cache = self.cache.entry((style, is_cut)).or_default();
        if let Some(known) = cache.get(text) {
            return known.clone();
        }
        if cache.len() == MAX_CACHED {
            cache.clear();
        }
        cache.entry(text.into()).or_insert(name(text, is_cut, style).into()).clone()
    }
}
