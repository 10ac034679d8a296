//! A server's address, in which there is no place for a secret.

use std::{fmt, str::FromStr};

use ureq::http::Uri;

use crate::error::Error;

/// An `http` or `https` URL with neither a login nor a query.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint(Uri);

impl FromStr for Endpoint {
    type Err = Error;

    /// An error never repeats the text.
    fn from_str(text: &str) -> Result<Endpoint, Error> {
        let (text, refuse) = (text.trim(), |why: &str| Err(Error(why.into())));
        if text.contains(['@', '?', '#']) {
            return refuse(
                "the URL has a login or a query, which logs and `ps` would show. Leave that out, and put secrets in \
                 a file or the environment",
            );
        }
        let uri = text.parse::<Uri>().ok().filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
        let Some(uri) = uri.filter(|uri| uri.host().is_some_and(|host| !host.is_empty())) else {
            return refuse("it is not a URL; write http://HOST:PORT or https://HOST:PORT");
        };
        if uri.port_u16().is_none_or(|port| port == 0) && uri.authority().map(|all| all.as_str()) != uri.host() {
            return refuse("the URL's port is not a number from 1 to 65535");
        }
        Ok(Endpoint(uri))
    }
}

impl Endpoint {
    /// With `default_path` unless it has a path of its own.
    pub(crate) fn url(&self, default_path: &str) -> String {
        format!("{self}{}", if self.0.path() == "/" { default_path } else { self.0.path() })
    }

    pub(crate) fn uri(&self) -> &Uri {
        &self.0
    }

    pub(crate) fn path(&self) -> &str {
        self.0.path()
    }

    pub(crate) fn is_encrypted(&self) -> bool {
        self.0.scheme_str() == Some("https")
    }
}

/// Without the path, in which some services put a token.
impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let authority = self.0.authority().map_or("", |authority| authority.as_str());
        write!(f, "{}://{authority}", self.0.scheme_str().unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_used_and_never_shown() {
        for (text, url) in [
            (" http://localhost:4318 ", "http://localhost:4318/usual"),
            ("HTTPS://[::1]/", "https://[::1]/usual"),
            ("http://127.0.0.1:1/hunter2", "http://127.0.0.1:1/hunter2"),
        ] {
            let endpoint: Endpoint = text.parse().unwrap();
            assert_eq!(endpoint.url("/usual"), url);
            assert!(!endpoint.to_string().contains("hunter2"));
        }
    }

    #[test]
    fn what_is_refused_is_not_repeated() {
        for (text, words) in [
            ("http://me:hunter2@localhost", "login"),
            ("http://localhost/?password=hunter2", "query"),
            ("http://me:hunter2", "port"),
            ("http://hunter2:99999", "port"),
            ("hunter2:8123", "not a URL"),
            ("tcp://hunter2:9000", "not a URL"),
            ("", "not a URL"),
        ] {
            let error = text.parse::<Endpoint>().unwrap_err().to_string();
            assert!(error.contains(words) && !error.contains("hunter2"), "{text}: {error}");
        }
    }
}
