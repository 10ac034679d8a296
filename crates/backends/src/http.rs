//! POST requests. Redirects are never followed, and what a server says is passed on without the secrets.

use std::{
    cell::Cell,
    io::{self, Read},
    path::Path,
    time::Duration,
};

use dawdle_text::printable;
use ureq::{
    SendBody,
    http::{Response, header},
    tls::{PemItem, RootCerts},
};

use crate::{
    delivery::payloads::Body,
    endpoint::Endpoint,
    error::{Error, Result},
    secrets::{self, SecretSource, Secrets},
};

const CONNECT_PATIENCE: Duration = Duration::from_secs(10);
const BUFFER_BYTES: usize = 64 << 10;
/// What OTLP advises.
pub const MOST_REPLY_BYTES: u64 = 4 << 20;
const MOST_QUOTED_BYTES: usize = 400;
/// A smaller body fits in the sockets, so its reply is read whenever that comes.
const LARGE_BODY_BYTES: u64 = 128 << 10;
const TELLING_HANG_UPS: u32 = 3;

pub struct Client {
    http: dawdle_http::Client,
    secrets: SecretSource,
    pub endpoint: Endpoint,
    /// How many large requests in a row the server has hung up on.
    hang_ups: Cell<u32>,
}

pub struct Reply {
    response: Response<ureq::Body>,
    secrets: Secrets,
}

impl Client {
    /// `patience` is for a whole request.
    pub fn new(
        endpoint: &Endpoint,
        ca_file: Option<&Path>,
        secrets: SecretSource,
        patience: Duration,
    ) -> Result<Client> {
        secrets.read()?;
        let roots = match ca_file {
            Some(_) if !endpoint.is_encrypted() => {
                return Err(Error(format!("a CA file is given, but {endpoint} is not encrypted. Write https://")));
            }
            path => path.map(certificates).transpose()?,
        };
        let config = ureq::Agent::config_builder()
            .input_buffer_size(BUFFER_BYTES)
            .output_buffer_size(BUFFER_BYTES)
            .timeout_connect(Some(CONNECT_PATIENCE))
            .timeout_global(Some(patience));
        let http = dawdle_http::Client::new(endpoint.uri(), roots, config).map_err(|error| Error(error.to_string()))?;
        Ok(Client { http, secrets, endpoint: endpoint.clone(), hang_ups: Cell::new(0) })
    }

    /// A reply of any status but a redirect's.
    pub fn post(&self, url: &str, content_type: &str, mut body: Body<'_>) -> Result<Reply> {
        let endpoint = &self.endpoint;
        let secrets = self.secrets.read()?.with_path(endpoint.path()).with_proxy(self.http.proxy.as_ref());
        let mut request = self.http.agent.post(url).content_type(content_type).header("content-length", body.len);
        if body.is_gzip {
            request = request.header("content-encoding", "gzip");
        }
        for (name, value) in &secrets.headers {
            request = request.header(name, value);
        }
        let response = request.send(SendBody::from_reader(&mut body.bytes));
        let is_hang_up =
            |error: &io::Error| matches!(error.kind(), io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset);
        let has_hung_up =
            body.len > LARGE_BODY_BYTES && matches!(&response, Err(ureq::Error::Io(error)) if is_hang_up(error));
        self.hang_ups.set(if has_hung_up { self.hang_ups.get() + 1 } else { 0 });
        let failed = |error| {
            let why = quote(&secrets, &self.http.describe(error));
            let hint = if why.contains("UnknownIssuer") { ", or give it as the CA file" } else { "" };
            Error(format!("no reply from {endpoint}: {why}{hint}"))
        };
        let response = response.map_err(failed)?;
        if response.status().is_redirection() {
            return Err(Error(format!(
                "{endpoint} redirects ({}), which is not followed, so that secrets stay with the server that they \
                 are for. Give the final URL",
                response.status()
            )));
        }
        Ok(Reply { response, secrets })
    }

    /// Such as `http://db:8123 answers 403 Forbidden`. A proxy may have answered in the server's place.
    pub fn answers(&self, reply: &Reply) -> String {
        let way = self.http.proxy.as_ref().map(|proxy| format!(" through {proxy}")).unwrap_or_default();
        format!("{} answers {}{way}", self.endpoint, reply.status())
    }

    /// A gateway may refuse a request for its size and hang up while it is being sent, so that its reply is never read.
    pub fn keeps_hanging_up(&self) -> bool {
        self.hang_ups.get() >= TELLING_HANG_UPS
    }
}

impl Reply {
    pub fn status(&self) -> ureq::http::StatusCode {
        self.response.status()
    }

    pub fn header(&self, name: impl header::AsHeaderName) -> Option<&str> {
        self.response.headers().get(name)?.to_str().ok()
    }

    /// Without its parameters, and in lower case. Empty if there is none.
    pub fn content_type(&self) -> String {
        self.header(header::CONTENT_TYPE)
            .and_then(|all| all.split(';').next())
            .unwrap_or("")
            .trim()
            .to_ascii_lowercase()
    }

    /// Whether a body that is cut gives an error. Otherwise it just ends when the connection does.
    pub fn is_framed(&self) -> bool {
        [header::CONTENT_LENGTH, header::TRANSFER_ENCODING]
            .iter()
            .any(|name| self.response.headers().contains_key(name))
    }

    pub fn is_of_clickhouse(&self) -> bool {
        self.response.headers().keys().any(|name| name.as_str().starts_with("x-clickhouse-"))
    }

    pub fn reader(&mut self) -> impl Read {
        self.response.body_mut().as_reader()
    }

    /// The body of a reply that should be short.
    pub fn bytes(&mut self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.reader().take(MOST_REPLY_BYTES + 1).read_to_end(&mut bytes)?;
        if bytes.len() as u64 > MOST_REPLY_BYTES { Err(io::Error::other("it is larger than 4 MiB")) } else { Ok(bytes) }
    }

    /// The server's words, fit for a log.
    pub fn quote(&self, text: &str) -> String {
        quote(&self.secrets, text)
    }
}

/// Secrets go first: a cut could leave half of one.
fn quote(secrets: &Secrets, text: &str) -> String {
    let text = secrets.hide_in(text);
    let text = text.trim();
    let end = text.floor_char_boundary(MOST_QUOTED_BYTES);
    format!("{}{}", printable(&text[..end]), if end < text.len() { "…" } else { "" })
}

fn certificates(path: &Path) -> Result<RootCerts> {
    let certificate = |item| if let Ok(PemItem::Certificate(certificate)) = item { Some(certificate) } else { None };
    let found = Vec::from_iter(ureq::tls::parse_pem(secrets::read_text(path)?.as_bytes()).filter_map(certificate));
    if found.is_empty() {
        return Err(Error(format!("{} has no certificate. A CA file is PEM, with BEGIN CERTIFICATE", path.display())));
    }
    Ok(found.into())
}
