//! The default name of an HTTP request.

use super::Namer;
use crate::MAX_NAME_BYTES;

/// Shorter runs of hex digits may be words, such as `feed`.
const MIN_HEX_ID_BYTES: usize = 16;

/// Names an `http::Request` by its method and path, without allocating. The query is left out, and a segment that is a
/// number, a UUID or 16 or more hex digits becomes `{id}`.
///
/// ```
/// use dawdle::tower::{MethodAndPath, Namer};
///
/// let request = http::Request::get("/v2/users/8812/cart?page=2").body(()).unwrap();
/// assert_eq!(MethodAndPath.name(&request).as_ref(), "GET /v2/users/{id}/cart");
/// ```
#[derive(Clone, Copy, Debug)]
pub struct MethodAndPath;

impl<Body> Namer<http::Request<Body>> for MethodAndPath {
    fn name(&self, request: &http::Request<Body>) -> impl AsRef<str> {
        Name::new(request.method().as_str(), request.uri().path())
    }
}

struct Name {
    bytes: [u8; MAX_NAME_BYTES],
    len: usize,
}

impl Name {
    fn new(method: &str, path: &str) -> Name {
        let mut name = Name { bytes: [0; MAX_NAME_BYTES], len: 0 };
        name.push(method);
        for (index, segment) in path.split('/').enumerate() {
            if !name.push(if index == 0 { " " } else { "/" })
                || !name.push(if is_id(segment) { "{id}" } else { segment })
            {
                break;
            }
        }
        name
    }

    /// Whether all of `text` fitted.
    fn push(&mut self, text: &str) -> bool {
        let len = text.floor_char_boundary(MAX_NAME_BYTES - self.len);
        self.bytes[self.len..][..len].copy_from_slice(&text.as_bytes()[..len]);
        self.len += len;
        len == text.len()
    }
}

impl AsRef<str> for Name {
    fn as_ref(&self) -> &str {
        str::from_utf8(&self.bytes[..self.len]).unwrap_or_default()
    }
}

fn is_id(segment: &str) -> bool {
    if segment.len() >= MIN_HEX_ID_BYTES {
        segment.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
    } else {
        !segment.is_empty() && segment.bytes().all(|byte| byte.is_ascii_digit())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replaces_only_ids() {
        for (path, expected) in [
            ("/", "GET /"),
            ("*", "GET *"),
            ("/v2/feed/7/", "GET /v2/feed/{id}/"),
            ("/a/123e4567-E89B-12d3-a456-426614174000/b", "GET /a/{id}/b"),
            ("/commit/5f2b9c0d11aa43e7", "GET /commit/{id}"),
            ("/shop.v1.CartService/Load", "GET /shop.v1.CartService/Load"),
        ] {
            assert_eq!(Name::new("GET", path).as_ref(), expected);
        }
    }

    #[test]
    fn cuts_a_long_path_between_characters() {
        let path = format!("/{}/x", "é".repeat(500));
        assert_eq!(Name::new("GET", &path).as_ref(), format!("GET /{}", "é".repeat(61)));
    }
}
