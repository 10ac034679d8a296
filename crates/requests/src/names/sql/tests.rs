use proptest::prelude::*;

use super::*;

const BOTH: [Dialect; 2] = [Dialect::Postgres, Dialect::Either];

#[test]
fn statements_keep_their_shape_and_lose_their_literals() {
    for (text, expected) in [
        ("UPDATE t1 SET b = b + -4521\n  WHERE id = $2;", "UPDATE t1 SET b = b + ? WHERE id = ?"),
        ("select 'it''s', U&'\\0061' as x, x'1f' y, a-1, 1.5e-3 z, 0b01 w", "select ? as x, ? y, a-? z, ? w"),
        ("ALTER USER u PASSWORD $p$a$$b$p$ /* x /* y */ z */ -- key\nVALID", "ALTER USER u PASSWORD ? VALID"),
        ("INSERT INTO t VALUES (1, 'a'), (2,'b'),(3, $$c$$)", "INSERT INTO t VALUES (?)"),
        ("SELECT date'2020-01-01', .5 WHERE a IN (1,2,3)", "SELECT date? WHERE a IN (?)"),
        ("/* app:shop */ SELECT count(*) FROM été -- it's quick\r\nLIMIT 1", "SELECT count(*) FROM été LIMIT ?"),
        ("SELECT `a`.`b` FROM `a` WHERE c LIKE 'x\\_%' AND d", "SELECT `a`.`b` FROM `a` WHERE c LIKE ? AND d"),
        (r#"SELECT "u"."id" FROM "u" JOIN "v" ON v."id" = 7"#, r#"SELECT "u"."id" FROM "u" JOIN "v" ON v."id" = ?"#),
        ("SELECT 'a\\' secret', b", "SELECT ?"),
        ("SELECT $€$secret$€$", "SELECT ?"),
    ] {
        BOTH.into_iter().for_each(|dialect| assert_eq!(sql(text.as_bytes(), dialect), expected, "{dialect:?}"));
    }
}

#[test]
fn what_either_dialect_takes_for_a_literal_is_hidden_unless_the_dialect_is_known() {
    for (text, of_postgres, of_either) in [
        ("SELECT a -- b\r, 'c\nsecret'", "SELECT a , ?", "SELECT a ?"),
        (r#"SELECT "a" FROM t WHERE b = "c d""#, r#"SELECT "a" FROM t WHERE b = "c d""#, "SELECT ? FROM t WHERE b = ?"),
        (r#"SELECT trim(a FROM "b")"#, r#"SELECT trim(a FROM "b")"#, "SELECT trim(a FROM ?)"),
        ("SELECT a #> b\nFROM t", "SELECT a #> b FROM t", "SELECT a FROM t"),
        ("SELECT E'a\\'b' AS c", "SELECT ? AS c", "SELECT ?"),
    ] {
        assert_eq!(BOTH.map(|dialect| sql(text.as_bytes(), dialect)), [of_postgres, of_either]);
    }
}

/// Statements are put together token by token, by one server's rules. This is in every literal, and nowhere else.
const SECRET: char = 'Z';
/// What could throw a lexer off.
const TRAPS: &str = r##"(['"`\\#$;()\r\n !+]|--|-- |/\*|\*/|/\*!|\$\$|\$t\$|E'|1e|é|a|@){0,6}"##;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Server {
    Postgres { has_escapes: bool },
    Mysql { has_escapes: bool, has_ansi_quotes: bool },
}

/// `choices` says for each quote whether it is doubled or has a backslash.
fn quoted(text: &str, quote: char, has_escapes: bool, choices: u8) -> String {
    let escape = |(at, c): (usize, char)| match c {
        '\\' if has_escapes => "\\\\".into(),
        _ if c != quote => c.to_string(),
        _ if has_escapes && choices >> (at % 8) & 1 == 1 => format!("\\{c}"),
        _ => format!("{c}{c}"),
    };
    format!("{quote}{}{quote}", String::from_iter(text.chars().enumerate().map(escape)))
}

fn token(server: Server, kind: u8, traps: &str, choices: u8) -> String {
    let (secret, inert) = (traps.replace('@', "Z") + "Z", traps.replace(['*', '/'], ""));
    let string = |has_escapes| quoted(&secret, '\'', has_escapes, choices);
    let (Server::Postgres { has_escapes } | Server::Mysql { has_escapes, .. }) = server;
    match (server, kind) {
        (_, 0) => string(has_escapes),
        (_, 1) => [" x'Z'", " B'Z'", " 0xZ ", " 0bZ ", " 1e-5Z ", " N'Z'", " .5Z "][usize::from(choices % 7)].into(),
        (_, 2) => [" a$b$ ", ",", " - ", " * ", "(", ")", " 1e", "\r", "\n"][usize::from(choices % 9)].into(),
        (_, 3) => format!("/* {inert}*/"),
        (Server::Postgres { .. }, 4) => format!(" E{}", string(true)),
        (Server::Postgres { .. }, 5) => format!(" E{} --'\r{}", string(true), string(true)),
        (Server::Postgres { .. }, 6) => format!(" U&{}", string(false)),
        (Server::Postgres { .. }, 7) => format!(" $q€${secret}$q€$"),
        (Server::Postgres { .. }, 8) => format!(" $${}$$", secret.replace('$', "")),
        (Server::Postgres { .. }, 9) => {
            format!("--{}{}", traps.replace(['\r', '\n'], ""), ["\r", "\n"][usize::from(choices % 2)])
        }
        (Server::Postgres { .. }, 10) => format!("/*{inert}/*{inert}*/{inert}*/"),
        (Server::Postgres { .. }, 11) => quoted(traps, '"', false, 0),
        (Server::Postgres { .. }, _) => [" # ", " ` "][usize::from(choices % 2)].into(),
        (Server::Mysql { has_ansi_quotes: true, .. }, 4 | 5) => quoted(traps, '"', false, 0),
        (Server::Mysql { .. }, 4 | 5) => quoted(&secret, '"', has_escapes, choices),
        (Server::Mysql { .. }, 6) => quoted(traps, '`', false, 0),
        (Server::Mysql { .. }, 7) => format!("#{}\n", traps.replace('\n', "")),
        (Server::Mysql { .. }, 8) => format!("-- {}\n", traps.replace('\n', "")),
        (Server::Mysql { .. }, 9) => format!("--{}", string(has_escapes)),
        (Server::Mysql { .. }, 10) => format!("/* {inert}/* {inert}*/"),
        (Server::Mysql { .. }, 11) => format!("/*!50700 {} */", string(has_escapes)),
        (Server::Mysql { .. }, _) => [" $$ ", " $t$ ", " _utf8"][usize::from(choices % 3)].into(),
    }
}

fn servers() -> impl Strategy<Value = Server> {
    any::<[bool; 3]>().prop_map(|[is_postgres, has_escapes, has_ansi_quotes]| match is_postgres {
        true => Server::Postgres { has_escapes },
        false => Server::Mysql { has_escapes, has_ansi_quotes },
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 5000, rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]
    #[test]
    fn no_literal_shows_wherever_the_text_is_cut(
        server in servers(),
        tokens in prop::collection::vec((0..13u8, TRAPS, any::<u8>()), 1..6),
    ) {
        let text = String::from_iter(tokens.iter().map(|(kind, traps, choices)| token(server, *kind, traps, *choices)));
        for &dialect in &BOTH[usize::from(matches!(server, Server::Mysql { .. }))..] {
            for len in 0..=text.len() {
                let name = sql(&text.as_bytes()[..len], dialect);
                prop_assert!(!name.contains(SECRET), "{dialect:?} makes {name:?} of {text:?}");
            }
        }
    }
}
