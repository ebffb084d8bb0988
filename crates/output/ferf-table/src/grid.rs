//! A sheet's headers and lines, in columns as wide as perf makes them.

use ferf_report::{NONE, Rows, Sum};
use ferf_session::in_parallel;

use crate::Settings;
use crate::cells::Cells;
use crate::keys::{CHILDREN_LATENCY, Column, Key, Measure};
use crate::layout::{Field, Layout};
use crate::sheet::Sheet;
use ferf_text::percent;
use ferf_text::{Put, put};

/// The room for each class of memory accesses.
const CLASS_WIDTH: usize = 7;
/// How many entries one thread measures at a time.
const ENTRIES_IN_A_PIECE: usize = 8192;

struct Slot<'a> {
    field: &'a Field,
    width: usize,
    /// The last of the fields is not padded, unless it is one that is left out.
    is_last: bool,
}

pub struct Grid<'a> {
    pub profile: &'a Rows,
    pub sheet: &'a Sheet,
    settings: &'a Settings,
    slots: Vec<Slot<'a>>,
    has_children: bool,
}

/// A share in percent, as C's `%*.2f%%` prints it.
#[inline]
pub fn put_percent(out: &mut Vec<u8>, percent: f64, width: usize) {
    let hundredths = percent * 100.0;
    // Exact formatting is ten times slower, and needed only where rounding could go either way.
    if hundredths < 1e9 && (hundredths - (hundredths as u64) as f64 - 0.5).abs() > 1e-4 {
        let rounded = (hundredths + 0.5) as u64;
        out.put_unsigned(rounded / 100, width.saturating_sub(3), b' ');
        out.put(&[b'.', b'0' + (rounded / 10 % 10) as u8, b'0' + (rounded % 10) as u8, b'%']);
    } else {
        put!(out, "{percent:width$.2}%");
    }
}

fn width_of_one(measure: Measure) -> usize {
    match measure {
        Measure::Total(_) => 12,
        // perf gives this one no more than its header needs.
        CHILDREN_LATENCY => 0,
        _ => 8,
    }
}

