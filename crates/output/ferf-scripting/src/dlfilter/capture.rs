//! Collects what a filter prints with C's `stdout`, so that it can take its place among ferf's lines.

use std::ffi::c_char;

unsafe extern "C" {
    static mut stdout: *mut libc::FILE;
}

pub struct Capture {
    stream: *mut libc::FILE,
    /// Where the C library says what the stream holds. It is never freed, nor is the stream closed.
    contents: *mut (*mut c_char, usize),
}

impl Capture {
    /// Must be called while there is one thread.
    pub fn begin() -> Option<Capture> {
        let contents = Box::into_raw(Box::new((std::ptr::null_mut(), 0)));
        // SAFETY: the two variables outlive the stream.
        let stream = unsafe { libc::open_memstream(&raw mut (*contents).0, &raw mut (*contents).1) };
        // SAFETY: glibc lets `stdout` be assigned, and no other thread reads it.
        (!stream.is_null()).then(|| unsafe { stdout = stream }).map(|()| Capture { stream, contents })
    }

    /// Moves what was printed since the last call to `out`.
    pub fn take(&mut self, out: &mut Vec<u8>) {
        // SAFETY: the stream is open, and after a flush the variables describe its buffer.
        unsafe {
            if libc::fflush(self.stream) == 0
                && let (start, length @ 1..) = *self.contents
            {
                out.extend_from_slice(std::slice::from_raw_parts(start.cast(), length));
                libc::rewind(self.stream);
            }
        }
    }
}
