//! Reading a probe's text, and pointing at a place in it.

use std::{fmt, ops::Range, sync::Arc};

/// Word processors put the last two pairs in place of the first two.
const QUOTES: [(char, char); 4] = [('"', '"'), ('\'', '\''), ('“', '”'), ('‘', '’')];
/// Of a line, on each side of a mistake.
const CONTEXT: usize = 100;

/// A flag's value, or the lines of one rule in a preset.
#[derive(Clone, Debug)]
pub struct SourceText {
    origin: Arc<str>,
    /// In a preset.
    first_line: Option<usize>,
    text: Arc<str>,
}

#[derive(Clone, Debug)]
pub struct Span {
    source: SourceText,
    bytes: Range<usize>,
}

/// Something wrong with a probe, and where.
#[derive(Clone, Debug)]
pub struct Mistake {
    message: String,
    span: Option<Span>,
}

#[derive(Clone)]
pub struct Cursor {
    source: SourceText,
    at: usize,
}

impl SourceText {
    pub fn new(origin: &str, text: &str) -> SourceText {
        SourceText { origin: origin.into(), first_line: None, text: text.into() }
    }

    pub fn at_line(self, number: usize) -> SourceText {
        SourceText { first_line: Some(number), ..self }
    }

    pub fn span(&self, bytes: Range<usize>) -> Span {
        Span { source: self.clone(), bytes }
    }
}

impl Span {
    pub fn mistake(&self, message: impl Into<String>) -> Mistake {
        Mistake { message: message.into(), span: Some(self.clone()) }
    }
}

impl Mistake {
    pub(crate) fn plain(message: impl Into<String>) -> Mistake {
        Mistake { message: message.into(), span: None }
    }

    /// Without the place.
    pub fn message(&self) -> &str {
        &self.message
    }
}

impl std::error::Error for Mistake {}

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(Span { source, bytes }) = &self.span else { return f.write_str(&self.message) };
        let (before, after) = source.text.split_at(bytes.start);
        let line = source.first_line.map(|first| format!(", line {}", first + before.matches('\n').count()));
        let before = before.rsplit('\n').next().unwrap_or_default();
        let before = &before[before.ceil_char_boundary(before.len().saturating_sub(CONTEXT))..];
        let after = after.lines().next().unwrap_or_default();
        let after = &after[..after.floor_char_boundary(CONTEXT)];
        let marks = "^".repeat(after[..bytes.len().min(after.len())].chars().count().max(1));
        let shown = format!("{before}{after}").replace(char::is_control, " ");
        let indent = before.chars().count();
        write!(
            f,
            "{}{}: {}\n    {shown}\n    {:indent$}{marks}",
            source.origin,
            line.unwrap_or_default(),
            self.message,
            ""
        )
    }
}

impl Cursor {
    pub fn new(source: &SourceText, at: usize) -> Cursor {
        Cursor { source: source.clone(), at }
    }

    /// What is left after any spaces and comments.
    fn rest(&mut self) -> &str {
        let mut rest = self.source.text[self.at..].trim_start();
        while rest.starts_with('#') {
            rest = rest.split_once('\n').map_or("", |(_, next)| next.trim_start());
        }
        // The end is shown right after the last word.
        if !rest.is_empty() {
            self.at = self.source.text.len() - rest.len();
        }
        rest
    }

    pub fn is_at_end(&mut self) -> bool {
        self.rest().is_empty()
    }

    pub fn position(&mut self) -> usize {
        self.rest();
        self.at
    }

    pub fn since(&self, start: usize) -> Span {
        self.source.span(start..self.at)
    }

    /// Points at the next character.
    pub fn expected(&mut self, what: &str) -> Mistake {
        let len = self.rest().chars().next().map_or(0, char::len_utf8);
        self.source.span(self.at..self.at + len).mistake(format!("expected {what}"))
    }

    pub fn eat(&mut self, mark: &str) -> bool {
        let is_next = self.rest().starts_with(mark);
        self.at += if is_next { mark.len() } else { 0 };
        is_next
    }

    pub fn require(&mut self, mark: &str) -> Result<(), Mistake> {
        if self.eat(mark) { Ok(()) } else { Err(self.expected(&format!("`{mark}`"))) }
    }

    pub fn take_while(&mut self, belongs: impl Fn(char) -> bool) -> (String, Span) {
        let taken: String = self.rest().chars().take_while(|&c| belongs(c)).collect();
        self.at += taken.len();
        let span = self.since(self.at - taken.len());
        (taken, span)
    }

    /// Up to the next space.
    pub fn word(&mut self) -> (String, Span) {
        self.take_while(|c| !c.is_whitespace())
    }

    pub fn quoted(&mut self) -> Result<Option<(String, Span)>, Mistake> {
        let (start, rest) = (self.position(), self.rest().lines().next().unwrap_or_default().to_owned());
        let Some(&(open, close)) = QUOTES.iter().find(|(open, _)| rest.starts_with(*open)) else { return Ok(None) };
        let Some((inside, _)) = rest[open.len_utf8()..].split_once(close) else {
            return Err(self.source.span(start..start + rest.len()).mistake("the closing quote is missing"));
        };
        self.at += open.len_utf8() + inside.len() + close.len_utf8();
        Ok(Some((inside.into(), self.since(start))))
    }

    /// A word, or anything in quotes.
    pub fn phrase(&mut self, what: &str) -> Result<(String, Span), Mistake> {
        let (text, span) = self.quoted()?.unwrap_or_else(|| self.word());
        if text.is_empty() { Err(span.mistake(format!("expected {what}"))) } else { Ok((text, span)) }
    }
}
