//! From a session to rows, in the three steps of a session's consumer.
//!
//! The [`Sequencer`] numbers events, threads and samples in order. [`Resolver`]s look up addresses on every
//! core. The [`Emitter`] numbers binaries, symbols and call paths in order, as samples first use them.
//! [`export`] joins the three; a consumer that does more than export calls them itself.

mod branch_types;
mod calls;
mod emit;
mod fields;
mod lines;
mod names;
mod observed;
mod resolve;
mod sequence;
mod threads;

use std::marker::PhantomData;

use ferf_session::stack::{Engine, Grain};
use ferf_session::{Item, Render, Select, Session, Summary};

pub use emit::Emitter;
pub use observed::{OBSERVED_DETAIL, WAKER_EVENT, export_observed};
pub use resolve::{Batch, Resolver};
pub use sequence::{Note, Sequencer};

use crate::Outlet;

/// The only machine's row: guests are not told apart.
const HOST: u64 = 1;

/// An address that has no symbol gets a row of its own in `symbols`.
pub const GRAIN: Grain = Grain::FunctionOrOffset;

/// What to export.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Options {
    /// Whether samples get call paths.
    pub call_paths: bool,
    /// Whether the branches of a hardware trace make rows of calls.
    pub calls: bool,
    /// Whether the samples of tracepoints are rows, with their fields. A script's callbacks never get them.
    pub tracepoints: bool,
    /// Whether sampled addresses get rows with their source lines.
    pub lines: bool,
}

impl Default for Options {
    /// What perf exports when it is asked for call chains.
    fn default() -> Options {
        Options { call_paths: true, calls: true, tracepoints: false, lines: false }
    }
}

/// Gives `outlet` every row of the recording, with the samples and context switches that `wants` accepts.
///
/// `wants` sees every item, in order. The policy of `engine` needs at least [`GRAIN`].
pub fn export<E, O>(
    mut session: Session,
    options: Options,
    engine: &Engine,
    wants: impl FnMut(&Item) -> Result<bool, E> + Send,
    outlet: &mut O,
) -> (Summary, Result<(), E>)
where
    O: Outlet + Send,
    E: From<ferf_data::Error> + From<O::Error> + Send,
{
    session.trace_options().shows_cycles = true;
    let mut emitter = Emitter::new(engine.tables());
    let filtered = Filtered { sequencer: Sequencer::new(options), wants, error: PhantomData };
    let (_, summary, result) = session.run(
        filtered,
        || Resolver::new(options, engine),
        |batch: &mut Batch| Ok(emitter.emit(batch, usize::MAX, outlet)?),
    );
    (summary, result.and_then(|()| Ok(emitter.finish(outlet)?)))
}

struct Filtered<F, E> {
    sequencer: Sequencer,
    wants: F,
    error: PhantomData<fn() -> E>,
}

impl<F, E> Select for Filtered<F, E>
where
    F: FnMut(&Item) -> Result<bool, E> + Send,
    E: From<ferf_data::Error> + Send,
{
    type Note = Note;
    type Error = E;

    #[inline]
    fn select(&mut self, item: &Item) -> Result<Option<Note>, E> {
        let is_wanted = (self.wants)(item)?;
        Ok(self.sequencer.select(item, is_wanted)?)
    }
}

impl<F, E> Render<Filtered<F, E>> for Resolver<'_>
where
    F: FnMut(&Item) -> Result<bool, E> + Send,
    E: From<ferf_data::Error> + Send,
{
    type Output = Batch;

    #[inline]
    fn render(&mut self, item: &Item, note: &Note, batch: &mut Batch) -> Result<(), E> {
        Ok(self.resolve(item, note, batch)?)
    }
}
