//! What gives a request its name.

use crate::{MAX_NAME_BYTES, path_name};

/// Names requests of type `R`. Closures do, and so does [`MethodAndPath`].
pub trait Namer<R> {
    /// Requests are grouped by name, so it should have few distinct values.
    fn name(&self, request: &R) -> impl AsRef<str>;
}

impl<R, N: AsRef<str>, F: Fn(&R) -> N> Namer<R> for F {
    fn name(&self, request: &R) -> impl AsRef<str> {
        self(request)
    }
}

/// Names an `http::Request` by its method and path, without allocating. The query and `;parameters` are left out. A segment
/// becomes `{id}` if it is a number, has three digits or an `@`, or is 16 or more characters that are not plain words.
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
        [method, " "].into_iter().chain(path_name::pieces(path)).all(|piece| name.push(piece));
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_no_token_address_or_session() {
        for (uri, expected) in [
            ("/", "GET /"),
            ("http://ann:secret@shop/v2/feed/7/?key=secret", "GET /v2/feed/{id}/"),
            ("/reset/dGhpcyBpcyBhIHRvaZVu/ann@example.org", "GET /reset/{id}/{id}"),
            ("/verify/eyJhbGciOiJub25lIn0.eyJzdWIiOiJhbm4ifQ.c2ln", "GET /verify/{id}"),
            ("/cart;jsessionid=A1B2C3D4", "GET /cart"),
            ("/shop.v1.CartService/Load", "GET /shop.v1.CartService/Load"),
        ] {
            assert_eq!(MethodAndPath.name(&http::Request::get(uri).body(()).unwrap()).as_ref(), expected);
        }
    }

    #[test]
    fn cuts_a_long_path_between_characters() {
        let path = "/ééééééé".repeat(20);
        assert_eq!(Name::new("GET", &path).as_ref(), format!("GET {}/é", "/ééééééé".repeat(8)));
    }
}
