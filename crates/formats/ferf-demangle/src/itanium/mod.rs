//! C++ names of the Itanium C++ ABI, spelled by the toolchain's demangler: the code behind `__cxa_demangle`, which
//! perf calls too. `guard.c` keeps a hostile name from taking unbounded time or memory.

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char, c_long, c_void};

use crate::LONGEST_NAME;

/// It bounds the nesting too. Recent versions of the demangler refuse longer symbols themselves.
const LONGEST_SYMBOL: usize = 1024;
/// CPU time for one name, in nanoseconds. A real name takes microseconds, and one of the longest a few milliseconds.
const PATIENCE: c_long = 100_000_000;

/// The demangler's stack was measured to grow with the templates (`I`) times the references (`R`, `O`) of a symbol,
/// up to megabytes. Past this product, a symbol gets a thread with a stack of its own.
const MOST_PAIRS: usize = 4096;
const LARGE_STACK: usize = 32 << 20;

/// POSIX's `timer_t`.
type Timer = *mut c_void;

unsafe extern "C" {
    safe fn ferf_create_timer(timer: &mut Timer) -> bool;
    fn ferf_delete_timer(timer: Timer);
    fn ferf_demangle(
        symbol: *const c_char,
        bytes: *mut u8,
        capacity: usize,
        timer: Option<&Timer>,
        nanoseconds: c_long,
    ) -> usize;
}

/// What one thread needs to call the demangler.
struct Guard {
    /// Only the pages that a name has reached take up memory.
    output: Vec<u8>,
    /// `None` if the kernel refused one. The limit on the output then still holds.
    timer: Option<Timer>,
}

impl Guard {
    fn new() -> Guard {
        let mut timer = std::ptr::null_mut();
        Guard { output: vec![0; LONGEST_NAME], timer: ferf_create_timer(&mut timer).then_some(timer) }
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        if let Some(timer) = self.timer {
            // SAFETY: the timer was made for this value, and is deleted only here.
            unsafe { ferf_delete_timer(timer) };
        }
    }
}

thread_local! {
    static GUARD: RefCell<Guard> = RefCell::new(Guard::new());
}

pub fn demangle(symbol: &[u8]) -> Option<Vec<u8>> {
    // The demangler would take anything else for a type, and call a C function `f` a `float`.
    if !(symbol.starts_with(b"_Z") || symbol.starts_with(b"_GLOBAL_")) || symbol.len() > LONGEST_SYMBOL {
        return None;
    }
    let count = |letters: &[u8]| symbol.iter().filter(|byte| letters.contains(byte)).count();
    let is_intricate = count(b"I") * count(b"RO") > MOST_PAIRS;
    let symbol = CString::new(symbol).ok()?;
    if is_intricate {
        let roomy = std::thread::Builder::new().stack_size(LARGE_STACK);
        return roomy.spawn(move || spell(&symbol)).ok()?.join().ok()?;
    }
    spell(&symbol)
}

fn spell(symbol: &CStr) -> Option<Vec<u8>> {
    GUARD.with_borrow_mut(|Guard { output, timer }| {
        // SAFETY: `symbol` ends with a NUL, `output` has the stated length, and the timer is this thread's. The guard's
        // jump starts and ends within the call, so it passes over no Rust frame.
        let length = unsafe {
            ferf_demangle(symbol.as_ptr(), output.as_mut_ptr(), output.len(), timer.as_ref(), PATIENCE)
        };
        (length != 0).then(|| output[..length].to_vec())
    })
}
