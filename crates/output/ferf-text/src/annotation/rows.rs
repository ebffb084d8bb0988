//! The rows of an annotation: instructions, and between them the lines of source that they come from.

use ferf_annotate::{Flow, Instruction, Listing, Sources};

use super::{Annotation, path_text, plain};

pub enum Row {
    /// With its line's number.
    Source(u32, String),
    /// By its index in the listing.
    Instruction(usize),
}

/// A line comes before each run of its instructions. Inlined code has the line that calls it, and then its own.
pub fn rows(annotation: &Annotation) -> Vec<Row> {
    let (Annotation { listing, sources, style, .. }, mut rows) = (annotation, Vec::new());
    let (mut shown_own, mut shown_inner) = (None, None);
    for (index, instruction) in listing.instructions.iter().enumerate() {
        let own = instruction.own_line().filter(|_| style.shows_source);
        let inner = instruction.line.filter(|_| style.shows_source && !instruction.inlined.is_empty());
        for (line, is_new) in [(own, own != shown_own), (inner, own != shown_own || inner != shown_inner)] {
            let Some(line) = line.filter(|_| is_new) else { continue };
            let source = sources.find(&listing.code, line.file).ok();
            let place = || format!("{}:{}", path_text(line.file, style.full_paths), line.line);
            let text = source
                .as_ref()
                .and_then(|source| source.line(line.line))
                .map(|text| text.trim_start().to_owned());
            rows.push(Row::Source(
                line.line,
                match (text, instruction.inlined.first().filter(|_| Some(line) != own)) {
                    (Some(text), None) => text,
                    (None, None) => place(),
                    (Some(text), Some(call)) => {
                        format!("{text}  [{} inlined, {}]", plain(call.name), place())
                    }
                    (None, Some(call)) => format!("[{} inlined, {}]", plain(call.name), place()),
                },
            ));
        }
        (shown_own, shown_inner) = (own.or(shown_own), inner);
        rows.push(Row::Instruction(index));
    }
    rows
}

/// What a listing lacks, and what was looked for.
pub fn notes(listing: &Listing, sources: &Sources, wants_source: bool) -> Vec<String> {
    let mut files =
        Vec::from_iter(listing.instructions.iter().filter_map(Instruction::own_line).map(|line| line.file));
    files.extend(listing.function.lines.keys().flatten().map(|line| listing.costs.tables.text(line.file)));
    files.sort_unstable();
    files.dedup();
    let mut notes = Vec::from_iter(listing.lack.clone());
    if wants_source && files.is_empty() {
        let binary = plain(listing.costs.binary_name(listing.function.id));
        notes.push(format!("{binary} has no source lines here; build with -g, or install its debug package"));
    }
    notes.extend(files.iter().filter(|_| wants_source).filter_map(|file| {
        match sources.find(&listing.code, file) {
            Ok(source) => source
                .may_differ
                .then(|| format!("{} is newer than the binary, and may differ", source.path.display())),
            Err(why) => Some(why.to_string()),
        }
    }));
    notes
}

/// As the browser spells an instruction: an arrow, and names or offsets for addresses.
pub fn browser_text(listing: &Listing, index: usize) -> String {
    let (instruction, start) = (&listing.instructions[index], listing.instructions[0].address);
    let (text, jump) = (&instruction.text, listing.jump_of(instruction));
    let name = instruction.target.and_then(|target| target.symbol).map(|(name, offset)| match offset {
        0 => plain(name),
        _ => format!("{}+{offset:#x}", plain(name)),
    });
    let text = match (instruction.target, name) {
        (Some(target), _) if jump.is_some() => format!("{text}{:x}", target.address.wrapping_sub(start)),
        (Some(target), Some(name)) if !target.is_data => format!("{text}{name}"),
        (Some(target), None) if !target.is_data => format!("{text}{:#x}", target.address),
        (Some(_), Some(name)) => match text.find("(%rip)") {
            Some(end) => format!(
                "{}{name}{}",
                &text[..text[..end].rfind([' ', ',', '*', ':']).map_or(0, |at| at + 1)],
                &text[end + 6..]
            ),
            None => format!("{text}  # {name}"),
        },
        _ => text.clone(),
    };
    let arrow = match (instruction.flow, jump) {
        (Flow::Jump, Some(to)) if to <= index => '↑',
        (Flow::Jump, Some(_)) => '↓',
        (Flow::Jump | Flow::Call, _) => '→',
        (Flow::Return, _) => '←',
        (Flow::Next, _) => ' ',
    };
    format!("{arrow} {text}")
}
