//! A parsed probe.

use super::cursor::Span;
use crate::names::Style;

#[derive(Clone, Debug)]
pub struct Probe {
    pub point: Point,
    /// Of the point's name.
    pub span: Span,
    /// A path, or the start of a file's name.
    pub file: Option<String>,
    /// A function that the file must have too.
    pub beside: Option<String>,
    pub conditions: Vec<Condition>,
    pub key: Option<Value>,
    /// Several are texts, of which `like` picks one.
    pub names: Vec<Name>,
    /// Patterns, of which a true name is likely to fit one.
    pub like: Vec<String>,
    /// Patterns for the names of what is no request.
    pub except: Vec<String>,
    /// A second begin goes on with the request if it has the same name, and else follows it.
    pub repeats: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Point {
    Entry(String),
    Return(String),
    Usdt { provider: Option<String>, name: String },
}

#[derive(Clone, Debug)]
pub struct Value {
    pub root: Root,
    pub terms: Vec<Term>,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Root {
    Argument(usize),
    Returned,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Term {
    Add(i64),
    /// Adds the offset of a structure's field.
    Field(String, String),
    Load,
    Narrow(Width),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Width {
    pub bytes: u8,
    pub is_signed: bool,
}

#[derive(Clone, Debug)]
pub struct Condition {
    pub value: Value,
    pub test: Test,
}

/// Holds if the value's order against the number is one of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Test {
    pub number: i64,
    /// Less, equal, greater.
    pub accepts: [bool; 3],
}

#[derive(Clone, Debug)]
pub enum Name {
    Fixed(String),
    Number(Value),
    Text { style: Style, start: Value, len: Option<Value> },
}

impl Test {
    pub fn holds(self, value: u64) -> bool {
        self.accepts[((value as i64).cmp(&self.number) as i8 + 1) as usize]
    }
}

impl Value {
    pub fn is_returned(&self) -> bool {
        self.root == Root::Returned
    }
}

impl Point {
    pub fn name(&self) -> &str {
        let (Point::Entry(name) | Point::Return(name) | Point::Usdt { name, .. }) = self;
        name
    }
}

impl Name {
    pub fn values(&self) -> Vec<&Value> {
        match self {
            Name::Fixed(_) => Vec::new(),
            Name::Number(value) => vec![value],
            Name::Text { start, len, .. } => [start].into_iter().chain(len).collect(),
        }
    }
}
