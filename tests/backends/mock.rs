//! A web server or a proxy on loopback that answers what it is told to.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

pub struct Mock {
    pub address: SocketAddr,
    heads: Arc<Mutex<Vec<String>>>,
}

impl Mock {
    /// `answer` is given each request's head and how many came before it. It hangs up after an answer with
    /// `Connection: close`, and otherwise waits for the next request.
    pub fn start(answer: impl Fn(&str, usize) -> Vec<u8> + Send + Sync + 'static) -> Mock {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock = Mock { address: listener.local_addr().unwrap(), heads: Arc::default() };
        let shared = Arc::new((mock.heads.clone(), answer));
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let shared = shared.clone();
                thread::spawn(move || serve(&client, &shared.0, &shared.1));
            }
        });
        mock
    }

    pub fn always(answer: Vec<u8>) -> Mock {
        Mock::start(move |_, _| answer.clone())
    }

    pub fn heads(&self) -> Vec<String> {
        self.heads.lock().unwrap().clone()
    }
}

fn serve(
    mut client: &TcpStream,
    heads: &Mutex<Vec<String>>,
    answer: impl Fn(&str, usize) -> Vec<u8>,
) -> io::Result<()> {
    let mut requests = BufReader::new(client);
    while !requests.fill_buf()?.is_empty() {
        let mut head = String::new();
        while requests.read_line(&mut head)? > 2 {}
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        requests.read_exact(&mut vec![0; length.unwrap_or(0)])?;
        let earlier = {
            let mut heads = heads.lock().unwrap();
            heads.push(head.clone());
            heads.len() - 1
        };
        let answer = answer(&head, earlier);
        client.write_all(&answer)?;
        if String::from_utf8_lossy(&answer).contains("Connection: close") {
            break;
        }
    }
    Ok(())
}

/// `head` is the status and any headers, on lines.
pub fn reply(head: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    raw(&format!("{head}\nContent-Length: {}", body.as_ref().len()), body)
}

/// The same, with no length.
pub fn raw(head: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    [format!("HTTP/1.1 {head}\n\n").replace('\n', "\r\n").as_bytes(), body.as_ref()].concat()
}

pub const CLICKHOUSE_OK: &str = "200 OK\nX-ClickHouse-Server-Display-Name: mock";
