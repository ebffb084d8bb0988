//! Makes bytes on one thread while another compresses them.

use std::io::{self, Write};
use std::sync::mpsc::{SyncSender, sync_channel};

/// How many pieces may wait.
const LEAD: usize = 64;

struct Relay(SyncSender<Vec<u8>>);

impl Write for Relay {
    fn write(&mut self, piece: &[u8]) -> io::Result<usize> {
        self.0.send(piece.to_vec()).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// As `make(out)`, on a second thread if `jobs` allows that. `out` gets the same pieces either way.
pub(crate) fn write_from_thread(
    out: &mut dyn Write,
    jobs: usize,
    make: impl Fn(&mut dyn Write) -> io::Result<()> + Sync,
) -> io::Result<()> {
    std::thread::scope(|scope| {
        let (sender, pieces) = sync_channel(LEAD);
        let spawn = || std::thread::Builder::new().spawn_scoped(scope, || make(&mut Relay(sender))).ok();
        let Some(maker) = (jobs > 1).then(spawn).flatten() else { return make(out) };
        pieces.into_iter().try_for_each(|piece| out.write_all(&piece))?;
        maker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
