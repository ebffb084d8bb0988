//! Another process's memory. Nothing here stops or signals that process.

use std::cell::Cell;
use std::io;

/// The kernel takes no more pieces in one call.
pub(crate) const MOST_PIECES: usize = 1024;

pub struct Memory {
    pid: i32,
    has_ended: Cell<bool>,
}

impl Memory {
    /// `pid` may be that of any of the process's threads.
    pub fn of(pid: i32) -> Memory {
        Memory { pid, has_ended: Cell::new(false) }
    }

    /// Fills `buffer` from each address and length in turn, until one is not mapped. Returns how many bytes that was.
    pub fn read_pieces(&self, pieces: &[(u64, usize)], buffer: &mut [u8]) -> io::Result<usize> {
        let local = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
        let remote =
            |&(address, length): &(u64, usize)| libc::iovec { iov_base: address as _, iov_len: length };
        let remote = Vec::from_iter(pieces.iter().map(remote));
        // SAFETY: `local` is a live buffer of that length. `remote` has only addresses in the other process.
        let count = unsafe {
            libc::process_vm_readv(self.pid, &raw const local, 1, remote.as_ptr(), remote.len() as _, 0)
        };
        usize::try_from(count).map_err(|_| {
            let error = io::Error::last_os_error();
            self.has_ended.set(error.raw_os_error() == Some(libc::ESRCH));
            error
        })
    }

    /// Whether a read has found the process gone.
    pub(crate) fn has_ended(&self) -> bool {
        self.has_ended.get()
    }

    pub(crate) fn is_forbidden(&self, address: u64) -> bool {
        self.read_pieces(&[(address, 1)], &mut [0]).is_err_and(|error| {
            matches!(error.raw_os_error(), Some(libc::EPERM | libc::EACCES | libc::ENOSYS))
        })
    }

    /// As many of `length` bytes as are mapped.
    pub(crate) fn at_most(&self, address: u64, length: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length];
        let count = self.read_pieces(&[(address, length)], &mut bytes).ok()?;
        bytes.truncate(count);
        Some(bytes)
    }
}

impl Read for Memory {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        (self.read_pieces(&[(address, buffer.len())], buffer).ok()? == buffer.len()).then_some(())
    }
}

/// Bytes by address: a process's memory, or a copy of one of its objects.
pub(crate) trait Read {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()>;

    fn array<const N: usize>(&self, address: u64) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        self.read(address, &mut bytes).map(|()| bytes)
    }

    fn u8(&self, address: u64) -> Option<u8> {
        self.array(address).map(u8::from_ne_bytes)
    }

    fn u16(&self, address: u64) -> Option<u16> {
        self.array(address).map(u16::from_ne_bytes)
    }

    fn i32(&self, address: u64) -> Option<i32> {
        self.array(address).map(i32::from_ne_bytes)
    }

    fn word(&self, address: u64) -> Option<u64> {
        self.array(address).map(u64::from_ne_bytes)
    }

    /// A word that can be an address in user space. Adding a field's offset to it cannot overflow.
    fn pointer(&self, address: u64) -> Option<u64> {
        self.word(address).filter(|&word| is_pointer(word))
    }

    /// `None` if `length`, which came from the process, is more than `limit`.
    fn bytes(&self, address: u64, length: u64, limit: u64) -> Option<Vec<u8>> {
        if length > limit {
            return None;
        }
        let mut bytes = vec![0; length as usize];
        self.read(address, &mut bytes).map(|()| bytes)
    }
}

pub(crate) fn is_pointer(word: u64) -> bool {
    (1 << 12..1 << 56).contains(&word)
}

impl Read for [u8] {
    fn read(&self, offset: u64, buffer: &mut [u8]) -> Option<()> {
        buffer.copy_from_slice(self.get(usize::try_from(offset).ok()?..)?.get(..buffer.len())?);
        Some(())
    }
}
