//! Time and memory when a recording grows tenfold and its rounds stay the same size.

use std::io::{BufWriter, Write};
use std::path::Path;

use crate::measure::{anonymous_megabytes, command, medians, seconds};
use crate::{Bench, Target};

pub fn run(bench: &mut Bench) -> Result<(), String> {
    let folder = tempfile::tempdir().map_err(|error| error.to_string())?;
    let (small, large) = (bench.recording("stacks"), folder.path().join("large.data"));
    repeat(Path::new(&small), &large, 10).map_err(|error| format!("{small}: {error}"))?;
    let (ferf, large) = (bench.ferf.clone(), large.display().to_string());
    let script = |path: &str| command(&ferf, &["script", "--no-inline", "-i", path]);

    let [once, tenfold] = medians(5, [&|| seconds(&mut script(&small)), &|| seconds(&mut script(&large))])?;
    let detail = format!("{once:.3} s, then {tenfold:.3} s");
    bench.report("stacks x10: growth of time", tenfold / once, Target::AtMost(10.0), &detail);

    let (once, tenfold) =
        (anonymous_megabytes(&mut script(&small))?, anonymous_megabytes(&mut script(&large))?);
    let detail = format!("{once:.0} MB, then {tenfold:.0} MB");
    bench.report("stacks x10: growth of anonymous memory", tenfold / once, Target::AtMost(1.25), &detail);
    Ok(())
}

/// Writes a little-endian recording with its records `times` over, and without its header features.
///
/// What the recorder wrote before sampling began is not repeated: a second mapping of the kernel would
/// be a second kernel. The times do repeat. Rounds are what bound the sorting, so that changes neither the work nor the memory.
fn repeat(from: &Path, to: &Path, times: u64) -> std::io::Result<()> {
    const SAMPLE: u32 = 9;
    const DATA_OFFSET: usize = 40;
    const DATA_SIZE: usize = 48;
    const FEATURE_BITS: std::ops::Range<usize> = 72..104;
    let mut bytes = std::fs::read(from)?;
    let word = |at: usize| {
        bytes.get(at..).and_then(<[u8]>::first_chunk).map(|word| u64::from_le_bytes(*word) as usize)
    };
    let range = word(DATA_OFFSET).zip(word(DATA_SIZE)).filter(|(offset, size)| offset + size <= bytes.len());
    let (offset, size) = range.ok_or_else(|| std::io::Error::other("not a finished recording"))?;
    let (mut start, end) = (offset, offset + size);
    while let Some(header) = word(start).filter(|&header| header as u32 != SAMPLE && header >> 48 != 0) {
        start += header >> 48;
    }
    let start = start.min(end);
    let total = (start - offset) as u64 + (end - start) as u64 * times;
    bytes[DATA_SIZE..][..8].copy_from_slice(&total.to_le_bytes());
    bytes[FEATURE_BITS].fill(0);

    let mut out = BufWriter::new(std::fs::File::create(to)?);
    out.write_all(&bytes[..start])?;
    (0..times).try_for_each(|_| out.write_all(&bytes[start..end]))?;
    out.into_inner()?.sync_all()
}
