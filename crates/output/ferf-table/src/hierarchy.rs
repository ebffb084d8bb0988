//! `--hierarchy`: a level for each key, with the entries of the next below each of its own.

use ferf_report::Rows;
use foldhash::HashMap;

use crate::Report;
use crate::grid::Grid;
use crate::keys::Column;
use crate::layout::{Field, Layout};
use crate::sheet::{self, Sheet};
use crate::stdio::{Trees, Writer};
use ferf_text::{Put, put};

const INDENT: usize = 3;

/// The whole report with only the keys down to one.
pub struct Level {
    profile: Rows,
    sheets: Vec<Sheet>,
    /// The measures alone, and the last key alone.
    measures: Layout,
    key: Layout,
    /// How many words of a row the level above has.
    inherited: usize,
}

/// One level of one sheet.
struct Tier<'a> {
    measures: Grid<'a>,
    key: Grid<'a>,
    /// The lines to show, by the values of their keys on the levels above.
    lines: HashMap<&'a [u64], Vec<usize>>,
}

impl Report<'_> {
    pub(crate) fn levels(&self) -> Vec<Level> {
        let (measures, keys): (Vec<_>, Vec<_>) =
            self.layout.fields.iter().cloned().partition(|field| matches!(field.column, Column::Measure(_)));
        let (mut levels, mut parts) = (Vec::new(), 0);
        for key in keys {
            let last = key.column.parts().into_iter().filter_map(|part| self.profile.position(part)).max();
            let inherited = parts;
            // The last level has every part, and so the report's own entries under the same numbers.
            parts = parts.max(last.unwrap_or(0));
            let profile = self.profile.with_first_parts(parts);
            levels.push(Level {
                sheets: sheet::sheets(&profile, self.layout, self.settings),
                profile,
                measures: Layout { fields: measures.clone(), ..self.layout.clone() },
                key: Layout { fields: vec![Field { is_elided: false, ..key }], ..self.layout.clone() },
                inherited,
            });
        }
        levels
    }

    pub(crate) fn print_hierarchy<E>(&self, write: Writer<E>, sheet: usize) -> Result<(), E> {
        let tiers = Vec::from_iter(self.levels.iter().map(|level| {
            let grid = |layout| Grid::new(&level.profile, &level.sheets[sheet], layout, self.settings);
            let (measures, mut lines) = (grid(&level.measures), HashMap::<_, Vec<_>>::default());
            for line in (0..measures.sheet.table.len()).filter(|&line| measures.shows(line)) {
                let row = level.profile.row(measures.sheet.table.lead(line));
                lines.entry(&row[1..=level.inherited]).or_default().push(line);
            }
            let whole = Grid::new(self.profile, &self.sheets[sheet], &level.key, self.settings);
            Tier { measures, key: grid(&level.key).widen_to(&whole), lines }
        }));
        let mut out = if self.settings.quiet { Vec::new() } else { self.hierarchy_headers(&tiers) };
        let leaves = &tiers[tiers.len() - 1].measures;
        if !tiers[0].lines.is_empty() {
            self.put_tier(&mut out, &tiers, &self.trees(leaves), 0, &[]);
        }
        write(&out)
    }

    fn hierarchy_headers(&self, tiers: &[Tier]) -> Vec<u8> {
        let separator = self.settings.separator.as_deref();
        let indent = if separator.is_some() { 0 } else { INDENT * (tiers.len() - 1) };
        let names =
            Vec::from_iter(tiers.iter().map(|tier| tier.key.headers().concat().trim_ascii().to_vec()));
        let (names, mut out) = (names.join(&b" / "[..]), Vec::new());
        let widths = tiers.iter().enumerate().map(|(depth, tier)| INDENT * depth + tier.key.rule().len());
        let separator = separator.unwrap_or(b"  ");
        for header in tiers[0].measures.headers() {
            put!(&mut out, "# {:indent$}", "");
            out.put(&[&header[..], separator, &names, b"\n"].concat());
        }
        put!(&mut out, "# {}{}", ".".repeat(indent), tiers[0].measures.rule().replace(' ', "."));
        out.put(separator);
        put!(&mut out, "{}\n#\n", ".".repeat(widths.fold(names.len(), usize::max)));
        out
    }

    /// `above` holds the values of the keys on the levels above.
    fn put_tier(&self, out: &mut Vec<u8>, tiers: &[Tier], trees: &Trees, depth: usize, above: &[u64]) {
        let Tier { measures, key, lines } = &tiers[depth];
        let (profile, sheet, separator) =
            (measures.profile, measures.sheet, self.settings.separator.as_deref());
        let Some(lines) = lines.get(above) else {
            let indent = INDENT * (tiers.len() + depth - 1) + measures.rule().len() + 4;
            return put!(out, "{:indent$}no entry >= {:.2}%\n", "", self.settings.percent_limit);
        };
        for &line in lines {
            out.put_spaces(INDENT * depth);
            measures.put_line(out, line);
            out.put_spaces(if separator.is_some() { 0 } else { INDENT * (tiers.len() - 1) });
            let mut text = Vec::new();
            key.put_line(&mut text, line);
            out.put(&[separator.unwrap_or(b"  "), text.trim_ascii_start(), b"\n"].concat());
            if depth + 1 < tiers.len() {
                self.put_tier(out, tiers, trees, depth + 1, &profile.row(sheet.table.lead(line))[1..]);
            } else {
                self.put_tree(out, measures, line, trees);
            }
        }
    }
}
