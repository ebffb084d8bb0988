//! `ferf diff`: how each function's share changed from one recording to others, in perf's columns.

mod options;

use std::ffi::OsString;

use ferf_compare::diff::{self, Entries, rename_after};
use ferf_session::in_parallel;
use ferf_table::diff::Table;

use crate::profile::{self, Extra};
use crate::{Failure, output};
pub use options::COMMAND;

pub fn run(arguments: &[OsString]) -> Result<(), Failure> {
    let options = &options::parse(arguments)?;
    let keys = &options.table.keys;
    let read = |index: usize| {
        let mut input = options.input.for_another(&options.files[index]);
        input.filter.times =
            options.times.get(if options.times.len() == 1 { 0 } else { index }).cloned().flatten();
        let reading = profile::read(&input, diff::detail(keys), Extra::Nothing)?.reading;
        if !options.table.quiet {
            input.conclude(&reading.summary, &reading.tally);
        }
        Ok(reading)
    };
    let readings = in_parallel(options.files.len(), options.input.session.jobs.get(), read);
    let readings = readings.into_iter().collect::<Result<Vec<_>, Failure>>()?;
    let profiles = Vec::from_iter(readings.iter().map(|reading| &reading.profile));
    let builds = diff::common_builds(&profiles);
    let mut files = Vec::from_iter(
        profiles.iter().map(|profile| diff::entries(profile, keys, options.is_relative, &builds)),
    );
    crate::leave_to_exit(readings);
    let mut out = Vec::new();
    let names = |file: &Vec<(Vec<u8>, Entries)>| {
        Vec::from_iter(file.iter().map(|event| event.0.escape_ascii().to_string())).join(", ")
    };
    if let Some(index) =
        files.iter().position(|file| !file.iter().any(|event| files[0].iter().any(|own| own.0 == event.0)))
    {
        return Err(Failure::new(format_args!(
            "{} has samples of [{}], and {} of [{}]; record both with the same -e",
            options.files[0].display(),
            names(&files[0]),
            options.files[index].display(),
            names(&files[index])
        )));
    }
    for (event, baseline) in files.remove(0) {
        let mut sides = vec![baseline];
        for file in &mut files {
            let mut other = file
                .iter_mut()
                .find(|other| other.0 == event)
                .map(|other| std::mem::take(&mut other.1))
                .unwrap_or_default();
            rename_after(&sides[0], &mut other, keys);
            sides.push(other);
        }
        let files = if sides.len() > 2 || options.input.is_verbose() { &options.files[..] } else { &[] };
        let table = Table { settings: &options.table, sides };
        table.put_heading(&mut out, &event, files);
        table.put(&mut out);
    }
    output::print(&out)
}
