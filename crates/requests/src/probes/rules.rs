//! All that a recording probes for, from flags and presets.

use super::{
    near::suggestion,
    role::{ROLES, Role},
    syntax::{
        CLAUSES,
        cursor::{Mistake, SourceText},
        tree::Probe,
    },
};

const REDIS: &str = include_str!("../../presets/redis.probes");
/// Each with its text.
pub const PRESETS: [(&str, &str); 4] = [
    ("postgres", include_str!("../../presets/postgres.probes")),
    ("redis", REDIS),
    ("valkey", REDIS),
    ("nginx", include_str!("../../presets/nginx.probes")),
];
const MAX_RULES: usize = 64;

#[derive(Clone, Debug)]
pub(crate) struct Rule {
    pub role: Role,
    /// Keys pair only within a group: a preset, or the flags.
    pub group: usize,
    pub is_optional: bool,
    /// A file gets the first that it has.
    pub choices: Vec<Probe>,
}

#[derive(Clone, Debug, Default)]
pub struct Rules {
    pub(crate) all: Vec<Rule>,
    presets: Vec<String>,
}

impl Rules {
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// The value of `--request`, `--begin` or the like.
    pub fn add_flag(&mut self, role: Role, text: &str) -> Result<(), Mistake> {
        let probe = Probe::parse(&SourceText::new(&format!("--{}", role.word()), text), 0, role)?;
        self.add(Rule { role, group: 0, is_optional: false, choices: vec![probe] })
    }

