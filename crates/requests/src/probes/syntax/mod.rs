//! The language of probes. docs/reference/probes.md describes it.

pub(crate) mod cursor;
pub(crate) mod tree;
mod values;

use cursor::{Cursor, Mistake, SourceText, Span};
use tree::{Name, Point, Probe, Value};

use super::{fetch::MAX_TEXTS, near::suggestion, role::Role};

const MAX_CONDITIONS: usize = 3;
pub const CLAUSES: [&str; 9] = ["in", "beside", "if", "and", "key", "name", "like", "except", "repeats"];

fn point(cursor: &mut Cursor) -> Result<(Point, Span), Mistake> {
    const EXPECTED: &str = "a function, `return FUNCTION` or `usdt:PROVIDER:NAME`";
    let (text, span) = cursor.phrase(EXPECTED)?;
    if text.eq_ignore_ascii_case("return") {
        return cursor.phrase("a function").map(|(name, span)| (Point::Return(name), span));
    }
    let lower = text.to_lowercase();
    if ["uprobe:", "uretprobe:", "u:", "ur:"].iter().any(|kind| lower.starts_with(kind) && !lower.contains("::")) {
        return Err(span.mistake("write `FUNCTION in FILE`, or `return FUNCTION in FILE`"));
    }
    if !lower.starts_with("usdt:") {
        return Ok((Point::Entry(text.strip_suffix("()").unwrap_or(&text).into()), span));
    }
    // Sources and DTrace's documents have a dash where the notes have two underscores.
    let point = |provider: Option<&str>, name: &str| Point::Usdt {
        provider: provider.map(String::from),
        name: name.replace('-', "__"),
    };
    match text.split(':').collect::<Vec<_>>()[1..] {
        [name] if !name.is_empty() => Ok((point(None, name), span)),
        [provider, name] if !name.is_empty() && !provider.contains('/') => Ok((point(Some(provider), name), span)),
        _ => Err(span.mistake("write `usdt:PROVIDER:NAME`, and for one file only, `usdt:PROVIDER:NAME in FILE`")),
    }
}

impl Probe {
    /// `source` is all one probe from `start` on.
    pub fn parse(source: &SourceText, start: usize, role: Role) -> Result<Probe, Mistake> {
        let mut cursor = Cursor::new(source, start);
        let (point, span) = point(&mut cursor)?;
        if role == Role::Request && !matches!(point, Point::Entry(_)) {
            return Err(span.mistake("a request of this kind is a function's call. For other points use begin and end"));
        }
        let mut probe = Probe {
            point,
            span,
            file: None,
            beside: None,
            conditions: vec![],
            key: None,
            names: vec![],
            like: vec![],
            except: vec![],
            repeats: false,
        };
        while !cursor.is_at_end() {
            probe.clause(&mut cursor, role)?;
        }
        let are_texts = !probe.names.is_empty() && probe.names.iter().all(|name| matches!(name, Name::Text { .. }));
        if probe.names.len() > 1 && probe.like.is_empty() {
            return Err(probe.span.mistake("`name` is given twice, and there is no `like` to choose by"));
        }
        if !probe.like.is_empty() && !are_texts {
            return Err(probe.span.mistake("`like` describes a name that is read, as in `name str(arg0)`"));
        }
        let is_return = matches!(probe.point, Point::Return(_));
        match probe.values().find(|value| value.is_returned() && !is_return) {
            Some(value) => Err(value.span.mistake("only a probe on `return FUNCTION` has a retval")),
            None => Ok(probe.clone()),
        }
    }

    pub fn excepts(&self, name: &str) -> bool {
        self.except.iter().any(|pattern| crate::names::is_like(name.as_bytes(), pattern))
    }

    pub fn values(&self) -> impl Iterator<Item = &Value> {
        let conditions = self.conditions.iter().map(|condition| &condition.value);
        conditions.chain(&self.key).chain(self.names.iter().flat_map(Name::values))
    }

