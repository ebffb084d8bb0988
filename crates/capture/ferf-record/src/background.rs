//! `--aio`: writes on another thread, so that a slow disk does not hold up the ring buffers.

use std::fs::File;
use std::io::{self, Write};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

/// A file that takes writes at once while fewer than `depth` are waiting.
pub struct Background {
    /// `None` asks for an answer once all before it is written.
    requests: SyncSender<Option<Vec<u8>>>,
    answers: Receiver<io::Result<()>>,
}

impl Background {
    pub fn new(mut file: File, depth: usize) -> io::Result<Background> {
        let (requests, inbox) = sync_channel::<Option<Vec<u8>>>(depth);
        let (outbox, answers) = sync_channel(1);
        std::thread::Builder::new().name("ferf-write".into()).spawn(move || {
            for request in inbox {
                match request.map(|bytes| file.write_all(&bytes)) {
                    Some(Ok(())) => {}
                    None => _ = outbox.send(Ok(())),
                    Some(Err(error)) => return drop(outbox.send(Err(error))),
                }
            }
        })?;
        Ok(Background { requests, answers })
    }

    fn answer(&self) -> io::Result<()> {
        self.answers.recv().unwrap_or_else(|_| Err(io::Error::other("an earlier write failed")))
    }
}

impl Write for Background {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.requests.send(Some(bytes.to_vec())).or_else(|_| self.answer())?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        let _ = self.requests.send(None);
        self.answer()
    }
}
