//! `ferf compare`: did it get slower, where, and by more than the noise?

mod options;
mod runs;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Instant;

use ferf_compare::{Design, Judgement, LEVEL, Limit, Side, is_look, level_at};
use ferf_data::{Loss, TemporaryFolder};
use ferf_export::Access;
use ferf_page::html;
use ferf_profile::CallTree;
use ferf_session::Summary;
use ferf_table::comparison as print;

use crate::Failure;
use crate::output::{self, StatusLine};
use crate::profile::Destination;
pub use options::COMMAND;
use options::{Format, Options};
use runs::{Measured, Runner};

/// Fewer pairs tell nothing, however small the budget.
const LEAST_PAIRS: usize = 4;
const MOST_PAIRS: usize = 1024;
/// How many runs a baseline has, unless `--runs` says.
const BASELINE_RUNS: usize = 20;

/// The runs so far.
struct Comparison<'a> {
    options: &'a Options,
    /// `None` if no side is a command.
    runner: Option<Runner<'a>>,
    sides: [Side; 2],
    /// Of all the runs of each side.
    losses: [Loss; 2],
    /// The first recording, its event, and whether that is a time.
    first: Option<(PathBuf, String, bool)>,
    /// See [`Measured::summary`].
    latest: Option<Summary>,
}

pub fn run(arguments: &[OsString]) -> Result<(), Failure> {
    let options = &options::parse(arguments)?;
    let sets = options.sides.iter().map(|side| runs::recordings_in(side)).collect::<Result<Vec<_>, _>>()?;
    let access = sets.iter().map(|set| {
        set.as_ref().map_or(Access::default(), |set| {
            set.iter().map(|path| Access::of(path)).fold(Access::of(&set[0]), Access::and)
        })
    });
    let access = access.reduce(Access::and).unwrap_or_default();
    let page = options.page.as_ref().map(|path| Destination::new(path, access, true)).transpose()?;
    if let (Some(page), Some(kept)) = (&page, &options.keep) {
        page.spare(kept)?;
    }
    if let [None] = sets[..] {
        return keep_baseline(options);
    }
    let runner = sets.iter().any(Option::is_none).then(|| Runner::new(options)).transpose()?;
    let mut comparison = Comparison {
        options,
        runner,
        sides: Default::default(),
        losses: Default::default(),
        first: None,
        latest: None,
    };
    for (side, argument) in comparison.sides.iter_mut().zip(&options.sides) {
        side.name = argument.to_string_lossy().into_owned();
    }
    let judgement = match &sets[..] {
        [None, None] => comparison.run_in_turn()?,
        [Some(_)] => {
            return Err(COMMAND.misuse("a baseline is made of a command; to compare recordings, name two"));
        }
        _ => comparison.read_sets(&sets)?,
    };
    output::print(
        match options.format {
            Format::Text => print::text(&judgement),
            Format::Markdown => print::markdown(&judgement),
            Format::Json => format!("{:#}\n", print::json(&judgement)),
        }
        .as_bytes(),
    )?;
    if let Some(page) = page {
        let [old, new] = &comparison.sides;
        let changed = judgement.functions.iter().map(|change| change.name.clone()).collect();
        let tree = CallTree::comparison(&old.trees, &new.trees, Some(changed));
        let extras = html::Extras { headline: Some(print::headline(&judgement)), ..Default::default() };
        page.write(|out| html::write(&tree, "Old and new compared", &extras, out))?;
    }
    crate::leave_to_exit((comparison.sides, comparison.latest));
    if matches!(judgement.limit, Some((_, Limit::Exceeded))) { Err(Failure::silent(1)) } else { Ok(()) }
}

/// A folder for kept recordings, which must not mix with earlier ones.
fn fresh_folder(path: &Path) -> Result<PathBuf, Failure> {
    let failed = |why: &dyn std::fmt::Display| Failure::new(format_args!("--keep {}: {why}", path.display()));
    std::fs::create_dir_all(path).map_err(|error| failed(&error))?;
    // Until the first run has ended, another comparison would find the folder empty too.
    let lock = std::fs::File::open(path).map_err(|error| failed(&error))?;
    if !ferf_data::host::lock(&lock, false) {
        return Err(failed(&"another ferf is keeping its runs there; name another folder"));
    }
    // It stays open, and so locked, until the process ends.
    std::mem::forget(lock);
    match path.read_dir().map_err(|error| failed(&error))?.next() {
        None => Ok(path.to_owned()),
        Some(_) => Err(failed(&"it is not empty; delete it, or name another folder")),
    }
}

fn scratch() -> Result<TemporaryFolder, Failure> {
    TemporaryFolder::new_in(&std::env::temp_dir())
        .map_err(|error| Failure::new(format_args!("cannot record: {error}; set TMPDIR")))
}

fn keep_baseline(options: &Options) -> Result<(), Failure> {
    let (folder, scratch) = (fresh_folder(options.keep.as_deref().unwrap_or(Path::new("")))?, scratch()?);
    let (count, mut status) = (options.runs.unwrap_or(BASELINE_RUNS), StatusLine::default());
    let mut runner = Runner::new(options)?;
    for run in 0..options.warm_ups {
        runner.record(0, &scratch.path().join(format!("warm-{run}")))?;
    }
    for run in 0..count {
        status.show_bar(run as f64 / count as f64, &format!("run {} of {count}", run + 1));
        runner.record(0, &folder.join(format!("{run:04}")))?;
    }
    drop(status);
    output::tell(format_args!("[ ferf compare: kept {count} runs in {} ]", folder.display()));
    Ok(())
}