    /// The text of the preset that comes with dawdle under this name.
    pub fn built_in(name: &str) -> Result<&'static str, Mistake> {
        let is_meant = |known: &str| known.eq_ignore_ascii_case(name) || (known, name) == ("postgres", "postgresql");
        PRESETS.iter().find(|(known, _)| is_meant(known)).map(|(_, text)| *text).ok_or_else(|| {
            let names = PRESETS.map(|(name, _)| name);
            let (all, near) = (names.join(", "), suggestion(name, names));
            Mistake::plain(format!("`{name}` is neither a preset ({all}) nor a file.{near}"))
        })
    }

    /// A line starts a rule, or another choice for it with `or`, or goes on with its clauses.
    pub fn add_preset(&mut self, origin: &str, text: &str) -> Result<(), Mistake> {
        if self.presets.iter().any(|known| known == text) {
            return Ok(());
        }
        self.presets.push(text.into());
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        let (lines, first) = (Vec::from_iter(text.lines()), self.all.len());
        let goes_on = |line: &str| {
            let word = line.split_whitespace().next().unwrap_or("#");
            word.starts_with('#') || CLAUSES.iter().any(|clause| clause.eq_ignore_ascii_case(word))
        };
        let mut number = 1;
        for statement in lines.chunk_by(|_, next| goes_on(next)) {
            let skipped =
                statement.iter().take_while(|line| line.trim_start().starts_with('#') || line.trim().is_empty());
            let skipped = skipped.count();
            if skipped < statement.len() {
                self.add_statement(origin, number + skipped, &statement[skipped..].join("\n"))?;
            }
            number += statement.len();
        }
        let has_requests = self.all[first..].iter().any(|rule| matches!(rule.role, Role::Request | Role::Begin));
        if has_requests { Ok(()) } else { Err(Mistake::plain(format!("{origin} has no `request` or `begin` line"))) }
    }

    fn add_statement(&mut self, origin: &str, line: usize, text: &str) -> Result<(), Mistake> {
        let source = SourceText::new(origin, text).at_line(line);
        let word_at = |at: usize| {
            let start = text.len() - text[at..].trim_start().len();
            let word = text[start..].split(char::is_whitespace).next().unwrap_or_default();
            (word.to_lowercase(), start..start + word.len())
        };
        let is_optional = word_at(0).0 == "optional";
        let (word, bytes) = word_at(if is_optional { word_at(0).1.end } else { 0 });
        let group = self.presets.len();
        if let Some(rule) = self.all.last_mut().filter(|rule| word == "or" && rule.group == group) {
            rule.choices.push(Probe::parse(&source, bytes.end, rule.role)?);
            return Ok(());
        }
        let Some((_, role)) = ROLES.into_iter().find(|(known, _)| *known == word.trim_start_matches("--")) else {
            let near = suggestion(&word, ROLES.map(|(word, _)| word).into_iter().chain(CLAUSES).chain(["optional"]));
            return Err(source
                .span(bytes)
                .mistake(format!("expected a rule, such as `request`, `begin` or `end`.{near}")));
        };
        self.add(Rule { role, group, is_optional, choices: vec![Probe::parse(&source, bytes.end, role)?] })
    }

    fn add(&mut self, rule: Rule) -> Result<(), Mistake> {
        if self.all.len() == MAX_RULES {
            return Err(rule.choices[0].span.mistake(format!("a recording may have {MAX_RULES} rules")));
        }
        self.all.push(rule);
        Ok(())
    }

    /// Whether the rules fit together.
    pub fn check(&self) -> Result<(), Mistake> {
        for rule in &self.all {
            let peers = |role| self.all.iter().filter(move |other| other.group == rule.group && other.role == role);
            let partner = match rule.role {
                Role::Request | Role::Skip => continue,
                Role::Begin => Role::End,
                Role::End | Role::Resume | Role::Pause => Role::Begin,
                Role::BeginTransaction => Role::EndTransaction,
                Role::EndTransaction => Role::BeginTransaction,
            };
            let Some(other) = peers(partner).next() else {
                let (own, partner) = (rule.role.word(), partner.word());
                return Err(rule.choices[0].span.mistake(format!("`{own}` needs `{partner}` as well")));
            };
            let is_keyed = rule.role == Role::Resume
                || peers(Role::Resume).next().is_some()
                || [rule, other].iter().any(|rule| rule.choices[0].key.is_some());
            let needs_key = is_keyed && matches!(rule.role, Role::Begin | Role::End | Role::Resume);
            if let Some(probe) = rule.choices.iter().find(|probe| needs_key && probe.key.is_none()) {
                return Err(probe
                    .span
                    .mistake("this needs a `key`, such as `key arg0`, to tell which request it is for"));
            }
        }
        Ok(())
    }

    /// Whether the group says when a thread turns to a request, or away from it.
    pub(crate) fn follows_threads(&self, group: usize) -> bool {
        self.all.iter().any(|rule| rule.group == group && matches!(rule.role, Role::Resume | Role::Pause))
    }

    /// What a user should know of these rules.
    pub fn caveat(&self) -> Option<&'static str> {
        let is_keyed = |rule: &Rule| rule.role == Role::Begin && rule.choices[0].key.is_some();
        self.all.iter().any(|rule| is_keyed(rule) && !self.follows_threads(rule.group)).then_some(
            "requests with a key get their latency, and no samples or waits: nothing says which of them a thread is \
             working for. Add --resume and --pause, or leave the key out if a thread serves one at a time",
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Rules, String> {
        let mut rules = Rules::default();
        rules.add_preset("mine", text).and_then(|()| rules.check()).map(|()| rules).map_err(|error| error.to_string())
    }

    #[test]
    fn the_presets_hold_together_however_they_are_saved() {
        for (_, text) in PRESETS {
            let shape = |text: &str| Vec::from_iter(read(text).unwrap().all.iter().map(|r| (r.role, r.choices.len())));
            assert_eq!(shape(text), shape(&format!("\u{feff}\r\n{}", text.replace('\n', " \r\n").replace("  ", "\t"))));
        }
    }

    #[test]
    fn mistakes_have_their_line() {
        for (text, words) in [
            ("# x\n\nbegin a\n  # y\n  name sq(arg0)\nend b", "mine, line 5: expected a value"),
            ("begin a\nedn b", "line 2: expected a rule, such as `request`, `begin` or `end`. Did you mean `end`?"),
            ("begin a", "line 1: `begin` needs `end`"),
            ("begin a key arg0\nend b", "line 2: this needs a `key`"),
            ("or a", "line 1: expected a rule"),
            ("# nothing", "has no `request`"),
        ] {
            assert!(read(text).unwrap_err().contains(words), "{}", read(text).unwrap_err());
        }
    }
}
