//! One output: the whole recording, or one of the parts that `--switch-output` cuts it into.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use ferf_data::attr::flag;
use ferf_data::feature::{Feature, id};
use ferf_data::write::{Batch, Stream, Writer};
use ferf_data::{Stamp, kind};

use super::Setup;
use crate::bundle::{Gatherer, Store, Touched};
use crate::describe::{self, Features};
use crate::drain::{self, Drain, Tally};
use crate::error::Result;
use crate::kernel::each_record;
use crate::processes::descendants;
use crate::synthesize::{self, Tasks};
use crate::target::Scope;
use crate::workers::Written;
use crate::{Notice, files, kcore, output};

pub struct Part {
    path: PathBuf,
    writer: Writer,
    /// Whether every write so far succeeded.
    is_sound: bool,
}

impl Part {
    /// `waiting` is the command, if it has yet to start.
    pub fn begin(setup: &Setup, waiting: Option<i32>) -> Result<Part> {
        let options = setup.options;
        let path = output::path(options).to_owned();
        let (form, stream) = output::create(&path, options)?;
        let writer = Writer::begin(form, stream, &setup.opened.descriptions(), &setup.features);
        let mut part = Part {
            writer: writer.map_err(|error| output::write_failed(&path, &error))?,
            path,
            is_sound: true,
        };
        if options.kcore {
            kcore::copy(&part.path)?;
        }

        let mut batch = Batch::new(&setup.opened.events[0].attr);
        if let Some(conversion) = &setup.time_conversion {
            batch.time_conversion(conversion);
        }
        batch.id_index(&setup.opened.id_index());
        if let Some(trace) = &options.aux_trace {
            batch.aux_info(trace.format, &crate::pt::with_clock(trace, setup.time_conversion.as_ref()));
        }
        batch.thread_map(&setup.target.threads);
        batch.cpu_map(&setup.target.cpus);
        if !options.synthesize_last && !options.overwrite {
            part.synthesize(setup, &mut batch, waiting.is_none())?;
        }
        if let Some(pid) = waiting {
            Tasks::new(all_flags(setup), false).name(&mut batch, pid, pid);
        }
        batch.marker(kind::FINISHED_INIT);
        part.write_batch(setup, &mut batch)?;
        Ok(part)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn size(&mut self) -> u64 {
        self.writer.stream().size()
    }

    pub fn is_sound(&self) -> bool {
        self.is_sound
    }

    fn write<T>(&mut self, write: impl FnOnce(&mut Stream) -> io::Result<T>) -> Result<T> {
        write(self.writer.stream()).map_err(|error| {
            self.is_sound = false;
            output::write_failed(&self.path, &error)
        })
    }

    fn write_batch(&mut self, setup: &Setup, batch: &mut Batch) -> Result<()> {
        each_record([batch.bytes(), &[]], |record| {
            drain::note(&record, &mut Tally::default(), setup.keeper.as_deref());
            setup.stacks.iter().for_each(|stacks| stacks.borrow_mut().follow(&record));
        });
        self.write(|stream| stream.write(batch.bytes()))?;
        batch.clear();
        Ok(())
    }

    /// Describes the kernel and the tasks as they are now.
    fn synthesize(&mut self, setup: &Setup, batch: &mut Batch, command_runs: bool) -> Result<()> {
        let (options, flags) = (setup.options, all_flags(setup));
        if setup.opened.events.iter().any(|event| !event.attr.has(flag::EXCLUDE_KERNEL)) {
            synthesize::kernel(batch, options, setup.notify);
            if !options.no_bpf_events {
                synthesize::programs(batch);
            }
        }
        if options.all_cgroups && options.synthesis.cgroups {
            synthesize::cgroups(batch);
        }
        let mut tasks = Tasks::new(flags, options.synthesis.mappings);
        let processes = match setup.target.scope {
            _ if !options.synthesis.tasks => Vec::new(),
            Scope::Cpus => files::numbered("/proc", ""),
            Scope::Command if !command_runs => Vec::new(),
            // By now there may be children and threads that earlier parts saw being born.
            Scope::Command => descendants(&setup.target.threads),
            Scope::Threads if options.tids.is_empty() && command_runs && options.switch.is_some() => {
                descendants(&options.pids)
            }
            Scope::Threads => {
                let members =
                    setup.target.threads.iter().filter_map(|&tid| Some((Tasks::family(tid)?.0, tid)));
                let threads: BTreeSet<_> =
                    members.flat_map(|(pid, tid)| [(pid, false, pid), (pid, tid != pid, tid)]).collect();
                threads.into_iter().for_each(|(pid, _, tid)| tasks.thread(batch, pid, tid));
                Vec::new()
            }
        };
        for pid in processes {
            tasks.process(batch, pid);
            if batch.bytes().len() > 1 << 16 {
                self.write_batch(setup, batch)?;
            }
        }
        self.write_batch(setup, batch)
    }

    /// Drains the rings once, and tells readers that they may sort what came before.
    pub fn round(&mut self, setup: &Setup, drain: &mut Drain, least: usize) -> Result<()> {
        self.write(|stream| {
            let has_written = match &setup.stacks {
                Some(stacks) => drain.sweep_unwinding(stream, &mut stacks.borrow_mut())?,
                None => drain.sweep(stream, least)?,
            };
            if !has_written {
                return Ok(());
            }
            let mut end = Batch::default();
            end.marker(kind::FINISHED_ROUND);
            stream.write(end.bytes())
        })
    }

    /// Writes a sample for each of these threads that is blocked. Returns whether the system forbade reading any.
    pub fn add_blocked(
        &mut self,
        setup: &Setup,
        threads: impl IntoIterator<Item = (i32, i32)>,
    ) -> Result<bool> {
        let index = setup.opened.events.iter().position(|event| event.role == crate::event::Role::WaitStacks);
        let event = index.map(|index| setup.opened.descriptions().swap_remove(index));
        let (Some(event), Some(stacks)) = (event, &setup.stacks) else { return Ok(false) };
        let (mut batch, mut is_forbidden) = (Batch::default(), false);
        for (tid, pid) in threads {
            let time = crate::sys::read_clock(setup.options.clock.unwrap_or(libc::CLOCK_MONOTONIC))
                .map_or(0, |(time, _)| time);
            match stacks.borrow_mut().of_blocked(pid, tid) {
                Ok(Some(chain)) => batch.sample(
                    &event.attr,
                    &Stamp { pid, tid, time, id: event.ids[0], ..Stamp::default() },
                    chain,
                ),
                Ok(None) => {}
                Err(error) => is_forbidden |= error.kind() == io::ErrorKind::PermissionDenied,
            }
        }
        self.write(|stream| stream.write_compressible(batch.bytes())).map(|()| is_forbidden)
    }

    /// Writes the traces, whose tracers are off, after the records that explain them.
    pub fn snapshot(&mut self, setup: &Setup, drain: &mut Drain) -> Result<()> {
        self.round(setup, drain, 0)?;
        let limit = setup.options.snapshot.and_then(|snapshot| snapshot.size).unwrap_or(usize::MAX);
        self.write(|stream| drain.snapshot(stream, limit))
    }

    /// Returns the name that the output has in the end.
    pub fn finish(
        mut self,
        setup: &mut Setup,
        drain: &mut Drain,
        workers: &[Written],
        is_last: bool,
    ) -> Result<PathBuf> {
        let options = setup.options;
        self.round(setup, drain, 0)?;
        let mut batch = Batch::new(&setup.opened.events[0].attr);
        if options.synthesize_last || options.overwrite {
            self.synthesize(setup, &mut batch, true)?;
        }
        self.write(|stream| drain.dump(stream))?;
        let mut lost = 0;
        for (event, id, count) in setup.opened.take_losses().into_iter().filter(|_| !options.overwrite) {
            batch.lost_samples(&event.attr, id, count);
            lost += count;
        }
        self.write_batch(setup, &mut batch)?;
        self.write(Stream::flush)?;

        let mut tally = std::mem::take(&mut drain.tally);
        let (mut records, mut uncompressed) = (self.size(), self.writer.stream().uncompressed_size());
        let own_records = records;
        for &(counts, size, full_size) in workers {
            tally += counts;
            (records, uncompressed) = (records + size, uncompressed + full_size);
        }
        // The kernel's counters also hold samples that it dropped with room to spare.
        let advice = if tally.lost > 0 {
            "the ring buffers were full; raise -m, or lower the rate"
        } else {
            "lower the rate"
        };
        tally.lost = if options.overwrite { 0 } else { tally.lost.max(lost) };
        let ratio = uncompressed as f64 / records as f64;
        let mut features = setup.features.clone();
        features.extend(
            describe::compression(options, ratio.round() as u32).map(|feature| (id::COMPRESSED, feature)),
        );
        // The recording is completed whatever becomes of its binaries.
        let gathered = gather(&self.path, setup, &mut features);
        if let Some(Ok(mut keeper)) = setup.keeper.as_ref().map(|keeper| keeper.lock()) {
            keeper.end_output();
        }
        let size = self.writer.finish(&features).map_err(|error| output::write_failed(&self.path, &error))?;
        let is_stamped = options.switch.is_some() || options.timestamp_filename;
        let path = if is_stamped { output::stamp(&self.path)? } else { self.path };

        let status = |text| (setup.notify)(Notice::Status(text));
        if is_last {
            status(format!("Woken up {} times to write data", tally.wakeups));
        }
        if is_stamped {
            status(format!("Dump {}", path.display()));
        }
        if is_last {
            let compressed =
                format!(", compressed (original {:.3} MB, ratio is {ratio:.3})", megabytes(uncompressed));
            let compressed = if options.compression.is_some() { &compressed } else { "" };
            let size = megabytes(size + records - own_records);
            status(format!(
                "Captured and wrote {size:.3} MB {} ({} samples){compressed}",
                path.display(),
                tally.samples
            ));
        }
        if let Some(endings) = setup
            .stacks
            .as_ref()
            .map(|stacks| stacks.borrow().endings)
            .filter(|endings| is_last && endings.all > 0)
        {
            let [whole, beyond] =
                [endings.whole, endings.beyond_copy].map(|count| 100.0 * count as f64 / endings.all as f64);
            status(format!(
                "Unwound {} stacks: {whole:.1}% to their root, {beyond:.1}% deeper than the copy",
                endings.all
            ));
        }
        if tally.lost > 0 {
            let share = 100.0 * tally.lost as f64 / (tally.lost + tally.samples) as f64;

            (setup.notify)(Notice::Warning(format!("lost {} samples ({share:.2}%): {advice}", tally.lost)));
        }
        tally.trace_losses.warnings().for_each(|warning| (setup.notify)(Notice::Warning(warning)));
        gathered.map(|()| path)
    }
}

fn megabytes(bytes: u64) -> f64 {
    bytes as f64 / f64::from(1 << 20)
}

fn all_flags(setup: &Setup) -> u64 {
    setup.opened.events.iter().fold(0, |flags, event| flags | event.attr.flags)
}

/// Reads the output back to learn which binaries it needs; then lists, caches and bundles them.
fn gather(path: &Path, setup: &Setup, features: &mut Features) -> Result<()> {
    let options = setup.options;
    // As in perf, a run that switches outputs spends no time on this unless it is asked to.
    let by_default =
        options.switch.is_none() || options.build_ids == Some(true) || options.cache_build_ids == Some(true);
    let lists = options.keeps_binaries() || options.build_ids.unwrap_or(by_default);
    let caches = options.cache_build_ids.unwrap_or(by_default) && options.build_ids != Some(false);
    if output::is_pipe(options)
        || !(path.is_file() || path.is_dir())
        || !(lists || options.timestamp_boundary)
    {
        return Ok(());
    }
    let touched = Touched::scan(path, options.all_build_ids)?;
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
        let summary = gatherer.bundle(&located, path)?;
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
