//! The page: stacks, the verdict, threads' states and the hottest code, all of one reading.

use ferf_annotate::{Costs, Sources};
use ferf_page::html::{self, Extras};
use ferf_profile::{CallTree, Detail};
use ferf_session::side_by_side;
use ferf_verdict::Verdict;

use super::{Destination, Read};
use crate::Failure;
use crate::showing::Showing;

/// What a page needs told apart.
pub const DETAIL: Detail = Detail { instructions: true, own_language: true, ..html::DETAIL };

/// Writes the page, and returns its verdict. With `sources`, which says where to find it, source text goes in.
pub fn write(
    read: &Read,
    title: &str,
    sources: Option<&Showing>,
    destination: &Destination,
) -> Result<Verdict, Failure> {
    let profile = &read.reading.profile;
    let judge = || {
        let costs = Costs::of(profile);
        let verdict = Verdict::of(&read.reading, read.waits.as_ref(), &costs);
        (costs, verdict)
    };
    let ((costs, verdict), tree) = side_by_side(profile.jobs(), judge, || CallTree::of(profile));
    let shown = verdict.measure.iter().flat_map(|series| &series.measures);
    let shown = Vec::from_iter(shown.map(|measure| measure.index()));
    let sources = sources.map(|showing| Sources::new(showing.search.clone(), read.search.clone()));
    let extras = Extras {
        headline: None,
        verdict: ferf_text::verdict::rows(&verdict),
        waits: read.waits.as_ref().map(|waits| (waits, profile.threads())),
        costs: Some((&costs, &shown)),
        sources: sources.as_ref(),
        folds_interpreters: profile.detail().own_language,
    };
    destination.write(|out| html::write(&tree, title, &extras, out))?;
    Ok(verdict)
}
