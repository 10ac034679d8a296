//! A bad network in front of a server.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    thread,
};

pub enum Fate {
    Passed,
    /// The server gets half of the body.
    Cut,
    /// The server answers, and the client never hears it.
    Unanswered,
    /// Something else answers that all is well.
    Swallowed,
    /// A gateway refuses it.
    TooLarge,
    /// The client gets what this makes of the reply.
    Rewritten(fn(&[u8]) -> Vec<u8>),
}

/// Gives the address to use in place of `server`. `fate` is given each request's head.
pub fn start(server: SocketAddr, mut fate: impl FnMut(&str) -> Fate + Send + 'static) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || listener.incoming().flatten().for_each(|client| _ = relay(&client, server, &mut fate)));
    address
}

fn relay(mut client: &TcpStream, server: SocketAddr, fate: &mut impl FnMut(&str) -> Fate) -> io::Result<()> {
    let (mut request, mut head) = (BufReader::new(client), String::new());
    while request.read_line(&mut head)? > 2 {}
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    request.read_exact(&mut body)?;
    let (fate, mut server, mut reply) = (fate(&head), TcpStream::connect(server)?, Vec::new());
    if let Fate::Swallowed = fate {
        return client.write_all(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nWelcome!");
    }
    if let Fate::TooLarge = fate {
        return client.write_all(b"HTTP/1.1 413 Content Too Large\r\nConnection: close\r\n\r\n");
    }
    server.write_all(head.replacen("\r\n", "\r\nConnection: close\r\n", 1).as_bytes())?;
    server.write_all(&body[..if let Fate::Cut = fate { body.len() / 2 } else { body.len() }])?;
    server.shutdown(Shutdown::Write)?;
    server.read_to_end(&mut reply)?;
    match fate {
        Fate::Passed => client.write_all(&reply),
        Fate::Rewritten(rewrite) => client.write_all(&rewrite(&reply)),
        _ => Ok(()),
    }
}
