//! One refresh of `ferf top`: a report that is shown for a moment and then dropped.

use ferf_data::attr::software;
use ferf_report::{Aggregated, Rows};
use ferf_session::stack::Tally;
use ferf_session::{Session, Summary};
use ferf_table::{Layout, Report};
use ferf_terminal::{Browsing, KeyCode, Live};

use super::{Browsed, Options, aggregate, lay_out, terminal_failure};
use crate::Failure;
use crate::annotated::Annotated;

pub struct Refresh {
    rows: Rows,
    annotated: Annotated,
    layout: Layout,
    pub summary: Summary,
    tally: Tally,
}

impl Refresh {
    pub fn read(session: Session, options: &mut Options) -> Result<Refresh, Failure> {
        let search = session.search().clone();
        let (layout, mut plan) = lay_out(options, &session)?;
        plan.keeps_instructions = !options.is_stdio;
        let Aggregated { rows, summary, tally, result } = aggregate(session, plan, options)?;
        result?;
        let annotated = Annotated::of(ferf_annotate::Costs::of(rows.profile()), search, &options.showing);
        Ok(Refresh { rows, annotated, layout, summary, tally })
    }

    pub fn report<'a>(&'a self, options: &'a Options) -> Report<'a> {
        let mut report = Report::new(&self.rows, &self.layout, &options.table);
        report.sheets.retain(|sheet| {
            let event = &self.summary.header.events[sheet.members[0].event];
            // The recorder adds a dummy event for the side-band records.
            let is_side_band = event.attr.is_software(software::DUMMY);
            let is_joined_to_another = event.ids.is_empty();
            !is_side_band && !is_joined_to_another
        });
        report
    }

    /// Returns the key that the browser leaves to its caller: `q` to quit, or [`KeyCode::Null`] when time is up.
    pub fn browse(
        &self,
        options: &Options,
        browsing: &mut Browsing,
        live: &Live,
    ) -> Result<KeyCode, Failure> {
        let Refresh { summary, tally, annotated, .. } = self;
        let mut recorded = Browsed { options, summary, tally, modified: None, annotated };
        browsing.show(&self.report(options), &mut recorded, Some(live)).map_err(terminal_failure)
    }
}
