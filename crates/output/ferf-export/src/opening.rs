//! A target that is opened on another thread while the first samples are read.

use std::path::PathBuf;
use std::thread::JoinHandle;

use crate::{Error, Origin, Outlet, Row, Target};

type Opened = Result<Box<dyn Target>, Error>;

struct Opening {
    thread: Option<JoinHandle<Opened>>,
    /// An error until the thread has been waited for.
    target: Opened,
}

/// For a target that is slow to open, and has no unfinished files. The first row waits for it, and gets its error.
pub fn opened_meanwhile(open: impl FnOnce() -> Opened + Send + 'static) -> Opened {
    let thread = std::thread::Builder::new().spawn(open);
    let thread = thread.map_err(|error| Error::new("cannot start a thread", error))?;
    Ok(Box::new(Opening { thread: Some(thread), target: Err(not_open()) }))
}

fn not_open() -> Error {
    Error::new("the export", "it is not open")
}

impl Opening {
    #[inline]
    fn wait(&mut self) -> &mut Opened {
        if let Some(thread) = self.thread.take() {
            self.target = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        }
        &mut self.target
    }
}

impl Outlet for Opening {
    type Error = Error;

    fn put(&mut self, row: &Row) -> Result<(), Error> {
        self.wait().as_mut().map_err(|error| error.clone())?.put(row)
    }
}

impl Target for Opening {
    fn finish(mut self: Box<Self>, origin: &Origin) -> Result<(), Error> {
        std::mem::replace(self.wait(), Err(not_open()))?.finish(origin)
    }

    fn unfinished_files(&self) -> Vec<PathBuf> {
        Vec::new()
    }
}

impl Drop for Opening {
    /// What the thread has created must be discarded too.
    fn drop(&mut self) {
        self.wait();
    }
}
