//! Passwords and headers. They are read anew for each request, so that they can be replaced under a running agent.

use std::{
    env,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use dawdle_http::Proxy;
use percent_encoding::percent_decode_str;
use ureq::http::{HeaderMap, HeaderName, HeaderValue, header};

use crate::error::{Error, Result};

const PASSWORD_VARIABLE: &str = "DAWDLE_CLICKHOUSE_PASSWORD";
/// OpenTelemetry's own. The first that is set holds.
const HEADER_VARIABLES: [&str; 2] = ["OTEL_EXPORTER_OTLP_PROFILES_HEADERS", "OTEL_EXPORTER_OTLP_HEADERS"];
const OWN_HEADERS: [&str; 4] = ["content-type", "content-encoding", "content-length", "transfer-encoding"];
const SHORTEST_TOKEN: usize = 6;
const MOST_HEADERS: usize = 100;
const MOST_FILE_BYTES: u64 = 1 << 20;

/// Where the secrets are. A file comes before the environment.
pub enum SecretSource {
    Login { user: String, password_file: Option<PathBuf> },
    Headers { file: Option<PathBuf> },
}

#[derive(Default)]
pub struct Secrets {
    pub headers: HeaderMap,
    /// Each way in which a server might repeat one.
    spellings: Vec<String>,
}

impl SecretSource {
    pub fn read(&self) -> Result<Secrets> {
        let mut secrets = Secrets::default();
        match self {
            SecretSource::Login { user, password_file } => {
                let password = match password_file {
                    Some(path) => read_text(path)?.trim_end_matches(['\r', '\n']).into(),
                    None => variable(PASSWORD_VARIABLE)?.unwrap_or_default(),
                };
                let login = format!("Basic {}", STANDARD.encode(format!("{user}:{password}")));
                secrets.add(header::AUTHORIZATION.as_str(), &login);
                secrets.spellings.push(password);
            }
            SecretSource::Headers { file: Some(path) } => secrets.add_lines(&read_text(path)?, path)?,
            SecretSource::Headers { file: None } => {
                if let Some(name) =
                    HEADER_VARIABLES.into_iter().find(|name| env::var_os(name).is_some_and(|list| !list.is_empty()))
                {
                    secrets.add_list(&variable(name)?.unwrap_or_default(), name)?;
                }
            }
        }
        Ok(secrets)
    }
}

impl Secrets {
    fn add_lines(&mut self, text: &str, path: &Path) -> Result<()> {
        let lines =
            (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
        for (number, line) in lines {
            let added = line.split_once(':').and_then(|(name, value)| self.add(name, value));
            added.ok_or_else(|| bad_header(&format!("line {number} of {}", path.display()), "Name: value"))?;
        }
        Ok(())
    }

    fn add_list(&mut self, text: &str, variable: &str) -> Result<()> {
        for (number, entry) in (1..).zip(text.split(',')).filter(|(_, entry)| !entry.trim().is_empty()) {
            let add = |(name, value)| self.add(name, &percent_decode_str(value).decode_utf8().ok()?);
            let added = entry.split_once('=').and_then(add);
            added.ok_or_else(|| bad_header(&format!("entry {number} of {variable}"), "name=value"))?;
        }
        Ok(())
    }

    fn add(&mut self, name: &str, value: &str) -> Option<()> {
        let name = HeaderName::try_from(name.trim()).ok().filter(|name| !OWN_HEADERS.contains(&name.as_str()))?;
        let mut header = HeaderValue::try_from(value.trim()).ok().filter(|_| self.headers.len() < MOST_HEADERS)?;
        header.set_sensitive(true);
        self.headers.append(name, header);
        // `Bearer TOKEN` may come back as its last word, and `Basic LOGIN` decoded.
        let token = value.split_whitespace().last().unwrap_or_default();
        let login = STANDARD.decode(token).ok().and_then(|login| String::from_utf8(login).ok());
        self.spellings.extend(login.and_then(|login| Some(login.split_once(':')?.1.into())));
        self.spellings.extend([value.trim().into(), token.into()]);
        Some(())
    }

    /// A token may be a part of a URL's path, which a server's 404 repeats.
    pub fn with_path(mut self, path: &str) -> Secrets {
        self.spellings.extend(path.split('/').filter(|part| part.len() >= SHORTEST_TOKEN).map(String::from));
        self
    }

    /// A proxy's page may repeat the login that it was given.
    pub fn with_proxy(mut self, proxy: Option<&Proxy>) -> Secrets {
        if let Some(login) = proxy.and_then(|proxy| proxy.login.as_ref()) {
            self.spellings.extend([login.password.clone(), login.header().replace("Basic ", "")]);
        }
        self
    }

    /// A server's words without them.
    pub fn hide_in(&self, text: &str) -> String {
        let mut spellings = Vec::from_iter(self.spellings.iter().filter(|secret| !secret.is_empty()));
        spellings.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        // The mark must not itself have a short secret in it.
        let hidden = spellings.into_iter().fold(text.to_owned(), |text, secret| text.replace(secret, "\0"));
        hidden.replace('\0', "[secret]")
    }
}

fn bad_header(place: &str, form: &str) -> Error {
    Error(format!(
        "{place} is not a header that can be sent. Write it as `{form}`; there may be {MOST_HEADERS}, and none that \
         describes the content"
    ))
}

fn variable(name: &str) -> Result<Option<String>> {
    let text = env::var_os(name).map(|value| value.into_string());
    text.transpose().map_err(|_| Error(format!("{name} is not UTF-8 text")))
}

/// A small text file. Only a regular one can be read again and again.
pub fn read_text(path: &Path) -> Result<String> {
    let failed = |why: &dyn std::fmt::Display| Error(format!("cannot read {}: {why}", path.display()));
    match path.metadata().map_err(|error| failed(&error))? {
        status if !status.is_file() => return Err(failed(&"it is not a regular file")),
        status if status.len() > MOST_FILE_BYTES => return Err(failed(&"it is larger than 1 MiB")),
        _ => {}
    }
    let mut text = String::new();
    File::open(path).and_then(|file| file.take(MOST_FILE_BYTES).read_to_string(&mut text)).map_err(|e| failed(&e))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn from_file(text: &str, source: impl Fn(Option<PathBuf>) -> SecretSource) -> Result<Secrets> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        source(Some(file.path().into())).read()
    }

    #[test]
    fn a_password_is_hidden_in_each_spelling() {
        let login = |password_file| SecretSource::Login { user: "me".into(), password_file };
        let secrets = from_file("\u{feff} hunter:2\r\n", login).unwrap();
        assert_eq!(secrets.headers["authorization"], "Basic bWU6IGh1bnRlcjoy");
        assert_eq!(secrets.hide_in("me, hunter:2, bWU6IGh1bnRlcjoy"), "me,[secret], [secret]");
    }

    #[test]
    fn headers_come_in_lines_or_in_a_list() {
        let text = "\u{feff}# tenant\r\nX-Org: 7\r\n\r\nAuthorization:Bearer hunter2,=\r\n";
        let (lines, mut list) = (from_file(text, |file| SecretSource::Headers { file }).unwrap(), Secrets::default());
        list.add_list("x-org = 7, authorization=Bearer%20hunter2%2C=,", "HEADERS").unwrap();
        assert_eq!(lines.headers, list.headers);
        assert_eq!(lines.headers["authorization"], "Bearer hunter2,=");
        assert_eq!(list.hide_in("no such token: hunter2,="), "no such token: [secret]");
    }

    #[test]
    fn a_wrong_header_is_told_by_its_place() {
        for text in ["a: b\nhunter2", "a: b\nhunter 2: x", "a: b\nContent-Length: 2", "a: b\nc: hunter\u{1}2"] {
            let error = from_file(text, |file| SecretSource::Headers { file }).err().unwrap().to_string();
            assert!(error.starts_with("line 2 of ") && !error.contains("hunter"), "{error}");
        }
        let error = Secrets::default().add_list("a=b,c=hunter%0d%0a2", "HEADERS").unwrap_err().to_string();
        assert!(error.starts_with("entry 2 of HEADERS") && !error.contains("hunter"), "{error}");
        assert!(read_text(&env::temp_dir()).unwrap_err().to_string().contains("not a regular file"));
    }
}
