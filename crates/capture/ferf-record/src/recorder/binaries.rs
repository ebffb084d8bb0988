//! The binaries of a finished output.

use ferf_data::feature::{Feature, id};

use super::Setup;
use super::account::megabytes;
use crate::Notice;
use crate::bundle::{Gatherer, Store, Touched};
use crate::describe::Features;
use crate::error::Result;
use crate::output::OutputFile;

/// Reads the output back to learn which binaries it needs; then lists, caches and bundles them.
pub fn gather(file: &OutputFile, setup: &Setup, features: &mut Features) -> Result<()> {
    let options = &setup.options;
    // As in perf, a run that switches outputs spends no time on this unless it is asked to.
    let by_default =
        options.switch.is_none() || options.build_ids == Some(true) || options.cache_build_ids == Some(true);
    let lists = options.keeps_binaries() || options.build_ids.unwrap_or(by_default);
    let caches = options.cache_build_ids.unwrap_or(by_default) && options.build_ids != Some(false);
    if !(lists || options.timestamp_boundary) {
        return Ok(());
    }
    let touched = Touched::scan(&file.lasting_path(), options.all_build_ids)?;
    features.extend(
        touched.sample_times.map(|(first, last)| (id::SAMPLE_TIME, Feature::SampleTimes { first, last })),
    );
    if !lists {
        return Ok(());
    }
    let keeper = setup.keeper.as_ref().and_then(|keeper| keeper.lock().ok());
    let cache = options.cache_directory.as_deref();
    let gatherer = Gatherer {
        touched: &touched,
        keeper: keeper.as_deref(),
        earlier: cache.map(Store::cache).into_iter().collect(),
    };
    let located = gatherer.locate();
    let table = gatherer.table(&located);
    if !table.is_empty() {
        features.insert(id::BUILD_ID, Feature::BuildIds(table));
    }
    if let Some(Err(error)) =
        cache.filter(|_| caches).map(|cache| gatherer.cache(&located, &Store::cache(cache)))
    {
        (setup.notify)(Notice::Warning(format!("{error}; pass -N to leave the cache alone")));
    }
    // The recording is whole without these, and most of them are still at their own paths.
    if let Some(Err(error)) = options.bundle_apart.as_ref().map(|folder| gatherer.bundle(&located, folder)) {
        (setup.notify)(Notice::Warning(format!(
            "{error}; programs that have been deleted may have no names"
        )));
    }
    if options.bundle {
        let summary = gatherer.bundle(&located, &file.name())?;
        (setup.notify)(Notice::Status(format!(
            "Bundled {} files, {:.3} MB",
            summary.files,
            megabytes(summary.size)
        )));
        if !summary.missing.is_empty() {
            (setup.notify)(Notice::Warning(format!(
                "not bundled, being gone, or replaced without a build id: {}",
                summary.missing.join(", ")
            )));
        }
    }
    Ok(())
}
