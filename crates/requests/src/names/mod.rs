//! From the text that a probe read to a name that many requests share, and that has no secrets in it.

mod sql;
mod sql_lexer;

use sql::sql;
use sql_lexer::Dialect;

/// A name is cut at this many bytes.
const MAX_NAME_BYTES: usize = 400;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Style {
    Plain,
    Upper,
    Sql,
    /// SQL that is known to be PostgreSQL's.
    Pgsql,
    Url,
}

/// `is_cut` says that the program's text went on.
pub fn name(text: &[u8], is_cut: bool, style: Style) -> String {
    let lossy = || String::from_utf8_lossy(text);
    let mut name = match style {
        Style::Plain => lossy().into_owned(),
        Style::Upper => lossy().to_uppercase(),
        Style::Sql => sql(text, Dialect::Either),
        Style::Pgsql => sql(text, Dialect::Postgres),
        Style::Url => url(&lossy(), is_cut),
    };
    if name.len() > MAX_NAME_BYTES || is_cut && style != Style::Url {
        name.truncate(name.floor_char_boundary(MAX_NAME_BYTES));
        name.push('…');
    }
    name
}

/// A path or a request line, without its query, user and protocol, and with `{id}` for what looks like one.
fn url(text: &str, is_cut: bool) -> String {
    let (method, target) = text.split_once(' ').filter(|(method, _)| !method.contains('/')).unwrap_or(("", text));
    let path = target.trim_start().split([' ', '?', '#']).next().unwrap_or_default();
    let is_cut = is_cut && text.ends_with(path);
    let path = match (!path.starts_with('/'))
        .then(|| path.split_once("://"))
        .flatten()
        .filter(|(scheme, _)| !scheme.contains('/'))
    {
        Some((_, rest)) => rest.find('/').map_or("/", |start| &rest[start..]),
        None => path,
    };
    // What is left of a segment that was cut may no longer look like an id.
    let (path, mark) = if is_cut { (path.trim_end_matches(|c| c != '/'), "…") } else { (path, "") };
    let mut name = String::with_capacity(text.len() + 16);
    name.extend(
        [method, if method.is_empty() { "" } else { " " }]
            .into_iter()
            .chain(dawdle::path_name::pieces(path))
            .chain([mark]),
    );
    name
}

/// Whether `text` fits the pattern in any letter case, where `*` is any text.
pub fn is_like(text: &[u8], pattern: &str) -> bool {
    let (text, pattern) = (String::from_utf8_lossy(text).to_lowercase(), pattern.to_lowercase());
    let Some((first, others)) = pattern.split_once('*') else { return text == pattern };
    let (middle, last) = others.rsplit_once('*').unwrap_or(("", others));
    let between = text.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    between.and_then(|rest| middle.split('*').try_fold(rest, |rest, part| Some(rest.split_once(part)?.1))).is_some()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_statement_that_is_cut_says_so() {
        assert_eq!(name(b"SELECT 'a secret that is cu", true, Style::Sql), "SELECT ?…");
    }

    #[test]
    fn urls_lose_ids_queries_and_users() {
        for (text, expected) in [
            ("GET /v2/users/8812/cart?token=abc HTTP/1.1", "GET /v2/users/{id}/cart"),
            ("/a/123e4567-e89b-12d3-a456-426614174000.json", "/a/{id}.json"),
            ("GET http://me:secret@host/x;session=1 HTTP/1.0", "GET /x"),
            ("POST /reset/dGhpcyBpcyBhIHRvaZVu/a@b.org", "POST /reset/{id}/{id}"),
            ("GET /oauth2/getUserPreferences/order-10442", "GET /oauth2/getUserPreferences/{id}"),
        ] {
            assert_eq!(name(text.as_bytes(), false, Style::Url), expected);
        }
        assert_eq!(name(b"GET /a/secr", true, Style::Url), "GET /a/…");
        assert_eq!(name(b"GET /a?secr", true, Style::Url), "GET /a");
    }

    #[test]
    fn patterns() {
        assert!(is_like(b"GET /a HTTP/1.1", "* /* http/*") && is_like(b"get", "GET") && is_like(b"", "*"));
        assert!(!is_like(b"GET", "* /* HTTP/*") && !is_like(b"GETX", "GET") && !is_like(b"a", "a*a"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn any_text_gets_a_bounded_name(text in r#"[-'"$\\/*e1.?@; é]{0,24}"#) {
            for style in [Style::Sql, Style::Pgsql, Style::Url] {
                prop_assert!(name(text.repeat(30).as_bytes(), true, style).len() <= MAX_NAME_BYTES + 3);
                name(text.as_bytes(), false, style);
            }
        }
    }
}
