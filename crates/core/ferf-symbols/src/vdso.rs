//! The shared object that the running kernel maps into every process.

use std::os::unix::fs::FileExt;

use crate::text;

/// A copy of this process's vdso.
pub fn own_vdso() -> Option<Vec<u8>> {
    let maps = std::fs::read("/proc/self/maps").ok()?;
    let line = text::lines(&maps).map(|line| &maps[line]).find(|line| line.ends_with(b" [vdso]"))?;
    let (start, rest) = text::hex_number(line)?;
    let (end, _) = text::hex_number(rest.strip_prefix(b"-")?)?;
    let mut image = vec![0; usize::try_from(end.checked_sub(start)?).ok()?];
    std::fs::File::open("/proc/self/mem").ok()?.read_exact_at(&mut image, start).ok()?;
    Some(image)
}

pub(crate) fn is_vdso(path: &[u8]) -> bool {
    matches!(path, b"[vdso]" | b"[vdso32]" | b"[vdsox32]")
}