/// A virtual machine's timer skips a tick now and then. In a short run that is over 1% of the samples, but less than the
/// sampling error, which is the root of their number.
fn refuse_if_misleading(loss: Loss, of: &dyn std::fmt::Display) -> Result<(), Failure> {
    if loss.percent() > 1.0 && loss.lost > loss.kept.isqrt() {
        return Err(Failure::new(format_args!("{of}: {loss}, which would pass for a change; lower -F")));
    }
    Ok(())
}

impl Comparison<'_> {
    fn add(&mut self, side: usize, path: &Path, usage: Option<serde_json::Value>) -> Result<(), Failure> {
        // A command may overwrite its binaries, so those stay open only between stored recordings.
        let is_stored = usage.is_none();
        let Measured { tree, run, event, figures, summary } =
            runs::measure(path, usage, &self.options.input)?;
        self.losses[side] += summary.loss();
        refuse_if_misleading(summary.loss(), &path.display())?;
        refuse_if_misleading(self.losses[side], &format_args!("the runs of {}", self.sides[side].name))?;
        self.latest = is_stored.then_some(summary);
        let is_time = tree.series.first().is_none_or(|series| series.is_time());
        let (first, first_event, _) =
            self.first.get_or_insert_with(|| (path.to_owned(), event.clone(), is_time));
        if *first_event != event {
            return Err(Failure::new(format_args!(
                "{} is of the event `{first_event}`, and {} of `{event}`; record all with the same -e",
                first.display(),
                path.display()
            )));
        }
        let side = &mut self.sides[side];
        side.runs.push(run);
        side.figures.push(figures);
        side.trees.extend(self.options.page.is_some().then_some(tree));
        Ok(())
    }

    /// Runs a command once, and counts the run unless it only warms up.
    fn run(&mut self, side: usize, folder: &Path, counts: bool) -> Result<(), Failure> {
        let place = folder.join(format!("{:04}", self.sides[side].runs.len()));
        let usage = self.runner.as_mut().expect("a side is a command").record(side, &place)?;
        if counts {
            self.add(side, &place, Some(usage))?;
        }
        if !counts || self.options.keep.is_none() {
            // The folder goes in the end anyway.
            let _ = std::fs::remove_file(&place).or_else(|_| std::fs::remove_dir_all(&place));
        }
        Ok(())
    }

    fn judge(&self, design: Design, level: f64) -> Judgement {
        Judgement::of(
            &self.sides,
            design,
            level,
            self.first.as_ref().is_none_or(|first| first.2),
            self.options.fail_above,
        )
    }

    /// Old, new, new, old, and so on: each is first as often, and a steady drift falls on both alike.
    fn run_in_turn(&mut self) -> Result<Judgement, Failure> {
        let (options, scratch, began) = (self.options, scratch()?, Instant::now());
        let folder = |name| {
            options.keep.as_ref().map_or(Ok(scratch.path().to_owned()), |keep| fresh_folder(&keep.join(name)))
        };
        let (folders, mut status) = ([folder("old")?, folder("new")?], StatusLine::default());
        status.show_bar(0.0, "warming up");
        for side in (0..2 * options.warm_ups).map(|run| run % 2) {
            self.run(side, &folders[side], false)?;
        }
        let (level, counted) =
            (if options.runs.is_some() { LEVEL } else { level_at(LEVEL, Design::Paired) }, Instant::now());
        for pairs in 1.. {
            let done = options.runs.map_or(began.elapsed().div_duration_f64(options.budget), |runs| {
                (pairs - 1) as f64 / runs as f64
            });
            status.show_bar(done, &format!("pair {pairs}"));
            for side in [1 - pairs % 2, pairs % 2] {
                self.run(side, &folders[side], true)?;
            }
            let is_spent = began.elapsed() + 2 * counted.elapsed() / pairs as u32 > options.budget
                || pairs == MOST_PAIRS;
            let is_over =
                options.runs.map_or(is_spent && pairs % 2 == 0 && pairs >= LEAST_PAIRS, |runs| pairs == runs);
            if is_over
                || options.runs.is_none() && is_look(pairs) && self.judge(Design::Paired, level).is_clear()
            {
                break;
            }
        }
        Ok(self.judge(Design::Paired, level))
    }

    /// A side that is a command is run as often as the other has recordings.
    fn read_sets(&mut self, sets: &[Option<Vec<PathBuf>>]) -> Result<Judgement, Failure> {
        let (options, mut status) = (self.options, StatusLine::default());
        let count = options.runs.unwrap_or(sets.iter().flatten().map(Vec::len).max().unwrap_or(1));
        for (side, set) in sets.iter().enumerate() {
            if let Some(set) = set {
                set.iter().try_for_each(|path| self.add(side, path, None))?;
                continue;
            }
            let scratch = scratch()?;
            let folder = options.keep.as_deref().map_or(Ok(scratch.path().to_owned()), fresh_folder)?;
            for run in 0..options.warm_ups + count {
                status.show_bar(run as f64 / (options.warm_ups + count) as f64, "running");
                self.run(side, &folder, run >= options.warm_ups)?;
            }
        }
        Ok(self.judge(Design::Independent, LEVEL))
    }
}
