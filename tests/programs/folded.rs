//! The standard library has one piece of code for writing to a file and to a Unix socket.

use std::{
    fs::File,
    io::{IoSlice, Read, Write},
    os::unix::net::UnixStream,
    time::Duration,
};

fn main() {
    let data = vec![0; 4 << 20];
    assert_eq!(File::create("/dev/null").unwrap().write_vectored(&[IoSlice::new(&data)]).unwrap(), data.len());
    let (mut writer, mut reader) = UnixStream::pair().unwrap();
    std::thread::spawn(move || {
        std::thread::sleep(Duration::from_millis(300));
        reader.read_to_end(&mut Vec::new()).unwrap();
    });
    assert!(writer.write_vectored(&[IoSlice::new(&data)]).unwrap() > 0);
}
