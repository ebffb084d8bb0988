//! How `script` and the scripts that it runs name a place in code.

use ferf_session::Place;

use crate::{Put, put};

/// `name`, `name+0xoffset` or `[unknown]`.
pub fn put_symbol(out: &mut Vec<u8>, place: Option<&Place>, with_offset: bool) {
    let Some(symbol) = place.and_then(|place| place.symbol) else { return out.put(b"[unknown]") };
    out.put(symbol.name);
    if with_offset {
        out.put(b"+0x");
        out.put_hex(symbol.offset);
    }
}

/// `file:line`
pub fn put_source_line(out: &mut Vec<u8>, file: &[u8], line: u32, with_folder: bool) {
    let base_name = file.rsplit(|&byte| byte == b'/').next().unwrap_or(file);
    out.put(if with_folder { file } else { base_name });
    put!(out, ":{line}");
}
