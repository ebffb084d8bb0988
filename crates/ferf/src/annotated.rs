//! A recording, read for its instructions and lines.

use ferf_annotate::{Collected, Costs, Needs, Sources};
use ferf_data::attr::flag;
use ferf_session::Summary;
use ferf_session::stack::Tally;
use ferf_terminal::Annotator;
use ferf_text::annotation::{Events, Style};

use crate::Failure;
use crate::input::Input;
use crate::showing::Showing;

pub struct Annotated {
    pub costs: Costs,
    pub sources: Sources,
    pub summary: Summary,
    pub tally: Tally,
}

impl Annotated {
    pub fn read(input: &Input, showing: &Showing, needs: Needs) -> Result<Annotated, Failure> {
        let session = input.session()?;
        let sources = Sources::new(showing.search.clone(), session.search().clone());
        let Collected { costs, summary, tally, result } = Costs::collect(session, needs, input.policy);
        result?;
        Ok(Annotated { costs, sources, summary, tally })
    }

    /// The events that have samples, alone or in the groups that `report` would make.
    pub fn events(&self, wants_groups: Option<bool>, skips_empty: bool) -> Vec<Events> {
        let (header, names) = (&self.summary.header, ferf_text::event::event_names(&self.summary));
        let has_samples = |&event: &usize| self.costs.all.of(event).samples != 0;
        let mut groups = ferf_table::groups(header, &names, wants_groups);
        groups.retain(|group| group.events.iter().any(has_samples));
        let describe = |mut group: ferf_table::Group| {
            group.events.retain(|event| !skips_empty || has_samples(event));
            let attr = &header.events[group.events[0]].attr;
            let hertz = attr.has(flag::FREQ).then_some(attr.sample_period);
            Events { name: group.title(&names, |_| true), indices: group.events, hertz }
        };
        groups.into_iter().map(describe).collect()
    }

    pub fn annotator<'a>(&'a self, events: &'a Events, showing: &Showing) -> Annotator<'a> {
        let style = Style { shows_source: showing.source.unwrap_or(true), ..showing.style };
        Annotator { costs: &self.costs, sources: &self.sources, events, syntax: showing.syntax, style }
    }
}
