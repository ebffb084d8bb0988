//! `ferf export`: samples and their call paths in a database, or in the format of another profiler.

mod options;
mod profiles;
mod progress;
mod timeline;

use std::ffi::OsString;

use ferf_data::{Header, Recording, kind};
use ferf_export::{Origin, Target, Unlabelled};
use ferf_profile::Reading;
use ferf_session::stack::{Engine, Policy};
use ferf_session::{Filter, Item, Session};

use crate::interrupt::delete_on_signal;
use crate::profile::{self, Extra};
use crate::{Failure, output};
pub use options::COMMAND;
use options::{Format, Options, Store};
use progress::Progress;

impl From<ferf_export::Error> for Failure {
    fn from(error: ferf_export::Error) -> Failure {
        Failure::new(error)
    }
}

pub fn run(arguments: &[OsString]) -> Result<(), Failure> {
    let options = options::parse(arguments)?;
    match options.format {
        Format::Tables(store) => write_tables(options, store),
        Format::Profile(tool) => profiles::run(options, tool),
        Format::Perfetto => timeline::run(options),
    }
}

fn write_tables(mut options: Options, store: Store) -> Result<(), Failure> {
    let is_parquet = matches!(store, Store::Parquet);
    if is_parquet {
        // The first row needs the recording's id, which is a hash of all of it.
        options.input.keep_pipe()?;
    }
    let recording = options.input.open()?;
    let file = recording.header.file.filter(|_| recording.directory.is_none());
    let mut progress = Progress::new(file.map(|file| file.data_offset.saturating_add(file.data_size)));
    let mut target = open(&options, store, &recording)?;
    delete_on_signal(target.unfinished_files());
    let session = options.input.start(recording)?;

    if options.input.elapsed.is_asked_for() {
        return write_elapsed_time(&options, session, target);
    }

    let (engine, filter) = (engine(&options), session.filter());
    let mut unlabelled =
        if is_parquet { Unlabelled::find(options.target.as_ref()) } else { Unlabelled::default() };
    let wants = |item: &Item| {
        progress.count(item);
        unlabelled.notice(item);
        passes(&filter, item)
    };
    let (summary, result) = ferf_export::export(session, options.model, &engine, wants, &mut target);
    progress.show("ferf: exporting: finishing");
    let mut origin = origin(&options, &summary.header);
    origin.lost_samples = summary.lost();
    origin.unlabelled_exports = unlabelled.of_this_recording();
    let result = result.and_then(|()| Ok(target.finish(&origin)?));
    progress.show("");
    result?;

    options.input.conclude(&summary, &engine.tally());
    crate::leave_to_exit((summary, engine));
    Ok(())
}

/// A sample for each wait, each waker and each sample of the clock.
fn write_elapsed_time(
    options: &Options,
    session: Session,
    mut target: Box<dyn Target>,
) -> Result<(), Failure> {
    let input = &options.input;
    let read = profile::read_session(input, session, ferf_export::OBSERVED_DETAIL, Extra::Observations)?;
    let Reading { profile, summary, tally, .. } = &read.reading;
    let waits = read.waits.as_ref().expect("observations come of following the scheduler");
    ferf_export::export_observed(profile, waits, options.model, &mut target)?;
    let mut origin = origin(options, &summary.header);
    origin.lost_samples = summary.lost();
    target.finish(&origin)?;
    input.conclude(summary, tally);
    crate::leave_to_exit(read);
    Ok(())
}

fn engine(options: &Options) -> Engine {
    Engine::new(Policy { grain: ferf_export::GRAIN, ..options.input.policy })
}

fn origin(options: &Options, header: &Header) -> Origin {
    let mut origin = Origin::of(header);
    (origin.filters, origin.options) = (crate::filter::describe(&options.input), options.describe());
    origin
}

fn open(options: &Options, store: Store, recording: &Recording) -> Result<Box<dyn Target>, Failure> {
    let (Options { target, replaces, .. }, access) = (options, options.input.access());
    Ok(match store {
        Store::Sqlite => ferf_export::sqlite(target.as_ref(), access, *replaces)?,
        Store::Postgres => {
            let (url, replaces) = (target.to_string_lossy().into_owned(), *replaces);
            let open = move || ferf_export::postgres(&url, replaces, |what| output::warn(what));
            // With a pipe or elapsed time, the first row may be long in coming, and so would be a refusal.
            let is_prompt = recording.path.is_file() && !options.input.elapsed.is_asked_for();
            if is_prompt { ferf_export::opened_meanwhile(open)? } else { open()? }
        }
        Store::Parquet => {
            let id = ferf_export::recording_id(&options.input.open()?)
                .map_err(|error| Failure::new(format_args!("{}: {error}", recording.path.display())))?;
            ferf_export::parquet(target.as_ref(), id, &origin(options, &recording.header), access, *replaces)?
        }
    })
}

/// As in `script`, context switches obey only the filter of CPUs.
#[inline]
fn passes(filter: &Filter, item: &Item) -> Result<bool, Failure> {
    if !item.is_sample() {
        let is_switch = matches!(item.record.kind, kind::SWITCH | kind::SWITCH_CPU_WIDE);
        return Ok(is_switch && filter.passes_cpu(item.stamp()?.cpu));
    }
    Ok(filter.passes(item)?)
}
