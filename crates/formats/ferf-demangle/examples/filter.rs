//! Demangles standard input, one symbol a line: `nm -j FILE | cargo run --example filter`.

use std::io::{self, BufRead, BufWriter, Write};

fn main() -> io::Result<()> {
    let mut output = BufWriter::new(io::stdout().lock());
    for symbol in io::stdin().lock().split(b'\n') {
        let symbol = symbol?;
        output.write_all(&ferf_demangle::demangle(&symbol).unwrap_or(symbol))?;
        output.write_all(b"\n")?;
    }
    output.flush()
}
