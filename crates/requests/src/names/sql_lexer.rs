//! Which bytes of an SQL statement are literals or comments.
//!
//! Where a token ends can depend on the server, its version and its settings. Every reading is followed, and a byte is
//! hidden if any of them hides it. In an ordinary statement they all agree.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Dialect {
    Postgres,
    /// PostgreSQL's or MySQL's.
    Either,
}

/// Of two readings of a byte, the later one here holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    Code,
    Literal,
    Comment,
}

struct Lexer<'a> {
    text: &'a [u8],
    has_mysql: bool,
    classes: Vec<Class>,
    /// In some reading, a token starts here.
    starts: Vec<bool>,
}

/// One for each byte.
pub fn classify(text: &[u8], dialect: Dialect) -> Vec<Class> {
    let (classes, starts) = (vec![Class::Code; text.len()], vec![false; text.len() + 1]);
    let mut lexer = Lexer { text, has_mysql: dialect == Dialect::Either, classes, starts };
    for at in 0..text.len() {
        if at == 0 || lexer.starts[at] {
            lexer.read_token(at);
        }
    }
    lexer.classes
}

/// Both servers take any byte beyond ASCII for a letter.
fn is_letter(byte: u8) -> bool {
    byte.is_ascii_alphabetic() || byte == b'_' || !byte.is_ascii()
}

pub fn is_in_word(byte: u8) -> bool {
    is_letter(byte) || byte.is_ascii_digit() || byte == b'$'
}

