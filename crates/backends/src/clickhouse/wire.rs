//! How values reach the server and come back: rows as RowBinary, and in a query as a [`literal`] or an [`Identifier`].

use std::{
    fmt,
    io::{self, BufRead, Read},
    str::FromStr,
};

use prost::encoding::encode_varint;

use crate::error::Error;

/// No string of a profile comes near it.
const MOST_STRING_BYTES: u64 = 1 << 20;
const MOST_ELEMENTS: u64 = 1 << 20;

/// The name of a database or a cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identifier(String);

impl FromStr for Identifier {
    type Err = Error;

    fn from_str(text: &str) -> Result<Identifier, Error> {
        let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        match is_plain && (1..=128).contains(&text.len()) {
            true => Ok(Identifier(text.into())),
            false => Err(Error("write a name of letters, digits, _ and -".into())),
        }
    }
}

impl Identifier {
    pub(crate) fn as_literal(&self) -> String {
        literal(&self.0)
    }
}

/// As SQL.
impl fmt::Display for Identifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`", self.0)
    }
}

/// Text as an SQL string. Nothing but letters and digits stands for itself.
pub fn literal(text: &str) -> String {
    let spell =
        |byte: u8| if byte.is_ascii_alphanumeric() { char::from(byte).into() } else { format!("\\x{byte:02x}") };
    format!("'{}'", text.bytes().map(spell).collect::<String>())
}

pub fn literals<S: AsRef<str>>(texts: &[S]) -> String {
    Vec::from_iter(texts.iter().map(|text| literal(text.as_ref()))).join(", ")
}

/// Appends to a row.
pub struct Put<'a>(pub &'a mut Vec<u8>);

impl Put<'_> {
    pub fn flag(&mut self, flag: bool) -> &mut Self {
        self.0.push(flag.into());
        self
    }

    /// A `DateTime` too.
    pub fn u32(&mut self, number: u32) -> &mut Self {
        self.0.extend(number.to_le_bytes());
        self
    }

    pub fn u64(&mut self, number: u64) -> &mut Self {
        self.0.extend(number.to_le_bytes());
        self
    }

    pub fn text(&mut self, text: &str) -> &mut Self {
        encode_varint(text.len() as u64, self.0);
        self.0.extend(text.as_bytes());
        self
    }

    pub fn array<T>(
        &mut self,
        elements: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>,
        put: impl Fn(&mut Self, T) -> &mut Self,
    ) -> &mut Self {
        let elements = elements.into_iter();
        encode_varint(elements.len() as u64, self.0);
        elements.fold(self, put)
    }

    pub fn texts<S: AsRef<str>>(
        &mut self,
        texts: impl IntoIterator<Item = S, IntoIter: ExactSizeIterator>,
    ) -> &mut Self {
        self.array(texts, |put, text| put.text(text.as_ref()))
    }
}

/// Reads rows.
pub struct Take<'a>(pub &'a mut dyn BufRead);

impl Take<'_> {
    pub fn is_at_end(&mut self) -> io::Result<bool> {
        Ok(self.0.fill_buf()?.is_empty())
    }

    fn bytes<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.0.read_exact(&mut bytes).map(|()| bytes)
    }

    fn length(&mut self, most: u64) -> io::Result<u64> {
        let mut length = 0;
        for shift in [0, 7, 14, 21] {
            let [byte] = self.bytes()?;
            length |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 && length <= most {
                return Ok(length);
            }
        }
        Err(io::Error::other("a value is longer than any that dawdle writes"))
    }

    pub fn flag(&mut self) -> io::Result<bool> {
        Ok(self.bytes()? != [0])
    }

    pub fn u32(&mut self) -> io::Result<u32> {
        self.bytes().map(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> io::Result<u64> {
        self.bytes().map(u64::from_le_bytes)
    }

    pub fn text(&mut self) -> io::Result<String> {
        let mut bytes = vec![0; self.length(MOST_STRING_BYTES)? as usize];
        Read::read_exact(&mut self.0, &mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    pub fn array<T>(&mut self, each: impl Fn(&mut Self) -> io::Result<T>) -> io::Result<Vec<T>> {
        (0..self.length(MOST_ELEMENTS)?).map(|_| each(self)).collect()
    }

    /// One of `all`, by its word. A later release's word reads as `otherwise`.
    pub fn word<T: Copy>(&mut self, all: &[T], word: fn(T) -> &'static str, otherwise: T) -> io::Result<Option<T>> {
        let text = self.text()?;
        Ok((!text.is_empty()).then(|| all.iter().copied().find(|&each| word(each) == text).unwrap_or(otherwise)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_in_a_literal_can_end_it() {
        assert_eq!(literal("a'\\\0é"), r"'a\x27\x5c\x00\xc3\xa9'");
        let all = literal(&String::from_iter((0..0x3000).filter_map(char::from_u32)));
        let escapes = all[1..all.len() - 1].split('\\').skip(1);
        assert!(
            escapes.into_iter().all(|rest| rest.starts_with('x') && rest.bytes().all(|b| b.is_ascii_alphanumeric()))
        );
        assert!(["", "a`b", "a.b", "a b", "é"].iter().all(|name| name.parse::<Identifier>().is_err()));
    }

    #[test]
    fn rows_come_back_and_a_cut_one_is_an_error() {
        let (mut row, long) = (Vec::new(), "é".repeat(100));
        Put(&mut row).flag(true).u32(2).texts(["", &long]).array([3, u64::MAX], Put::u64);
        let read = |mut bytes: &[u8]| {
            let mut take = Take(&mut bytes);
            io::Result::Ok((take.flag()?, take.u32()?, take.array(Take::text)?, take.array(Take::u64)?))
        };
        assert_eq!(read(&row).unwrap(), (true, 2, vec![String::new(), long], vec![3, u64::MAX]));
        assert!((0..row.len()).all(|len| read(&row[..len]).is_err()));
        assert!(Take(&mut &[0xff; 12][..]).text().is_err());
    }
}
