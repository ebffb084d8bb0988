//! Tables of sums as text. Each public module has the table of one command, and the rest is `report`'s.
//!
//! [`lay_out`] turns [`Settings`] into columns, and into the plan by which `ferf-report` adds samples up. A [`Report`]
//! sorts the sums into a [`Sheet`] for each event, whose lines a [`Grid`] formats.

pub mod binaries;
mod cells;
pub mod comparison;
pub mod counts;
pub mod diff;
pub mod events;
mod grid;
mod hierarchy;
mod keys;
mod layout;
pub mod memory;
pub mod sched;
mod settings;
mod sheet;
pub mod stats;
mod stdio;
mod trees;

use ferf_report::Rows;

pub use cells::Cells;
pub use grid::Grid;
pub use layout::{Layout, LayoutError, lay_out};
pub use settings::Settings;
pub use sheet::{Group, Sheet, groups};
pub use stdio::coloured;
pub use trees::{Shape, Style as TreeStyle, put_call};

/// All that is shown.
pub struct Report<'a> {
    profile: &'a Rows,
    layout: &'a Layout,
    pub settings: &'a Settings,
    pub sheets: Vec<Sheet>,
    /// Empty without `--hierarchy`.
    levels: Vec<hierarchy::Level>,
}

impl<'a> Report<'a> {
    pub fn new(profile: &'a Rows, layout: &'a Layout, settings: &'a Settings) -> Self {
        let sheets = sheet::sheets(profile, layout, settings);
        let mut report = Report { profile, layout, settings, sheets, levels: Vec::new() };
        if settings.is_hierarchy {
            report.levels = report.levels();
        }
        report
    }

    pub fn grid(&self, sheet: &'a Sheet) -> Grid<'a> {
        Grid::new(self.profile, sheet, self.layout, self.settings)
    }
}
