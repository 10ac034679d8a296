//! Writing the file on a thread of its own, so that a slow disk does not hold up capture.

use std::{
    fs::File,
    io::{self, Write},
    sync::mpsc::{SyncSender, sync_channel},
    thread::JoinHandle,
};

use dawdle_profile::{FileSink, Record, Sink};

/// Chunks, of which there is about one a second.
const QUEUE_LEN: usize = 64;

type Worker = (SyncSender<Vec<u8>>, JoinHandle<io::Result<()>>);

/// It writes directly up to the first flush, so that a start on a full disk fails at once.
pub(crate) struct BackgroundFile {
    chunks: FileSink<Vec<u8>>,
    file: Option<File>,
    worker: Option<Worker>,
}

impl BackgroundFile {
    pub fn new(file: File) -> io::Result<BackgroundFile> {
        Ok(BackgroundFile { chunks: FileSink::new(Vec::new())?, file: Some(file), worker: None })
    }

    fn hand_over(&mut self) -> io::Result<()> {
        let bytes = std::mem::take(self.chunks.out());
        if let Some(mut file) = self.file.take() {
            file.write_all(&bytes)?;
            let (queue, chunks) = sync_channel::<Vec<u8>>(QUEUE_LEN);
            let write_all = move || chunks.iter().try_for_each(|chunk| file.write_all(&chunk));
            self.worker = Some((queue, std::thread::Builder::new().name("dawdle-writer".into()).spawn(write_all)?));
            return Ok(());
        }
        match &self.worker {
            Some((queue, _)) if queue.send(bytes).is_ok() => Ok(()),
            // The worker has stopped at an error.
            _ => self.join().and(Err(io::ErrorKind::WriteZero.into())),
        }
    }

    fn join(&mut self) -> io::Result<()> {
        let Some((queue, worker)) = self.worker.take() else { return Ok(()) };
        drop(queue);
        worker.join().unwrap_or_else(|_| Err(io::Error::other("the writing thread failed")))
    }
}

impl Sink for BackgroundFile {
    fn put(&mut self, record: Record<'_>) {
        self.chunks.put(record);
    }

    fn flush(&mut self) -> io::Result<()> {
        self.chunks.flush().and_then(|()| self.hand_over())
    }

    /// Waits until everything is written.
    fn finish(&mut self) -> io::Result<()> {
        self.chunks.finish().and_then(|()| self.hand_over()).and_then(|()| self.join())
    }

    fn bytes_written(&self) -> u64 {
        self.chunks.bytes_written()
    }
}
