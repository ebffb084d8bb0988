//! perf's two layouts of a function's instructions.

use std::collections::{BTreeMap, BTreeSet};

use super::rows::{Row, browser_text, rows};
use super::{Annotation, Figure, path_text, plain};
use crate::{Put, put};

impl Annotation<'_> {
    fn heading(&self) -> &'static str {
        match self.style.figure {
            Figure::Percent => "Percent",
            Figure::Samples => "Samples",
            Figure::Period => "Period",
        }
    }

    fn figures_width(&self) -> usize {
        self.column_width() * self.events.indices.len()
    }

    /// The file and line of an instruction, or else its binary and address.
    fn location(&self, index: usize) -> String {
        let instruction = &self.listing.instructions[index];
        match instruction.line {
            Some(line) => format!("{}:{}", path_text(line.file, self.style.full_paths), line.line),
            None => format!(
                "{}[{:x}]",
                plain(self.listing.costs.binary_name(self.listing.function.id)),
                instruction.address
            ),
        }
    }

    /// The text of an instruction after its figures, with its bytes if they were asked for.
    fn with_bytes(&self, index: usize, text: String) -> String {
        if !self.style.shows_bytes {
            return text;
        }
        let bytes = self.listing.bytes_of(&self.listing.instructions[index]).iter();
        format!("{:24}{text}", bytes.map(|byte| format!("{byte:02x} ")).collect::<String>())
    }

    /// The offsets into the function that are jumped to.
    pub fn labels(&self) -> BTreeSet<usize> {
        self.listing.instructions.iter().filter_map(|instruction| self.listing.jump_of(instruction)).collect()
    }

    /// One row as the browser and `--stdio2` have it, in two parts. Jump arrows go between them.
    pub fn browser_row(&self, row: &Row, labels: &BTreeSet<usize>) -> [String; 2] {
        let (instructions, mut figures) = (&self.listing.instructions, Vec::new());
        let offset = |index: usize| instructions[index].address.wrapping_sub(instructions[0].address);
        let digits = format!("{:x}", offset(instructions.len() - 1)).len();
        let index = match *row {
            Row::Source(number, ref text) => {
                return [" ".repeat(self.figures_width()), format!(" {number:<digits$}  {text}")];
            }
            Row::Instruction(index) => index,
        };
        if self.events.indices.iter().any(|&event| self.listing.cost(&instructions[index], event).count != 0)
        {
            self.put_figures(&mut figures, index);
            figures.remove(figures.iter().position(|&byte| byte == b' ').unwrap_or_default());
            figures.push(b' ');
        } else {
            figures.put_spaces(self.figures_width());
        }
        let label = if labels.contains(&index) {
            format!("{:digits$x}:", offset(index))
        } else {
            " ".repeat(digits + 1)
        };
        let text = self.with_bytes(index, browser_text(self.listing, index));
        [String::from_utf8_lossy(&figures).into_owned(), format!(" {label} {text}")]
    }

    /// The two lines above the browser's rows.
    pub fn titles(&self) -> [String; 2] {
        let (function, events) = (self.listing.function, self.events);
        let cost = function.own.of_all(&events.indices);
        let plural = if events.indices.len() > 1 { "s" } else { "" };
        let hertz = events.hertz.map(|hertz| format!(" {hertz} Hz,")).unwrap_or_default();
        [
            format!(
                "Samples: {} of event{plural} '{}',{hertz} Event count (approx.): {}, [percent: {}]",
                crate::count_with_unit(cost.count),
                plain(&events.name),
                cost.weight,
                self.style.share.name()
            ),
            format!(
                "{}() {}",
                plain(&self.listing.costs.name(function.id)),
                plain(&self.listing.code.binary.long_name)
            ),
        ]
    }
}

/// `--stdio`
pub fn put_stdio(out: &mut Vec<u8>, annotation: &Annotation) {
    let (Annotation { listing, events, style, .. }, width) = (annotation, annotation.figures_width());
    if style.shows_locations {
        put_summary(out, annotation);
    }
    let title = format!(
        " {:width$}|\tSource code & Disassembly of {} for {} ({} samples, percent: {})",
        annotation.heading(),
        path_text(&listing.code.binary.long_name, style.full_paths),
        plain(&events.name),
        listing.function.own.of(events.indices[0]).count,
        style.share.name(),
    );
    put!(out, "{title}\n{}\n", "-".repeat(title.len() + 6));
    let (name, first) = (
        plain(&listing.costs.name(listing.function.id)),
        listing.code.link_address(listing.code.function.start.0),
    );
    put!(out, "{0:width$} :\n{0:width$} :\n{0:width$} :\n", "");
    put!(
        out,
        "{0:width$} : 3    Disassembly of section .text:\n{0:width$} :\n{0:width$} : 5    {first:016x} <{name}>:\n",
        ""
    );
    for row in rows(annotation) {
        match row {
            Row::Source(number, text) => put!(out, "{:width$} : {number:<4} {text}\n", ""),
            Row::Instruction(index) => {
                let instruction = &listing.instructions[index];
                annotation.put_figures(out, index);
                out.put(b" :   ");
                let start = out.len();
                out.put_hex(instruction.address);
                out.push(b':');
                out.put_spaces(8 - (out.len() - start) % 8);
                out.put(annotation.with_bytes(index, instruction.objdump_text()).as_bytes());
                if style.shows_locations && annotation.heat(index) > 0.5 {
                    put!(out, " // {}", annotation.location(index));
                }
                out.push(b'\n');
            }
        }
    }
}

/// The lines that have more than 0.5%, the costliest first.
fn put_summary(out: &mut Vec<u8>, annotation: &Annotation) {
    let (Annotation { listing, events, .. }, mut sums) = (annotation, BTreeMap::<String, Vec<f64>>::new());
    for (index, instruction) in
        listing.instructions.iter().enumerate().filter(|it| annotation.heat(it.0) > 0.0)
    {
        let shares =
            sums.entry(annotation.location(index)).or_insert_with(|| vec![0.0; events.indices.len()]);
        for (share, &event) in shares.iter_mut().zip(&events.indices) {
            *share += annotation.percent(listing.cost(instruction, event), event);
        }
    }
    let mut sums = Vec::from_iter(sums.into_iter().filter(|sum| sum.1.iter().any(|&share| share > 0.5)));
    sums.sort_by(|one, other| other.1[0].total_cmp(&one.1[0]));
    put!(out, "\nSorted summary for file {}\n{}\n\n", plain(&listing.code.binary.long_name), "-".repeat(46));
    for (location, shares) in sums {
        shares.iter().for_each(|share| put!(out, " {share:7.2}"));
        put!(out, " {location}\n");
    }
}

/// `--stdio2`
pub fn put_stdio2(out: &mut Vec<u8>, annotation: &Annotation) {
    let ([samples, function], labels) = (annotation.titles(), annotation.labels());
    put!(out, "{samples}\n{function}\n");
    for (index, row) in rows(annotation).iter().enumerate() {
        let [mut figures, text] = annotation.browser_row(row, &labels);
        if index == 0 && figures.trim().is_empty() {
            figures = format!("{:1$}", annotation.heading(), figures.len());
        }
        put!(out, "{figures}{text}\n");
    }
}
