//! Each record of a recording as text, as `perf script` prints it.
//!
//! [`Listing`] fits the [`Settings`] to a recording and runs it through the pipeline: `select.rs` is the ordered part,
//! and `render.rs` the parallel one. Nothing here writes to standard error: what the user should hear is a [`Notice`].

mod accesses;
mod branches;
mod by_address;
mod calls;
mod chain_text;
mod columns;
mod dump;
mod fields;
mod frames;
mod instructions;
mod latest;
mod operations;
mod payloads;
mod plan;
mod records_only;
mod render;
mod select;
mod settings;
mod site_text;
mod source;
mod start;
mod stat;
mod switch;
mod values;

use std::io::{self, Write};
use std::time::SystemTime;

use ferf_data::attr::{event_type, flag};
use ferf_data::feature::FileBuildId;
use ferf_scripting::dlfilter::Dlfilter;
use ferf_scripting::python::{self, Script};
use ferf_session::stack::{Engine, Policy};
use ferf_session::{Session, Summary};
use ferf_text::header::Described;

pub use accesses::AccessListing;
pub use fields::Choices;
use plan::Plan;
pub use plan::{FieldError, Unsampled};
use render::Renderer;
use select::Selector;
pub use settings::Settings;
pub use switch::Switch;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Data(#[from] ferf_data::Error),
    #[error(transparent)]
    Scripting(#[from] ferf_scripting::Error),
    #[error(transparent)]
    Field(#[from] Box<FieldError>),
    #[error("there is no event `{}`; `ferf evlist` lists them", .0.escape_ascii())]
    NoSuchEvent(Vec<u8>),
    #[error(transparent)]
    Output(io::Error),
}

pub enum Notice<'a> {
    /// A pipe has brought what a file has in its header.
    BuildId(&'a FileBuildId),
    Cpuid(&'a [u8]),
    /// A field that was not asked for by name is left out.
    Skipped(&'a Unsampled),
    ChangedSource(&'a ferf_annotate::Unavailable),
    /// The recording lacks the format of the tracepoint with this name.
    NoFormat(&'a [u8]),
    NothingToStitch,
}

pub type Notify<'a> = &'a (dyn Fn(Notice) + Sync);

/// What was read, and how the reading ended.
pub type Ending = (Summary, Result<(), Error>);

/// What comes before the first record.
pub fn preamble(session: &Session, settings: &Settings, modified: Option<SystemTime>) -> Vec<u8> {
    let header = session.header();
    let mut text = Vec::new();
    let has_no_times = header.events.first().is_some_and(|event| !event.attr.has(flag::SAMPLE_ID_ALL));
    if settings.style.dump && !settings.style.dump_unsorted && has_no_times {
        text.extend(b"WARNING: No sample_id_all support, falling back to unordered processing\n");
    }
    if settings.header {
        let described = Described { header, tracepoint: &|index| session.tracepoint(index) };
        described.put_all(&mut text, modified, settings.style.full_header);
    }
    text
}

/// A recording that is ready to be listed.
pub struct Listing<'a> {
    session: Session,
    settings: &'a Settings,
    selector: Selector<'a>,
    joins_deferred_frames: bool,
}

impl<'a> Listing<'a> {
    /// Checks the settings against the recording. `options` are those with which the session was started.
    pub fn new(
        session: Session,
        options: &ferf_session::Options,
        settings: &'a Settings,
        dlfilter: Option<Dlfilter>,
        notify: Notify<'a>,
    ) -> Result<Listing<'a>, Error> {
        let header = session.header();
        let mut plan = Plan::new(settings.choices.clone(), !settings.style.hides_stacks, notify);
        if header.file.is_some() {
            let name =
                |index: usize| ferf_session::event_name(&header.events[index], session.tracepoint(index));
            plan.fit_file(header, &name)?;
            settings.switch.check(&session)?;
            for (index, event) in header.events.iter().enumerate() {
                if event.attr.kind == event_type::TRACEPOINT && session.tracepoint(index).is_none() {
                    notify(Notice::NoFormat(&name(index)));
                }
            }
            if settings.stitches_lbr && !header.events.iter().any(|event| event.attr.has_branch_call_stack())
            {
                notify(Notice::NothingToStitch);
            }
        }
        let joins_deferred_frames = options.joins_deferred_frames;
        let selector = Selector::new(settings, &session, plan, dlfilter, !joins_deferred_frames);
        Ok(Listing { session, settings, selector, joins_deferred_frames })
    }

    /// An engine that resolves as much as is shown, and no more.
    pub fn engine(&self, asked: Policy, is_for_script: bool) -> Engine {
        Engine::new(self.settings.policy(asked, is_for_script))
    }

    pub fn print(self, engine: &Engine, out: &mut (dyn Write + Send)) -> Ending {
        let renderer = || Renderer::new(&self.settings.style, engine, self.joins_deferred_frames);
        let (selector, summary, result) = self.session.run(self.selector, renderer, |text| drain(text, out));
        (summary, result.and(selector.finish().and_then(|mut last| drain(&mut last, out))))
    }

    /// Gives the events to a script instead. Returns `None` if the script ended before the first.
    pub fn run_script(
        self,
        engine: &Engine,
        script: &Script,
        reads_stdin: bool,
    ) -> Result<Option<Ending>, Error> {
        let style = &self.settings.style;
        let setting = python::Setting {
            reads_stdin,
            shows_stacks: !style.hides_stacks,
            kernel_path: style.kernel_path,
            full_source_path: style.full_source_path,
        };
        let lines = || Renderer::new(style, engine, true);
        let ran = python::run(script, self.session, self.selector, lines, setting, engine)?;
        Ok(ran.map(|(selector, summary, result)| (summary, result.and(selector.finish().map(drop)))))
    }
}

/// Writes a batch's text and leaves it empty, as a sink must.
fn drain(text: &mut Vec<u8>, out: &mut (dyn Write + Send)) -> Result<(), Error> {
    out.write_all(text).map_err(Error::Output)?;
    text.clear();
    Ok(())
}