    fn clause(&mut self, cursor: &mut Cursor, role: Role) -> Result<(), Mistake> {
        let (word, span) = cursor.word();
        let word = word.to_lowercase();
        let names_requests = matches!(role, Role::Request | Role::Begin);
        let (is_allowed, is_taken) = match word.as_str() {
            "in" => (true, self.file.is_some()),
            "beside" => (true, self.beside.is_some()),
            "if" | "and" | "&&" => (true, false),
            "key" => (matches!(role, Role::Begin | Role::End | Role::Resume), self.key.is_some()),
            "name" => (names_requests, self.names.len() == MAX_TEXTS),
            "like" => (names_requests, false),
            "except" => (role == Role::Begin, false),
            "repeats" => (role == Role::Begin, self.repeats),
            _ => {
                let near = suggestion(&word, CLAUSES);
                let hint = if near.is_empty() { " A function's name with a space in it needs quotes." } else { &near };
                return Err(
                    span.mistake(format!("expected `in`, `if`, `key`, `name`, `like`, `except` or `repeats`.{hint}"))
                );
            }
        };
        if !is_allowed || is_taken {
            let reason =
                if is_taken { "is given too often".into() } else { format!("means nothing for {}", role.word()) };
            return Err(span.mistake(format!("`{word}` {reason}")));
        }
        match word.as_str() {
            "in" => self.file = Some(cursor.phrase("a file's path or name")?.0),
            "key" => self.key = Some(values::value(cursor)?),
            "name" => self.names.push(values::name(cursor)?),
            "beside" => self.beside = Some(cursor.phrase("a function")?.0),
            "like" | "except" => {
                let patterns = if word == "like" { &mut self.like } else { &mut self.except };
                patterns.extend(cursor.phrase("patterns, such as \"GET|SET\"")?.0.split('|').map(String::from));
            }
            "repeats" => self.repeats = true,
            _ if self.conditions.len() == MAX_CONDITIONS => {
                return Err(span.mistake(format!("a probe may have {MAX_CONDITIONS} conditions")));
            }
            _ => self.conditions.push(values::condition(cursor)?),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::probes::syntax::tree::{Name, Probe, Term};

    fn parse(text: &str) -> Result<Probe, Mistake> {
        Probe::parse(&SourceText::new("--begin", text), 0, Role::Begin)
    }

    #[test]
    fn every_clause() {
        let text = "return \"<A as B>::run\" in libx.so if i32(retval) >= -1 and arg2 key *(arg0+0x10) \
                    name SQL(**(arg1 + a.b - 8), u32(*arg2)) like 'x*|y' repeats";
        let probe = parse(text).unwrap();
        assert_eq!((probe.point, probe.file), (Point::Return("<A as B>::run".into()), Some("libx.so".into())));
        assert_eq!([-2, -1, 0].map(|value: i64| probe.conditions[0].test.holds(value as u64)), [false, true, true]);
        assert_eq!([0, 7].map(|value| probe.conditions[1].test.holds(value)), [false, true]);
        assert_eq!(probe.key.unwrap().terms, [Term::Add(16), Term::Load]);
        let [Name::Text { style: crate::names::Style::Sql, start, len: Some(_) }] = &probe.names[..] else { panic!() };
        assert_eq!(start.terms, [Term::Field("a".into(), "b".into()), Term::Add(-8), Term::Load, Term::Load]);
        assert!(probe.like == ["x*", "y"] && probe.repeats);
    }

    #[test]
    fn a_mistake_is_pointed_at() {
        for (text, words, marks) in [
            ("f nmae str(arg0)", "Did you mean `name`?", "  ^^^^"),
            ("f name sq(arg0)", "`sql`", "       ^^"),
            ("f key *(arg0 + 8", "expected `)`", "                ^"),
            ("f key agr0", "`arg0`", "      ^^^^"),
            ("f if arg0 = 1", "`==`", "          ^"),
            ("f key retval", "return FUNCTION", "      ^^^^^^"),
            ("f key arg0 key arg1", "too often", "           ^^^"),
            ("f name \"x", "closing quote", "       ^^"),
            ("uprobe:/bin/x:f", "FUNCTION in FILE", "^^^^^^^^^^^^^^^"),
            ("", "expected a function", "^"),
        ] {
            let said = parse(text).unwrap_err().to_string();
            assert!(said.contains(words) && said.ends_with(&format!("\n    {text}\n    {marks}")), "{said}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn no_text_panics(text in r#"(f |if |key |name |sql|u8|arg[0-9]{1,22}|0x|[0-9]{1,22}|[-+*(),.=<"“é \n]){0,12}"#) {
            prop_assert!(parse(&text).err().is_none_or(|mistake| mistake.to_string().contains('^')));
        }
    }
}
