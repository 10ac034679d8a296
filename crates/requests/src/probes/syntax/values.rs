//! Values, conditions and names.

use super::{
    cursor::{Cursor, Mistake},
    tree::{Condition, Name, Root, Term, Test, Value, Width},
};
use crate::{names::Style, probes::near::suggestion};

/// USDT's limit.
const MAX_ARGUMENTS: usize = 12;
const MAX_NESTING: usize = 16;
const WIDTHS: [&str; 8] = ["u8", "u16", "u32", "u64", "i8", "i16", "i32", "i64"];
const STYLES: [(&str, Style); 5] =
    [("str", Style::Plain), ("sql", Style::Sql), ("pgsql", Style::Pgsql), ("url", Style::Url), ("upper", Style::Upper)];
const COMPARISONS: [(&str, [bool; 3]); 6] = [
    ("==", [false, true, false]),
    ("!=", [true, false, true]),
    ("<=", [true, true, false]),
    (">=", [false, true, true]),
    ("<", [true, false, false]),
    (">", [false, false, true]),
];

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '.'
}

pub fn value(cursor: &mut Cursor) -> Result<Value, Mistake> {
    sum(cursor, 0)
}

fn sum(cursor: &mut Cursor, depth: usize) -> Result<Value, Mistake> {
    let (start, mut value) = (cursor.position(), operand(cursor, depth)?);
    loop {
        value.span = cursor.since(start);
        if cursor.eat("->") {
            return Err(cursor.since(start).mistake("for a field, write `*(arg0 + STRUCTURE.FIELD)`"));
        }
        let sign = match ["+", "-"].map(|mark| cursor.eat(mark)) {
            [false, false] => return Ok(value),
            [_, is_minus] => {
                if is_minus {
                    -1
                } else {
                    1
                }
            }
        };
        let (word, span) = cursor.take_while(is_in_word);
        value.terms.push(match (parse_number(&word), word.split_once('.')) {
            (Some(number), _) if i32::try_from(number).is_ok() => Term::Add(sign * number),
            (None, Some((structure, field))) if sign == 1 && !word.starts_with(char::is_numeric) => {
                Term::Field(structure.into(), field.into())
            }
            _ => return Err(span.mistake("expected an offset: a number below 2^31, or `STRUCTURE.FIELD`")),
        });
    }
}

fn operand(cursor: &mut Cursor, depth: usize) -> Result<Value, Mistake> {
    let then = |term, mut value: Value| {
        value.terms.push(term);
        value
    };
    let bracketed = |cursor: &mut Cursor| sum(cursor, depth + 1).and_then(|value| cursor.require(")").map(|()| value));
    if depth == MAX_NESTING {
        return Err(cursor.expected("a value that is not nested so deeply"));
    } else if cursor.eat("*") {
        return Ok(then(Term::Load, operand(cursor, depth + 1)?));
    } else if cursor.eat("(") {
        return bracketed(cursor);
    }
    let (word, span) = cursor.take_while(is_in_word);
    let word = word.to_lowercase();
    let argument = word.strip_prefix("arg").and_then(|index| index.parse().ok()).filter(|&index| index < MAX_ARGUMENTS);
    if let Some(root) = argument.map(Root::Argument).or((word == "retval").then_some(Root::Returned)) {
        return Ok(Value { root, terms: Vec::new(), span });
    }
    if let Some(index) = WIDTHS.iter().position(|width| *width == word) {
        cursor.require("(")?;
        return Ok(then(Term::Narrow(Width { bytes: 1 << (index % 4), is_signed: index >= 4 }), bracketed(cursor)?));
    }
    let known = ["arg0", "retval"].into_iter().chain(WIDTHS).chain(STYLES.map(|(word, _)| word));
    let near = suggestion(&word, known.filter(|known| *known != word));
    Err(span.mistake(format!("expected a value, such as `arg0` (up to arg11), `*(arg1 + 8)` or `i32(retval)`.{near}")))
}

fn parse_number(word: &str) -> Option<i64> {
    match word.to_lowercase().as_str() {
        "null" => Some(0),
        word => word
            .strip_prefix("0x")
            .map_or_else(|| word.parse(), |hex| u64::from_str_radix(hex, 16))
            .ok()
            .map(|n| n as i64),
    }
}

pub fn condition(cursor: &mut Cursor) -> Result<Condition, Mistake> {
    let (value, start) = (value(cursor)?, cursor.position());
    let Some((_, accepts)) = COMPARISONS.into_iter().find(|(mark, _)| cursor.eat(mark)) else {
        if cursor.eat("=") {
            return Err(cursor.since(start).mistake("a comparison is written `==`"));
        }
        return Ok(Condition { value, test: Test { number: 0, accepts: [true, false, true] } });
    };
    let is_negative = cursor.eat("-");
    let (word, span) = cursor.take_while(is_in_word);
    let number = parse_number(&word).ok_or_else(|| span.mistake("expected a number, in decimal or after 0x"))?;
    Ok(Condition { value, test: Test { number: if is_negative { number.wrapping_neg() } else { number }, accepts } })
}

pub fn name(cursor: &mut Cursor) -> Result<Name, Mistake> {
    if let Some((text, _)) = cursor.quoted()? {
        return Ok(Name::Fixed(text));
    }
    let (word, _) = cursor.clone().take_while(is_in_word);
    let Some((_, style)) = STYLES.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(&word)) else {
        return value(cursor).map(Name::Number);
    };
    cursor.take_while(is_in_word);
    cursor.require("(")?;
    let start = value(cursor)?;
    let len = cursor.eat(",").then(|| value(cursor)).transpose()?;
    cursor.require(")")?;
    Ok(Name::Text { style, start, len })
}
