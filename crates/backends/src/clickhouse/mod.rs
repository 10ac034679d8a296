//! ClickHouse, over its HTTP interface. The SQL keeps to what both release 18.16 and today's understand.

mod exception;
pub(crate) mod fetch;
mod insert;
mod owners;
mod rows;
pub(crate) mod schema;
mod stacks;
pub(crate) mod wire;

use std::{io, path::Path, time::Duration};

use exception::{Exception, Tailed};
use schema::{migrations, schema};
use wire::Identifier;

use crate::{
    delivery::payloads::Body,
    endpoint::Endpoint,
    error::{Error, Result},
    http::{Client, Reply},
    secrets::SecretSource,
};

/// Before compression. Each insert makes a part, and a server is slow to merge many.
pub const MOST_INSERT_BYTES: usize = 16 << 20;

/// A fleet's sums take a while.
const PATIENCE: Duration = Duration::from_secs(300);
/// An error then mostly sets the status, and does not come in the midst of the rows.
const WHOLE_REPLY: &str = "wait_end_of_query=1";

/// A database with [dawdle's tables](schema).
pub struct ClickHouse {
    client: Client,
    database: Identifier,
    known: stacks::Known,
    insert_bytes: usize,
}

/// A request that did not succeed.
struct Failure {
    why: String,
    lacks_tables: bool,
    is_too_large: bool,
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Error {
        Error(failure.why)
    }
}

impl ClickHouse {
    /// Without a file, the password is that in `DAWDLE_CLICKHOUSE_PASSWORD`, or empty.
    pub fn new(
        endpoint: &Endpoint,
        database: Identifier,
        user: &str,
        password_file: Option<&Path>,
        ca_file: Option<&Path>,
    ) -> Result<ClickHouse> {
        if user.contains(':') {
            return Err(Error("the user's name has a colon. A password goes in a file or the environment".into()));
        }
        let login = SecretSource::Login { user: user.into(), password_file: password_file.map(Into::into) };
        let client = Client::new(endpoint, ca_file, login, PATIENCE)?;
        Ok(ClickHouse { client, database, known: Default::default(), insert_bytes: MOST_INSERT_BYTES })
    }

    /// Creates what is missing of the [`schema`] on this one server.
    pub fn create_tables(&self, cluster: Option<&Identifier>) -> Result<()> {
        for statement in schema(&self.database, cluster) {
            // A replicated database answers with a row for each of its servers.
            self.execute("", statement.as_str().into())?;
        }
        for (count, addition) in migrations(&self.database, cluster.is_some()) {
            if self.execute("", count.as_str().into())?.trim_ascii() == b"0" {
                self.execute("", addition.as_str().into())?;
            }
        }
        Ok(())
    }

    /// Succeeds if the whole reply has come without an exception, and gives the end of it.
    fn execute(&self, parameters: &str, body: Body<'_>) -> std::result::Result<Vec<u8>, Failure> {
        let mut reply = self.request(parameters, body)?;
        let (read, tail) = Tailed::new(reply.reader()).finish();
        if Exception::at_end_of(&tail).is_some() {
            return Err(self.refusal(&reply, &tail));
        }
        read.map(|()| tail).map_err(|error| self.unreadable(&error))
    }

    /// Each of `parameters` begins with `&`. The reply's body may yet end in an exception.
    fn request(&self, parameters: &str, body: Body<'_>) -> std::result::Result<Reply, Failure> {
        let url = format!("{}?{WHOLE_REPLY}{parameters}", self.client.endpoint.url("/"));
        let mut reply =
            self.client.post(&url, "application/octet-stream", body).map_err(|error| self.failure(error.0))?;
        if !reply.status().is_success() || exception_code(&reply).is_some() {
            let (_, tail) = Tailed::new(reply.reader()).finish();
            return Err(self.refusal(&reply, &tail));
        }
        // Any web server may say 200, and data that it swallowed would be lost. Only ClickHouse names itself so.
        if reply.is_of_clickhouse() { Ok(reply) } else { Err(self.not_clickhouse()) }
    }

    fn failure(&self, why: String) -> Failure {
        Failure { why, lacks_tables: false, is_too_large: self.client.keeps_hanging_up() }
    }

    fn not_clickhouse(&self) -> Failure {
        self.failure(format!(
            "{} does not answer as ClickHouse does. Check the URL, and that a proxy passes the X-ClickHouse headers on",
            self.client.endpoint
        ))
    }

    fn unreadable(&self, error: &io::Error) -> Failure {
        self.failure(format!("the answer of {} cannot be read: {error}", self.client.endpoint))
    }

    /// For a reply with an exception, or with an error's status. `tail` is the end of its body.
    fn refusal(&self, reply: &Reply, tail: &[u8]) -> Failure {
        let exception = Exception::at_end_of(tail);
        let code = exception_code(reply).or(exception.as_ref().map(|exception| exception.code));
        let text = match (exception, code) {
            (Some(exception), _) => exception.text,
            (None, Some(code)) => format!("Code: {code}"),
            (None, None) => String::from_utf8_lossy(tail).into_owned(),
        };
        let hint = match code {
            Some(60 | 81) => "Create the tables with `dawdle schema --apply`, or name the database that has them",
            Some(16 | 47) => "If the tables are an earlier release's, `dawdle schema --apply` adds their new columns",
            Some(192..=195 | 516) => "Check the user, and the password in its file or in DAWDLE_CLICKHOUSE_PASSWORD",
            Some(170 | 701) => "`SELECT cluster FROM system.clusters` lists the clusters",
            Some(241) => "Ask for a shorter time, or give the server more memory",
            _ if text.contains("clickhouse-client") => "Give its HTTP port, which is mostly 8123 or 8443",
            _ => "",
        };
        let turn = if reply.status().is_success() { ", and then fails" } else { "" };
        let parts = [self.client.answers(reply) + turn, reply.quote(&text)];
        let said = Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join(": ");
        let why = if hint.is_empty() { said } else { format!("{}. {hint}", said.trim_end_matches('.')) };
        Failure {
            why,
            lacks_tables: matches!(code, Some(60 | 81)),
            is_too_large: reply.status() == 413 || code == Some(241),
        }
    }
}

fn exception_code(reply: &Reply) -> Option<u32> {
    reply.header("x-clickhouse-exception-code")?.trim().parse().ok().filter(|&code| code != 0)
}