impl<'a> Grid<'a> {
    pub fn new(profile: &'a Rows, sheet: &'a Sheet, layout: &'a Layout, settings: &'a Settings) -> Grid<'a> {
        let is_shown = |field: &Field| match field.column {
            Column::Key(Key::Field { event, .. }) => event == sheet.members[0].event,
            _ => !field.is_elided,
        };
        let slot = |(field, number): (&'a Field, usize)| Slot {
            field,
            width: field.header.len().max(field.least_width),
            is_last: number == layout.fields.len(),
        };
        let slots = layout.fields.iter().zip(1..).filter(|(field, _)| is_shown(field)).map(slot).collect();
        let mut grid = Grid { profile, sheet, settings, slots, has_children: layout.has_children };
        grid.measure(layout);
        grid
    }

    /// `other` must have the same columns.
    pub fn widen_to(mut self, other: &Grid) -> Grid<'a> {
        for (slot, other) in self.slots.iter_mut().zip(&other.slots) {
            slot.width = slot.width.max(other.width);
        }
        self
    }

    fn measure(&mut self, layout: &Layout) {
        let Grid { profile, sheet, settings, .. } = *self;
        let pieces = Vec::from_iter(sheet.table.leads().chunks(ENTRIES_IN_A_PIECE));
        let widths_in = |piece: usize| {
            let mut widths = vec![0; self.slots.len()];
            for &entry in pieces[piece].iter().filter(|&&entry| !profile.is_filtered(entry)) {
                let cells = Cells::of(profile, entry);
                for (width, slot) in widths.iter_mut().zip(&self.slots) {
                    if let Column::Key(key) = slot.field.column {
                        *width = cells.width(key, layout.leaves_room, settings.nanoseconds).max(*width);
                    }
                }
            }
            widths
        };
        for widths in in_parallel(pieces.len(), layout.jobs, widths_in) {
            self.slots.iter_mut().zip(widths).for_each(|(slot, width)| slot.width = slot.width.max(width));
        }
        let members = sheet.members.iter().filter(|member| member.is_shown).count();
        for index in 0..self.slots.len() {
            let Slot { field, width, .. } = self.slots[index];
            self.slots[index].width = match field.column {
                Column::Measure(measure @ Measure::Classes(_)) => {
                    width.max(CLASS_WIDTH * self.classes(measure).count())
                }
                Column::Measure(_) if settings.groups == Some(false) && field.width != 0 => {
                    width.max(field.width)
                }
                Column::Measure(measure) => width.max(field.width).max(members * width_of_one(measure)),
                Column::Key(_) if field.width != 0 => field.width,
                Column::Key(_) => width,
            };
        }
    }

    /// The name and sum of each class that has any accesses.
    fn classes(&self, measure: Measure) -> impl Iterator<Item = (&'static str, Sum)> {
        let names = if let Measure::Classes(classes) = measure { classes.names() } else { &[] };
        let total = |sum| self.profile.slot(sum).map_or(0, |slot| self.sheet.members[0].totals[slot]);
        names.iter().copied().zip(Column::Measure(measure).sums()).filter(move |&(_, sum)| total(sum) != 0)
    }

    fn separator(&self) -> &[u8] {
        self.settings.separator.as_deref().unwrap_or(b"  ")
    }

    /// One line, or two if a column has classes.
    pub fn headers(&self) -> Vec<Vec<u8>> {
        let has_classes = |slot: &Slot| matches!(slot.field.column, Column::Measure(Measure::Classes(_)));
        let line = |is_upper: bool| {
            let cells = self.slots.iter().map(|slot| self.header(slot, is_upper));
            cells.collect::<Vec<_>>().join(self.separator())
        };
        self.slots.iter().any(has_classes).then(|| line(true)).into_iter().chain([line(false)]).collect()
    }

    fn header(&self, &Slot { field, width, .. }: &Slot, is_upper: bool) -> Vec<u8> {
        let name = &field.header;
        let text = match field.column {
            Column::Measure(Measure::Classes(_)) if is_upper && width > CLASS_WIDTH => {
                let left = ((width - name.len()) / 2).saturating_sub(1);
                format!(
                    "{} {name} {}",
                    "-".repeat(left),
                    "-".repeat(width.saturating_sub(left + name.len() + 2))
                )
            }
            Column::Measure(Measure::Classes(_)) if is_upper => format!("{name:>width$}"),
            Column::Measure(measure @ Measure::Classes(_)) => {
                self.classes(measure).map(|(name, _)| format!("{name:>CLASS_WIDTH$}")).collect()
            }
            _ if is_upper => " ".repeat(width),
            Column::Measure(_) | Column::Key(Key::Field { .. }) => format!("{name:>width$.width$}"),
            Column::Key(_) => format!("{name:width$.width$}"),
        };
        // perf has no more room for a header.
        text.bytes().take(1023).collect()
    }

    /// A run of dots under each header.
    pub fn rule(&self) -> String {
        self.slots.iter().map(|slot| ".".repeat(slot.width)).collect::<Vec<_>>().join("  ")
    }

    /// The period that decides whether a line is worth showing, and that its tree divides.
    #[inline]
    pub fn period(&self, line: usize) -> u64 {
        self.profile
            .sum(self.sheet.table.line(line)[0], if self.has_children { Sum::Children } else { Sum::Period })
    }

    #[inline]
    pub fn share(&self, line: usize) -> f64 {
        percent(self.period(line), self.sheet.whole(self.profile, &self.sheet.members[0], Sum::Period))
    }

    /// Whether a line passes the filters and `--percent-limit`.
    #[inline]
    pub fn shows(&self, line: usize) -> bool {
        !self.profile.is_filtered(self.sheet.table.lead(line))
            && (self.settings.percent_limit == 0.0 || self.share(line) as f32 >= self.settings.percent_limit)
    }

    /// Without its newline.
    pub fn put_line(&self, out: &mut Vec<u8>, line: usize) {
        let cells = Cells::of(self.profile, self.sheet.table.lead(line));
        for (index, slot) in self.slots.iter().enumerate() {
            if index > 0 || self.settings.separator.is_none() {
                out.put(self.separator());
            }
            let start = out.len();
            match slot.field.column {
                Column::Measure(measure) => self.put_measure(out, measure, slot.field, line),
                Column::Key(key) => {
                    cells.put(out, key, slot.width, self.settings.nanoseconds);
                    if let Some(separator) = &self.settings.separator {
                        ferf_text::make_cell(out, start, separator);
                    }
                }
            }
            if !slot.is_last {
                out.put_spaces((start + slot.width).saturating_sub(out.len()));
            }
        }
    }

    fn put_measure(&self, out: &mut Vec<u8>, measure: Measure, field: &Field, line: usize) {
        let (profile, sheet) = (self.profile, self.sheet);
        let asked = if field.width == 0 { width_of_one(measure) } else { field.width };
        let width = if self.settings.separator.is_some() { 0 } else { asked.max(field.header.len()) };
        if !self.has_children && matches!(measure, Measure::Share(Sum::Children | Sum::ChildrenLatency)) {
            return out.put_right(b"N/A", asked);
        }
        for (member, &entry) in sheet.members.iter().zip(sheet.table.line(line)).filter(|it| it.0.is_shown) {
            let value = |sum| profile.sum(entry, sum);
            match measure {
                Measure::Share(sum) => {
                    out.push(b' ');
                    put_percent(
                        out,
                        percent(value(sum), sheet.whole(profile, member, sum)),
                        width.saturating_sub(2),
                    );
                }
                Measure::Total(sum) => {
                    out.push(b' ');
                    out.put_unsigned(value(sum), width.saturating_sub(1), b' ');
                }
                Measure::Mean(sum) => {
                    let mean = if entry == NONE {
                        0.0
                    } else {
                        value(sum) as f64 / value(Sum::Samples).max(1) as f64
                    };
                    put!(out, " {mean:0$.1}", width.saturating_sub(1));
                }
                Measure::Classes(_) => {
                    let whole = member.totals[0];
                    return self
                        .classes(measure)
                        .for_each(|(_, sum)| put!(out, " {:5.1}%", percent(value(sum), whole)));
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn shares_are_rounded_as_the_standard_library_rounds_them() {
        for (part, whole) in (0..=4000).flat_map(|part| [(part, 4000), (part, 32_000), (part, 7919)]) {
            let (percent, mut text) = (super::percent(part, whole), Vec::new());
            super::put_percent(&mut text, percent, 6);
            assert_eq!(String::from_utf8(text).unwrap(), format!("{percent:6.2}%"));
        }
    }
}
