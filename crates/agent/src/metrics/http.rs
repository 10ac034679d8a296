//! Serving the metrics, on one thread that waits for no client.

use std::{
    collections::VecDeque,
    io::{self, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    thread,
    time::{Duration, Instant},
};

use anyhow::anyhow;
use dawdle_text::plain;
use rustix::event::{PollFd, PollFlags, poll};

use super::health::Health;

/// One more makes the oldest go.
const MOST_CLIENTS: usize = 64;
const MOST_REQUEST_BYTES: usize = 16 << 10;
const PATIENCE: Duration = Duration::from_secs(10);
/// Between two looks at the clients, so that they cannot keep a CPU busy.
const BREATHER: Duration = Duration::from_millis(5);

struct Client {
    stream: TcpStream,
    came: Instant,
    request: Vec<u8>,
    /// What is left to send.
    reply: Option<Vec<u8>>,
}

/// Returns the address that it listens on.
pub fn serve(
    address: SocketAddr,
    health: Health,
    metrics: impl Fn() -> String + Send + 'static,
) -> anyhow::Result<SocketAddr> {
    let listener = TcpListener::bind(address).map_err(|error| {
        anyhow!(
            "cannot serve metrics on {address}: {}. Choose another port with --metrics, or --metrics off",
            plain(&error)
        )
    })?;
    listener.set_nonblocking(true)?;
    let address = listener.local_addr()?;
    let answer = move |path: &str| match path.split('?').next() {
        Some("/metrics") => ("200 OK", metrics()),
        Some("/healthz") if health.figures().is_stalled() => ("503 Service Unavailable", "stalled\n".into()),
        Some("/healthz") => ("200 OK", "ok\n".into()),
        _ => ("404 Not Found", "There are /metrics and /healthz.\n".into()),
    };
    thread::Builder::new().name("dawdle-metrics".into()).spawn(move || run(&listener, &answer))?;
    Ok(address)
}

type Answer<'a> = &'a dyn Fn(&str) -> (&'static str, String);

fn run(listener: &TcpListener, answer: Answer<'_>) {
    let mut clients = VecDeque::<Client>::new();
    loop {
        let wanted = |client: &Client| if client.reply.is_some() { PollFlags::OUT } else { PollFlags::IN };
        let mut fds = Vec::from_iter(clients.iter().map(|client| PollFd::new(&client.stream, wanted(client))));
        fds.push(PollFd::new(listener, PollFlags::IN));
        let timeout = clients.front().and_then(|oldest| PATIENCE.saturating_sub(oldest.came.elapsed()).try_into().ok());
        _ = poll(&mut fds, timeout.as_ref());
        for stream in listener.incoming().map_while(Result::ok).take(MOST_CLIENTS / 2) {
            let client = Client { stream, came: Instant::now(), request: Vec::new(), reply: None };
            clients.extend(client.stream.set_nonblocking(true).is_ok().then_some(client));
        }
        let is_waiting = |error: io::Error| error.kind() == io::ErrorKind::WouldBlock;
        clients.retain_mut(|client| client.go_on(answer).is_err_and(is_waiting) && client.came.elapsed() < PATIENCE);
        clients.drain(..clients.len().saturating_sub(MOST_CLIENTS));
        thread::sleep(BREATHER);
    }
}

impl Client {
    /// Until it has its reply, or would have to be waited for.
    fn go_on(&mut self, answer: Answer<'_>) -> io::Result<()> {
        loop {
            match &mut self.reply {
                Some(reply) if reply.is_empty() => return Ok(()),
                Some(reply) => _ = reply.drain(..self.stream.write(reply)?),
                None => {
                    let mut bytes = [0; 4096];
                    let len = self.stream.read(&mut bytes)?;
                    if len == 0 {
                        return Ok(());
                    }
                    self.request.extend(&bytes[..len]);
                    self.reply = reply(&self.request, answer);
                }
            }
        }
    }
}

/// `None` until the request is whole.
fn reply(bytes: &[u8], answer: Answer<'_>) -> Option<Vec<u8>> {
    let mut headers = [httparse::EMPTY_HEADER; 100];
    let mut request = httparse::Request::new(&mut headers);
    let (status, body) = match (request.parse(bytes), request.method) {
        (Ok(httparse::Status::Partial), _) if bytes.len() < MOST_REQUEST_BYTES => return None,
        (Ok(httparse::Status::Complete(_)), Some("GET" | "HEAD")) => answer(request.path.unwrap_or_default()),
        (Ok(httparse::Status::Complete(_)), _) => ("405 Method Not Allowed\r\nAllow: GET, HEAD", String::new()),
        _ => ("400 Bad Request", String::new()),
    };
    let kind = "Content-Type: text/plain; version=0.0.4; charset=utf-8";
    let head = format!("HTTP/1.1 {status}\r\n{kind}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len());
    Some(if request.method == Some("HEAD") { head } else { head + &body }.into_bytes())
}
