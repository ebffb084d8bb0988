//! One HTML file that holds the whole profile and the script that draws it.
//!
//! All that comes from the recording travels in one compressed block, so no name ever meets the HTML parser.

use std::io::{self, Write};

use base64::engine::general_purpose::STANDARD;
use base64::write::EncoderWriter;
use ferf_profile::{Binary, CallTree, Detail, Slicing, printable};
use ferf_stacks::Numbered;
use ferf_stacks::{Language, is_generated};
use flate2::Compression;
use flate2::write::ZlibEncoder;
use serde_json::json;

use super::LOOKS;
pub use super::extras::Extras;

const MOST_SLICES: u64 = 256;

/// What [`write`] needs told apart.
pub const DETAIL: Detail = Detail { threads: true, slicing: Slicing::AtMost(MOST_SLICES), ..Detail::STACKS };

macro_rules! modules {
    ($($name:literal)*) => { &[$(include_str!(concat!("page/", $name, ".js"))),*] };
}

/// Each comes after those that it imports.
const MODULES: &[&str] = modules!(
    "profile" "dom" "words" "state" "threads" "fold" "sums" "branches" "search" "graph" "table" "code" "timeline" "controls" "page"
);

/// The modules as one, since a page in one file can import nothing. So their names must differ, and each `import`
/// must be one line.
fn script() -> String {
    let lines = MODULES.iter().flat_map(|module| module.lines()).filter(|line| !line.starts_with("import "));
    Vec::from_iter(lines.map(|line| line.trim_start_matches("export "))).join("\n")
}

/// Writes the page.
pub fn write(profile: &CallTree, title: &str, extras: &Extras, out: &mut dyn Write) -> io::Result<()> {
    let page = include_str!("page/page.html").replace("/* style */", include_str!("page/page.css"));
    // The script comes before the profile, so that it can say so if the file is cut short.
    write!(out, "{page}<script type=\"module\">\n{}\n</script>\n", script())?;
    write!(out, "<script id=\"profile\" type=\"application/octet-stream\">")?;
    let mut block = ZlibEncoder::new(EncoderWriter::new(&mut *out, &STANDARD), Compression::fast());
    block.write_all(&encode(profile, title, extras))?;
    block.finish()?.finish()?;
    writeln!(out, "</script>")
}

/// Two texts, each after its length, and then columns of numbers. `page/profile.js` reads them.
fn encode(profile: &CallTree, title: &str, extras: &Extras) -> Vec<u8> {
    let CallTree { functions, nodes, cells, .. } = profile;
    let mut binaries = Numbered::<&Binary>::default();
    let mut number = |binary| u64::from(binaries.number(binary)) + 1;
    let binary_numbers =
        Vec::from_iter(functions.iter().map(|one| one.binary.as_deref().map_or(0, &mut number)));
    // A tree without slices has all its cells in the first.
    let slice_length = profile.slice_length.min(profile.duration + 1);
    let facts = json!({
        "title": printable(title.as_bytes()),
        "isComparison": profile.is_comparison,
        "changed": profile.changed,
        "headline": extras.headline,
        "verdict": extras.verdict,
        "states": extras.states(profile),
        "code": extras.code(),
        "loss": profile.loss(),
        "duration": profile.duration,
        "sliceLength": slice_length,
        "nodeCount": nodes.len(),
        "cellCount": cells.len(),
        "looks": LOOKS.map(|look| json!({ "legend": look.legend, "colour": look.colour })),
        "series": Vec::from_iter(profile.series.iter().map(|one| json!({ "name": one.label(), "isTime": one.is_time(), "isWallTime": one.measure.is_wall_time }))),
        "threads": Vec::from_iter(profile.threads.iter().map(|one| {
            let process = printable(profile.processes.get(&one.pid).map_or(&[][..], Vec::as_slice));
            json!({ "pid": one.pid, "tid": one.tid, "node": one.node, "process": process })
        })),
        "binaries": Vec::from_iter(binaries.iter().map(|binary| {
            let is_interpreter = Language::of(None, &binary.path) == Language::Interpreter;
            let is_hosted = is_generated(&binary.path) && !is_interpreter;
            json!({ "path": printable(&binary.path), "isInterpreter": is_interpreter, "isHosted": is_hosted })
        })),
        "foldsInterpreters": extras.folds_interpreters && binaries.iter().any(|binary| Language::of(None, &binary.path).is_hosted()),
    });
    let names = Vec::from_iter(functions.iter().map(|function| function.label())).join("\n");

    let mut out = Vec::new();
    for text in [facts.to_string(), names] {
        put_varint(&mut out, text.len() as u64);
        out.extend(text.as_bytes());
    }
    put_column(&mut out, functions.iter().map(|function| function.kind as u64));
    put_column(&mut out, binary_numbers.into_iter());
    // A parent is mostly the node just before.
    put_column(&mut out, nodes.iter().zip(0u32..).map(|(node, own)| own.saturating_sub(node.parent).into()));
    put_column(&mut out, nodes.iter().map(|node| node.function.into()));
    put_column(&mut out, cells.iter().map(|(key, _)| key.is_baseline.into()));
    put_column(&mut out, cells.iter().map(|(key, _)| key.series.into()));
    put_column(&mut out, cells.iter().map(|(key, _)| key.thread.into()));
    put_column(&mut out, cells.iter().map(|(key, _)| key.node.into()));
    put_column(&mut out, cells.iter().map(|(key, _)| key.slice));
    put_column(&mut out, cells.iter().map(|(_, cost)| cost.count));
    put_column(&mut out, cells.iter().map(|(_, cost)| cost.weight));
    out
}

fn put_column(out: &mut Vec<u8>, numbers: impl Iterator<Item = u64>) {
    numbers.for_each(|number| put_varint(out, number));
}

/// Seven bits to a byte, the lowest first.
fn put_varint(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}
