//! One refresh of `ferf top`: a report that is shown for a moment and then dropped.

use std::io;

use ferf_data::attr::software;
use ferf_report::{Aggregated, Profile};
use ferf_session::Summary;
use ferf_session::stack::Tally;

use super::browser::{self, Browsing, Live};
use super::grid::Grid;
use super::layout::{self, Layout};
use super::options::Options;
use super::{Report, aggregate, sheet, stats};
use crate::Failure;
use ferf_terminal::KeyCode;

pub struct Refresh {
    profile: Profile,
    layout: Layout,
    pub summary: Summary,
    tally: Tally,
}

impl Refresh {
    pub fn read(options: &mut Options) -> Result<Refresh, Failure> {
        let session = options.input.session()?;
        let (layout, plan) = layout::lay_out(options, &session)?;
        let Aggregated { profile, summary, tally, result } = aggregate(session, plan, options)?;
        result?;
        Ok(Refresh { profile, layout, summary, tally })
    }

    fn report<'a>(&'a self, options: &'a Options) -> Report<'a> {
        let (profile, layout, names) = (&self.profile, &self.layout, stats::event_names(&self.summary));
        let mut sheets = sheet::sheets(profile, &self.summary.header, &names, layout, options);
        sheets.retain(|sheet| {
            let event = &self.summary.header.events[sheet.members[0].event];
            // The recorder adds a dummy event for the side-band records.
            let is_side_band = event.attr.is_software(software::DUMMY);
            let is_joined_to_another = event.ids.is_empty();
            !is_side_band && !is_joined_to_another
        });
        Report { profile, layout, options, sheets, levels: Vec::new() }
    }

    /// The first `entries` lines of each event, with their trees.
    pub fn text(&self, options: &Options, entries: usize) -> Vec<u8> {
        let (report, mut text) = (self.report(options), Vec::new());
        for sheet in &report.sheets {
            if report.sheets.len() > 1 {
                text.extend([&sheet.title()[..], b"\n"].concat());
            }
            let grid = Grid::new(&self.profile, sheet, &self.layout, options);
            let trees = report.trees(&grid);
            for line in (0..sheet.table.len()).filter(|&line| grid.shows(line)).take(entries) {
                grid.put_line(&mut text, line);
                text.push(b'\n');
                report.put_tree(&mut text, &grid, line, &trees);
            }
        }
        text
    }

    /// Returns the key that the browser leaves to its caller: `q` to quit, or [`KeyCode::Null`] when time is up.
    pub fn browse(&self, options: &Options, browsing: &mut Browsing, live: &Live) -> io::Result<KeyCode> {
        browser::show(&self.report(options), &self.summary, &self.tally, None, browsing, Some(live))
    }
}
