//! Stands in for a cron job that asks for the index to be rebuilt.

use std::{
    io::{self, Write},
    net::{SocketAddr, TcpStream},
    thread,
    time::Duration,
};

pub fn start(shop: SocketAddr) -> io::Result<()> {
    let run = move || {
        loop {
            thread::sleep(Duration::from_secs(2));
            if let Err(error) = ask_to_reindex(shop) {
                eprintln!("cannot reindex: {error}");
            }
        }
    };
    thread::Builder::new().name("scheduler".into()).spawn(run).map(drop)
}

fn ask_to_reindex(shop: SocketAddr) -> io::Result<()> {
    let mut stream = TcpStream::connect(shop)?;
    stream.write_all(b"POST /reindex HTTP/1.1\r\nHost: shop\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")?;
    io::copy(&mut stream, &mut io::sink()).map(drop)
}
