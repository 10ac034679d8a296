//! OTLP over HTTP.

use std::{
    io::{self, Write},
    path::Path,
    time::Duration,
};

use dawdle_analysis::View;
use dawdle_export::OTLP_BATCH_EVENTS;
use prost::Message;
use ureq::http::header;

use crate::{
    backend::{Backend, Outcome},
    delivery::{
        backoff::retry_after,
        payloads::{Body, Payloads},
    },
    endpoint::Endpoint,
    error::Result,
    http::{Client, Reply},
    secrets::SecretSource,
};

const PATH: &str = "/v1development/profiles";
const PROTOBUF: &str = "application/x-protobuf";
const PATIENCE: Duration = Duration::from_secs(60);

/// A receiver of OpenTelemetry profiles.
pub struct Otlp {
    client: Client,
    max_request_bytes: usize,
    /// Lower, once the receiver has found a request too large.
    usual_request_bytes: usize,
}

pub struct Part {
    /// How many of the profile's events there are up to its end.
    end: usize,
    events: usize,
    /// Before compression.
    bytes: usize,
}

#[derive(Message)]
struct Response {
    #[prost(message, optional, tag = "1")]
    partial_success: Option<PartialSuccess>,
}

#[derive(Message)]
struct PartialSuccess {
    #[prost(int64, tag = "1")]
    rejected_profiles: i64,
    #[prost(string, tag = "2")]
    error_message: String,
}

/// `google.rpc.Status`.
#[derive(Message)]
struct Status {
    #[prost(string, tag = "2")]
    message: String,
}

impl Otlp {
    /// Requests are not made smaller than this, whatever a receiver says.
    pub const LEAST_REQUEST_BYTES: usize = 16 << 10;

    /// Without a file, headers come from OpenTelemetry's environment variables. The limit is before compression.
    pub fn new(
        endpoint: &Endpoint,
        headers_file: Option<&Path>,
        ca_file: Option<&Path>,
        max_request_bytes: usize,
    ) -> Result<Otlp> {
        let client =
            Client::new(endpoint, ca_file, SecretSource::Headers { file: headers_file.map(Into::into) }, PATIENCE)?;
        Ok(Otlp { client, max_request_bytes, usual_request_bytes: max_request_bytes })
    }

    fn accepted(&self, mut reply: Reply) -> Outcome {
        let endpoint = &self.client.endpoint;
        let (bytes, content_type) = (reply.bytes(), reply.content_type());
        let response = match bytes {
            // The receiver has it, and would count it twice.
            Err(error) if is_protobuf(&content_type) => {
                return Outcome::Refused(format!("the reply of {endpoint} cannot be read: {error}"));
            }
            Ok(bytes) if is_protobuf(&content_type) || content_type.is_empty() && bytes.is_empty() => {
                Response::decode(&*bytes).ok()
            }
            _ => None,
        };
        let Some(response) = response else { return self.intercepted(&reply) };
        let PartialSuccess { rejected_profiles, error_message } = response.partial_success.unwrap_or_default();
        let words = reply.quote(&error_message);
        match rejected_profiles {
            0 => Outcome::Taken { warning: (!words.is_empty()).then(|| format!("{endpoint} warns: {words}")) },
            count => Outcome::Refused(format!("{endpoint} rejected {count} of a request's profiles: {words}")),
        }
    }

    /// Something in front of the receiver has answered, so the protocol's rules against a retry do not apply.
    fn intercepted(&self, reply: &Reply) -> Outcome {
        let why = format!(
            "{}, but not as an OTLP receiver does. Check the URL, and any proxy or login page on the way",
            self.client.answers(reply)
        );
        Outcome::Retry { why, not_before: None, must_repack: false }
    }

    fn failed(&mut self, part: &Part, mut reply: Reply) -> Outcome {
        let (status, bytes) = (reply.status(), reply.bytes().unwrap_or_default());
        let status_message = Status::decode(&*bytes).ok().filter(|_| is_protobuf(&reply.content_type()));
        let words =
            reply.quote(&status_message.map_or_else(|| String::from_utf8_lossy(&bytes), |it| it.message.into()));
        let why = format!("{}{}{words}", self.client.answers(&reply), if words.is_empty() { "" } else { ": " });
        match status.as_u16() {
            429 | 502 | 503 | 504 => {
                let asked = reply.header(header::RETRY_AFTER);
                let not_before = asked.and_then(|value| retry_after(value, reply.header(header::DATE)));
                Outcome::Retry { why, not_before, must_repack: false }
            }
            413 if part.events > 1 && part.bytes > Otlp::LEAST_REQUEST_BYTES => {
                self.usual_request_bytes = (part.bytes / 2).max(Otlp::LEAST_REQUEST_BYTES);
                Outcome::Repack(format!("{why}. Requests now have at most {} bytes", self.usual_request_bytes))
            }
            407 | 511 => self.intercepted(&reply),
            400..500 if status != 413 && reply.content_type() == "text/html" => self.intercepted(&reply),
            401 | 403 => Outcome::Refused(format!("{why}. Check the headers")),
            404 => Outcome::Refused(format!("{why}. Check the URL's path, and that the receiver takes profiles")),
            _ => Outcome::Refused(why),
        }
    }
}

fn is_protobuf(content_type: &str) -> bool {
    [PROTOBUF, "application/protobuf"].contains(&content_type)
}

impl Backend for Otlp {
    const NAME: &'static str = "otlp";
    type Label = Part;

    fn pack(&mut self, view: &View, mut done: usize, payloads: &mut Payloads<Part>) -> io::Result<()> {
        let (all, mut most, mut request) = (view.profile.events.len(), OTLP_BATCH_EVENTS, Vec::new());
        while done < all {
            let events = most.min(all - done);
            request.clear();
            dawdle_export::otlp_part(view, done..done + events, &mut request)?;
            if request.len() > self.usual_request_bytes && events > 1 {
                most = events / 2;
                continue;
            }
            if request.len() < self.usual_request_bytes / 4 {
                most = (most * 2).min(OTLP_BATCH_EVENTS);
            }
            done += events;
            payloads.add(Part { end: done, events, bytes: request.len() }, |out| out.write_all(&request))?;
        }
        Ok(())
    }

    fn post(&mut self, part: &Part, body: Body<'_>) -> Outcome {
        if part.bytes > self.max_request_bytes {
            return Outcome::Refused(format!("one event takes {} bytes. Raise the size of a request", part.bytes));
        }
        match self.client.post(&self.client.endpoint.url(PATH), PROTOBUF, body) {
            Ok(reply) if reply.status().is_success() => self.accepted(reply),
            Ok(reply) => self.failed(part, reply),
            Err(error) => {
                let must_repack = self.client.keeps_hanging_up();
                if must_repack {
                    self.usual_request_bytes = (part.bytes / 2).max(Otlp::LEAST_REQUEST_BYTES);
                }
                Outcome::Retry { why: error.0, not_before: None, must_repack }
            }
        }
    }

    fn done_after(part: &Part) -> usize {
        part.end
    }
}
