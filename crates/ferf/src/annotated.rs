//! The view of a reading by instruction and line.

use ferf_annotate::{Costs, Sources};
use ferf_data::attr::flag;
use ferf_data::snapshot;
use ferf_profile::{Detail, Profile, Reading};
use ferf_symbols::Search;
use ferf_terminal::Annotator;
use ferf_text::annotation::{Events, Style};
use ferf_text::doubts::Sentence;
use ferf_verdict::Doubt;

use crate::Failure;
use crate::input::Input;
use crate::profile::{self, Extra, Read};
use crate::showing::Showing;

pub struct Annotated {
    pub costs: Costs,
    pub sources: Sources,
}

impl Annotated {
    /// `search` is where the profile's binaries were looked for.
    pub fn of(costs: Costs, search: Search, showing: &Showing) -> Annotated {
        Annotated { costs, sources: Sources::new(showing.search.clone(), search) }
    }

    /// `detail` has either instructions or lines.
    pub fn read(
        input: &Input,
        showing: &Showing,
        detail: Detail,
        costs_of: fn(&Profile) -> Costs,
    ) -> Result<(Annotated, Reading), Failure> {
        let mut input = input.clone();
        // A function's own line for inlined code is that of the call, which only the inlined frames have.
        input.policy.inlines = true;
        let Read { reading, search, .. } = profile::read(&input, detail, Extra::Nothing)?;
        Ok((Annotated::of(costs_of(&reading.profile), search, showing), reading))
    }

    /// The measures that have samples, alone or in the groups that `report` would make.
    pub fn events(&self, profile: &Profile, wants_groups: Option<bool>, skips_empty: bool) -> Vec<Events> {
        let has_samples = |&event: &usize| self.costs.all.of(event).count != 0;
        let mut groups = ferf_table::groups(profile, wants_groups);
        groups.retain(|group| group.events.iter().any(has_samples));
        // A count of the blocked stacks that the recorder read is no cost. `--wall` weighs them by their time.
        let is_of_snapshots = |group: &ferf_table::Group| {
            profile.is_of_samples() && snapshot::is_its_event(&profile.header().events[group.events[0]].attr)
        };
        if !groups.iter().all(is_of_snapshots) {
            groups.retain(|group| !is_of_snapshots(group));
        }
        let describe = |mut group: ferf_table::Group| {
            group.events.retain(|event| !skips_empty || has_samples(event));
            let attr = profile.is_of_samples().then(|| &profile.header().events[group.events[0]].attr);
            let hertz = attr.filter(|attr| attr.has(flag::FREQ)).map(|attr| attr.sample_period);
            Events { name: group.title(profile, |_| true), indices: group.events, hertz }
        };
        groups.into_iter().map(describe).collect()
    }

    pub fn annotator<'a>(&'a self, events: &'a Events, showing: &Showing) -> Annotator<'a> {
        let style = Style { shows_source: showing.source.unwrap_or(true), ..showing.style };
        Annotator { costs: &self.costs, sources: &self.sources, events, syntax: showing.syntax, style }
    }
}

/// Says which language's lines are missing or rough, and why.
pub fn warn_of_hosted_lines(reading: &Reading) {
    Doubt::of_hosted_lines(reading).iter().map(Sentence).for_each(crate::output::warn);
}
