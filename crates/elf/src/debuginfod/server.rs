//! One entry of `DEBUGINFOD_URLS`, and asking it for a file.

use std::{
    ffi::OsStr,
    io::{self, Read},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    time::Duration,
};

use dawdle_http::Url;
use percent_encoding::percent_decode_str;
use ureq::http::header;

use super::error::Error;
use crate::binary::regular_file::open_regular;

/// A server may need minutes to unpack a file, but not to accept a connection.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const MOST_REDIRECTS: usize = 10;

#[derive(Clone)]
pub struct Server {
    /// For messages. It has neither the login nor the path, in which some servers take a token.
    pub name: String,
    place: Location,
}

#[derive(Clone)]
enum Location {
    Web(Url),
    Folder(PathBuf),
    Invalid,
}

/// A file that is yet to be read.
pub struct Offer {
    pub len: Option<u64>,
    pub bytes: Box<dyn Read + Send>,
}

pub struct Failure {
    pub error: Error,
    /// Asking again may help.
    pub is_transient: bool,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure { error, is_transient: false }
    }
}

impl Server {
    /// `number` counts the entries from 1.
    pub fn new(number: usize, text: &str) -> Server {
        let by_number = format!("server {number} of DEBUGINFOD_URLS");
        if let Some((_, rest)) = text.split_once(':').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("file")) {
            let path = rest.strip_prefix("//").map_or(rest, |rest| rest.strip_prefix("localhost").unwrap_or(rest));
            let path = PathBuf::from(OsStr::from_bytes(&Vec::from_iter(percent_decode_str(path))));
            return match path.is_absolute() {
                true => Server { name: text.into(), place: Location::Folder(path) },
                false => Server { name: by_number, place: Location::Invalid },
            };
        }
        match Url::parse(text).filter(Url::is_http) {
            // A `/` in a password ends the login early, and its start then passes for the host and port.
            Some(url) if url.login.is_none() && text.contains('@') => {
                Server { name: by_number, place: Location::Web(url) }
            }
            Some(url) => Server { name: url.to_string(), place: Location::Web(url) },
            None => Server { name: by_number, place: Location::Invalid },
        }
    }

    /// Blocks until the server answers. `silence` bounds each read, so that a thread that was given up on ends.
    pub fn ask(&self, build_id: &str, silence: Option<Duration>) -> Result<Offer, Failure> {
        let path = format!("buildid/{build_id}/debuginfo");
        let invalid = || {
            self.unreachable("it is not a URL. Write https://HOST or file:///FOLDER, and percent-encode a login".into())
        };
        match &self.place {
            Location::Folder(folder) => self.open(folder, &path),
            Location::Web(url) => {
                let location = format!("{url}{}/{path}", url.uri.path().trim_end_matches('/'));
                self.get(url.follow(&location).ok_or_else(invalid)?, silence)
            }
            Location::Invalid => Err(invalid().into()),
        }
    }

    fn open(&self, folder: &Path, path: &str) -> Result<Offer, Failure> {
        folder.metadata().map_err(|error| self.unreachable(error.to_string()))?;
        let file = open_regular(&folder.join(path)).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => Error::NotFound,
            _ => self.failed(error.to_string()),
        })?;
        Ok(Offer { len: file.metadata().ok().map(|status| status.len()), bytes: Box::new(file) })
    }

    fn get(&self, mut url: Url, silence: Option<Duration>) -> Result<Offer, Failure> {
        for _ in 0..=MOST_REDIRECTS {
            let config = ureq::Agent::config_builder().timeout_connect(Some(CONNECT_TIMEOUT)).timeout_per_read(silence);
            let client = dawdle_http::Client::new(&url.uri, None, config);
            let client = client.map_err(|error| self.unreachable(error.to_string()))?;
            let mut request = client.agent.get(&url.uri);
            if let Some(login) = &url.login {
                request = request.header(header::AUTHORIZATION, login.header());
            }
            let response = request.call().map_err(|error| Failure {
                is_transient: !matches!(error, ureq::Error::Timeout(_) | ureq::Error::HostNotFound),
                error: self.unreachable(client.describe(error)),
            })?;
            let status = response.status();
            match status.as_u16() {
                200 => {
                    let len = response.body().content_length();
                    return Ok(Offer { len, bytes: Box::new(response.into_body().into_reader()) });
                }
                404 => return Err(Error::NotFound.into()),
                301..=303 | 307 | 308 => {
                    let next = response.headers().get(header::LOCATION).and_then(|to| url.follow(to.to_str().ok()?));
                    url = next.ok_or_else(|| self.failed("it redirects to what is no http or https URL".into()))?;
                }
                _ => {
                    let way = client.proxy.map(|proxy| format!(" through {proxy}")).unwrap_or_default();
                    let error = self.failed(format!("it answers {status}{way}"));
                    return Err(Failure { error, is_transient: status.is_server_error() });
                }
            }
        }
        Err(self.failed(format!("it redirects more than {MOST_REDIRECTS} times")).into())
    }

    pub fn failed(&self, reason: String) -> Error {
        Error::Server { server: self.name.clone(), reason }
    }

    fn unreachable(&self, reason: String) -> Error {
        Error::Unreachable { server: self.name.clone(), reason }
    }
}
