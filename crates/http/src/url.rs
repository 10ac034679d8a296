//! URLs as people write them in variables: perhaps without a scheme, and perhaps with a login.

use std::fmt;

use base64::{Engine, engine::general_purpose::STANDARD};
use percent_encoding::percent_decode_str;
use ureq::http::Uri;

/// It has no `Debug`, and displays as no more than its scheme, host and port.
#[derive(Clone)]
pub struct Url {
    /// Without the login.
    pub uri: Uri,
    pub login: Option<Login>,
}

#[derive(Clone)]
pub struct Login {
    pub user: String,
    pub password: String,
}

impl Login {
    /// The value of an `Authorization` header.
    pub fn header(&self) -> String {
        format!("Basic {}", STANDARD.encode(format!("{}:{}", self.user, self.password)))
    }
}

impl Url {
    /// Without a scheme it is `http`, as for curl.
    pub fn parse(text: &str) -> Option<Url> {
        let (scheme, rest) = split_scheme(text).unwrap_or(("http", text));
        let (authority, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        let (login, address) =
            authority.rsplit_once('@').map_or((None, authority), |(login, rest)| (Some(login), rest));
        let uri: Uri = format!("{}://{address}{path}", scheme.to_ascii_lowercase()).parse().ok()?;
        let host = uri.host().filter(|host| !host.is_empty())?;
        if host != address && uri.port_u16().is_none() {
            return None;
        }
        let login = login.map(|login| {
            let (user, password) = login.split_once(':').unwrap_or((login, ""));
            let [user, password] = [user, password].map(|text| percent_decode_str(text).decode_utf8_lossy().into());
            Login { user, password }
        });
        Some(Url { uri, login })
    }

    pub fn is_http(&self) -> bool {
        matches!(self.uri.scheme_str(), Some("http" | "https"))
    }

    /// Where a redirect to `location` leads. The login goes along only to the same server.
    pub fn follow(&self, location: &str) -> Option<Url> {
        let (scheme, authority, path) = (self.uri.scheme()?, self.uri.authority()?, self.uri.path());
        let mut next = Url::parse(&match location {
            _ if split_scheme(location).is_some() => location.into(),
            _ if location.starts_with("//") => format!("{scheme}:{location}"),
            _ if location.starts_with('/') => format!("{scheme}://{authority}{location}"),
            _ => format!("{scheme}://{authority}{}/{location}", path.rsplit_once('/')?.0),
        })?;
        if (next.uri.scheme(), next.uri.authority()) == (Some(scheme), Some(authority)) {
            next.login = next.login.or_else(|| self.login.clone());
        }
        Some(next).filter(Url::is_http)
    }
}

fn split_scheme(text: &str) -> Option<(&str, &str)> {
    text.split_once("://").filter(|(scheme, _)| scheme.bytes().all(|byte| byte.is_ascii_alphanumeric()))
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let authority = self.uri.authority().map_or("", |authority| authority.as_str());
        write!(f, "{}://{authority}", self.uri.scheme_str().unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_is_taken_out_and_decoded() {
        for (text, uri, password) in [
            ("example.test:8002/a", "http://example.test:8002/a", None),
            ("HTTPS://me:hunter%2F2@[::1]", "https://[::1]/", Some("hunter/2")),
            ("me@home:hunter@2@example.test/a", "http://example.test/a", Some("hunter@2")),
        ] {
            let url = Url::parse(text).unwrap();
            assert_eq!(
                (url.uri.to_string(), url.login.map(|login| login.password)),
                (uri.into(), password.map(Into::into))
            );
        }
        assert!(["", "/srv", "http://me:hunter/2@host", "host:99999"].iter().all(|text| Url::parse(text).is_none()));
    }

    #[test]
    fn a_login_follows_no_redirect_to_another_server() {
        let url = Url::parse("https://me:hunter2@a.test/b/c").unwrap();
        for (location, uri, has_login) in [
            ("/d?next=http://e", "https://a.test/d?next=http://e", true),
            ("d", "https://a.test/b/d", true),
            ("//b.test/d", "https://b.test/d", false),
            ("https://a.test:444/", "https://a.test:444/", false),
            ("http://a.test/", "http://a.test/", false),
        ] {
            let next = url.follow(location).unwrap();
            assert_eq!((next.uri.to_string(), next.login.is_some()), (uri.into(), has_login));
        }
        assert!(url.follow("file://localhost/etc/passwd").is_none());
    }
}
