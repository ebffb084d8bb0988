//! Linux tracepoint formats: parsed once, then used to read and print raw payloads.
//!
//! The text is that of `perf script`'s `trace` field.
//!
//! ```
//! use ferf_tracepoint::{NoKernelNames, Tracepoint};
//!
//! let format = "name: tick\nID: 7\nformat:\n\
//!     \tfield:u8 cpu;\toffset:0;\tsize:1;\tsigned:0;\n\n\
//!     print fmt: \"cpu=%03d\", REC->cpu\n";
//! let tick = Tracepoint::parse("timer", format.as_bytes())?;
//! let mut text = Vec::new();
//! tick.render(&[5], &NoKernelNames, &mut text);
//! assert_eq!(text, b"cpu=005");
//! # Ok::<(), ferf_tracepoint::Error>(())
//! ```

mod expr;
mod fallback;
mod field;
mod lexer;
mod parser;
mod pointer;
mod printf;
mod program;
mod tables;
mod text;
mod tracepoint;
mod tracing_data;
mod types;

pub use field::{Field, FieldKind};
pub use tables::NameTable;
pub use tracepoint::Tracepoint;
pub use tracing_data::{TracingData, TracingDataBuilder};

/// Names the kernel addresses that `%ps` and `%pS` print.
pub trait KernelNames {
    /// The function that holds `address`, and the address at which it starts.
    fn function_at(&self, address: u64) -> Option<(&[u8], u64)>;
}

/// Knows no function, so addresses print as numbers.
pub struct NoKernelNames;

impl KernelNames for NoKernelNames {
    fn function_at(&self, _address: u64) -> Option<(&[u8], u64)> {
        None
    }
}

/// Why tracing data or a format file cannot be read. Offsets count from the start of the data.
#[derive(Debug, thiserror::Error, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Error {
    #[error("the tracing data ends inside {what}, at its byte {offset}")]
    Truncated { what: &'static str, offset: usize },
    #[error("the tracing data lacks {what} at its byte {offset}")]
    Missing { what: &'static str, offset: usize },
    #[error("a tracepoint format of `{system}` has no valid `{line}` line")]
    Format { system: String, line: &'static str },
}

/// How the recorded kernel lays out numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Machine {
    big_endian: bool,
    long_size: usize,
}

impl Machine {
    const HOST: Machine = Machine { big_endian: cfg!(target_endian = "big"), long_size: size_of::<usize>() };

    /// Zero-extends an integer of 1, 2, 4 or 8 bytes.
    #[inline]
    fn integer(self, bytes: &[u8]) -> Option<u64> {
        let little = match *bytes {
            [a] => return Some(a.into()),
            [a, b] => u16::from_le_bytes([a, b]).into(),
            [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
            _ => u64::from_le_bytes(bytes.try_into().ok()?),
        };
        Some(if self.big_endian { little.swap_bytes() >> (64 - 8 * bytes.len()) } else { little })
    }
}