impl Lexer<'_> {
    fn read_token(&mut self, at: usize) {
        match self.text[at..] {
            [b'\'', ..] => self.string(at, at),
            [b'u' | b'U', b'&', b'\'', ..] => self.string(at, at + 2),
            [b'b' | b'B' | b'e' | b'E' | b'n' | b'N' | b'x' | b'X', b'\'', ..] => self.string(at, at + 1),
            [b'"', ..] if self.has_mysql && !self.is_certainly_identifier(at) => self.string(at, at),
            [b'"', ..] => self.token(at, self.after(at + 1, b"\""), Class::Code),
            [b'`', ..] if self.has_mysql => {
                self.token(at, self.after(at + 1, b"`"), Class::Code);
                self.token(at, at + 1, Class::Code);
            }
            [b'-', b'-', ..] => self.dashes(at),
            [b'#', ..] if self.has_mysql => {
                self.token(at, self.after(at, b"\n"), Class::Comment);
                self.token(at, at + 1, Class::Code);
            }
            [b'/', b'*', ..] => self.block_comment(at),
            // It may end a comment whose text MySQL runs.
            [b'*', b'/', ..] if self.has_mysql => (1..=2).for_each(|len| self.token(at, at + len, Class::Code)),
            [b'0'..=b'9', ..] | [b'.' | b'$', b'0'..=b'9', ..] => self.number(at),
            [b'$', ..] => self.dollar(at),
            [first, ..] if is_letter(first) => self.token(at, self.end_of(at, is_in_word), Class::Code),
            _ => self.token(at, at + 1, Class::Code),
        }
    }

    fn token(&mut self, start: usize, end: usize, class: Class) {
        self.classes[start..end].iter_mut().for_each(|known| *known = class.max(*known));
        self.starts[end] = true;
    }

    /// A doubled quote reads as two strings, which hides the same bytes. Whether a backslash escapes a quote depends on
    /// settings and prefixes, and in some Asian encodings it may be the second byte of a character.
    fn string(&mut self, start: usize, opening: usize) {
        let text = self.text;
        let always_escapes = !self.has_mysql && text[start].eq_ignore_ascii_case(&b'e');
        for at in (opening + 1..text.len()).filter(|&at| text[at] == text[opening]) {
            let backslashes = text[..at].iter().rev().take_while(|&&byte| byte == b'\\').count();
            let is_doubtful = backslashes > 0 && !text[at - backslashes - 1].is_ascii();
            let is_escaped = backslashes % 2 == 1;
            if !(is_escaped && always_escapes) || is_doubtful {
                self.token(start, at + 1, Class::Literal);
            }
            if !is_escaped && !is_doubtful {
                return;
            }
        }
        self.token(start, text.len(), Class::Literal);
    }

    /// Double quotes make a string in MySQL, but no string can stand in a qualified name or for a table.
    fn is_certainly_identifier(&self, at: usize) -> bool {
        let Some(after) = self.text[self.end_of(at + 1, is_in_word)..].strip_prefix(b"\"") else { return false };
        let before = &self.text[..at];
        let last_word = |text: &'_ [u8]| text.len() - text.iter().rev().take_while(|&&byte| is_in_word(byte)).count();
        if let Some(qualifier) = before.strip_suffix(b".") {
            return qualifier.ends_with(b"\"") || qualifier.get(last_word(qualifier)).copied().is_some_and(is_letter);
        }
        let follows = |keyword: &str| {
            before
                .strip_suffix(b" ")
                .is_some_and(|rest| rest[last_word(rest)..].eq_ignore_ascii_case(keyword.as_bytes()))
        };
        let count = |mark: u8| before.iter().zip(&self.classes).filter(|&it| it == (&mark, &Class::Code)).count();
        // Elsewhere, as in `TRIM(… FROM …)` and `PREPARE … FROM`, a string may follow it.
        let is_plain_query = || {
            before.get(..7).is_some_and(|verb| [b"SELECT ", b"DELETE "].iter().any(|it| verb.eq_ignore_ascii_case(*it)))
                && count(b'(') == count(b')')
                && !before.contains(&b';')
        };
        matches!(after, [b'.', next, ..] if is_letter(*next) || b"\"*".contains(next))
            || ["UPDATE", "INTO", "JOIN", "TABLE"].into_iter().any(follows)
            || follows("FROM") && is_plain_query()
    }

    /// PostgreSQL ends the comment at CR too. MySQL takes it for one only if a blank follows.
    fn dashes(&mut self, at: usize) {
        self.token(at, self.end_of(at, |byte| !matches!(byte, b'\r' | b'\n')), Class::Comment);
        match self.text.get(at + 2) {
            _ if !self.has_mysql => {}
            Some(byte) if *byte != b' ' && !byte.is_ascii_control() => self.token(at, at + 1, Class::Code),
            _ => self.token(at, self.after(at, b"\n"), Class::Comment),
        }
    }

    /// PostgreSQL's comments nest. MySQL's do not, or only once, and it reads the text of `/*!` and `/*+` as tokens.
    fn block_comment(&mut self, start: usize) {
        let (text, mut end, mut depth) = (self.text, start + 2, 1);
        while depth > 0 && end < text.len() {
            let change = i32::from(text[end..].starts_with(b"/*")) - i32::from(text[end..].starts_with(b"*/"));
            (end, depth) = (end + 1 + change.unsigned_abs() as usize, depth + change);
        }
        self.token(start, end, Class::Comment);
        if self.has_mysql {
            (start + 4..end).filter(|&at| text[..at].ends_with(b"*/")).for_each(|at| self.starts[at] = true);
            self.starts[start + 2] |= matches!(text[start + 2..], [b'!' | b'+', ..] | [b'M', b'!', ..]);
        }
    }

    /// With the letters that follow, as in `0x1f` and `1e-3`. Those may also be the start of a word.
    fn number(&mut self, at: usize) {
        let belongs = |at: &usize| match self.text[at - 1..] {
            [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => true,
            _ => self.text[*at].is_ascii_alphanumeric() || matches!(self.text[*at], b'.' | b'_'),
        };
        let end = at + 1 + (at + 1..self.text.len()).take_while(belongs).count();
        self.token(at, end, Class::Literal);
        self.token(end, self.end_of(end, is_in_word), Class::Code);
    }

    /// `$tag$` quotes a string in PostgreSQL, and is a word in MySQL.
    fn dollar(&mut self, at: usize) {
        let tag_end = self.end_of(at + 1, |byte| byte != b'$' && is_in_word(byte));
        match self.text.get(at..=tag_end).filter(|tag| tag.ends_with(b"$")) {
            Some(tag) => self.token(at, self.after(tag_end + 1, tag), Class::Literal),
            None => self.token(at, at + 1, Class::Code),
        }
        if self.has_mysql {
            self.token(at, self.end_of(at, is_in_word), Class::Code);
        }
    }

    fn end_of(&self, from: usize, belongs: impl Fn(u8) -> bool) -> usize {
        from + self.text[from..].iter().take_while(|&&byte| belongs(byte)).count()
    }

    /// Past the next `mark`, or else the text's end.
    fn after(&self, from: usize, mark: &[u8]) -> usize {
        let found = self.text[from..].windows(mark.len()).position(|window| window == mark);
        found.map_or(self.text.len(), |offset| from + offset + mark.len())
    }
}
