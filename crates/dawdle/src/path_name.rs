//! The one rule by which a URL's path becomes a request's name, for the tower layer and for the probes' `url()`.

/// A segment that is this long is an id unless it is made of plain words.
const MIN_ID_BYTES: usize = 16;
const ID: &str = "{id}";

/// The pieces of the name, in order. Whatever may be an id or a secret is `{id}`, and `;parameters` are left out.
pub fn pieces(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').map(segment).flat_map(|(stem, extension)| ["/", stem, extension]).skip(1)
}

fn segment(text: &str) -> (&str, &str) {
    let text = text.split(';').next().unwrap_or_default();
    if text.contains('@') || text.contains("%40") {
        return (ID, "");
    }
    let is_extension = |end: &str| end.len() <= 5 && end.starts_with(|c: char| c.is_ascii_alphabetic());
    let stem = text.rsplit_once('.').filter(|(_, end)| is_extension(end)).map_or(text, |(stem, _)| stem);
    let extension = &text[stem.len()..];
    match is_id(stem) {
        // The end of a token is no file's extension.
        true if extension.bytes().any(|byte| byte.is_ascii_uppercase()) || stem.contains('.') => (ID, ""),
        true => (ID, extension),
        false => (stem, extension),
    }
}

fn is_id(stem: &str) -> bool {
    let digits = stem.bytes().filter(u8::is_ascii_digit).count();
    let is_number = digits > 0 && !stem.contains(|c: char| c.is_ascii_alphabetic());
    let is_hex = || stem.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    is_number || digits >= 3 || stem.len() >= MIN_ID_BYTES && (is_hex() || !is_words(stem))
}

/// Words have at most a capital each, and are seldom as long as an id.
fn is_words(stem: &str) -> bool {
    let is_word = |word: &[u8]| {
        (2..MIN_ID_BYTES).contains(&word.len())
            && !word[0].is_ascii_digit()
            && word[1..].iter().all(u8::is_ascii_lowercase)
    };
    let parts = stem.split('.').filter(|part| !is_version(part)).flat_map(|part| part.split(['-', '_']));
    let mut words = parts.flat_map(|part| part.as_bytes().chunk_by(|_, next| !next.is_ascii_uppercase()));
    stem.bytes().filter(u8::is_ascii_uppercase).count() * 5 <= stem.len() && words.all(is_word)
}

/// As in the name of a gRPC service, such as `shop.v1beta2.CartService`.
fn is_version(part: &str) -> bool {
    let is_digit = |c: char| c.is_ascii_digit();
    let stage = part.strip_prefix('v').and_then(|rest| rest.strip_prefix(is_digit));
    stage.is_some_and(|stage| matches!(stage.trim_end_matches(is_digit), "" | "alpha" | "beta"))
}

#[cfg(test)]
mod tests {
    fn name(path: &str) -> String {
        super::pieces(path).collect()
    }

    #[test]
    fn ids_and_secrets_go() {
        for (path, expected) in [
            ("/v2/feed/7/", "/v2/feed/{id}/"),
            ("/a/123e4567-E89B-12d3-a456-426614174000.json", "/a/{id}.json"),
            ("/commit/deadbeefdeadbeef/order-10442", "/commit/{id}/{id}"),
            ("/reset/dGhpcyBpcyBhIHRvaZVu", "/reset/{id}"),
            ("/verify/eyJhbGciOiJub25lIn0.eyJzdWIiOiJhbm4ifQ.c2lnbmF0dXJl", "/verify/{id}"),
            ("/users/ann@example.org/bob%40example.org", "/users/{id}/{id}"),
            ("/cart;jsessionid=abc/items;v=1", "/cart/items"),
            ("/a/abcdefghijklmnopqrstuvwxyzABCDEF/MZXWYTBOIQXEWPLA/kqzjvhwpdmrtbcxn", "/a/{id}/{id}/{id}"),
            ("/a/v1.kqzjv7hwpd-mrtbcxn", "/a/{id}"),
        ] {
            assert_eq!(name(path), expected);
        }
    }

    #[test]
    fn words_stay() {
        for path in [
            "",
            "/",
            "*",
            "/account-settings/order_history_page.html",
            "/oauth2/getUserPreferences",
            "/shop.v1.CartService/Load",
            "/google.pubsub.v1beta2.Publisher/ListTopicSubscriptions",
        ] {
            assert_eq!(name(path), path);
        }
    }
}
