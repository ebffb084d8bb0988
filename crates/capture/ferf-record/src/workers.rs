//! `--threads`: each of several threads drains some rings into a `data.N` of its own.

use std::collections::BTreeMap;
use std::io::{self, PipeWriter};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use ferf_data::CpuSet;
use ferf_data::write::Stream;

use crate::drain::Drain;
use crate::error::{Doing, Result};
use crate::kernel::Ring;
use crate::notes::{Notes, Tally};
use crate::priority::Priority;
use crate::{Error, Options, Threads, files, output, sys};

/// What a thread wrote.
pub struct Written {
    pub tally: Tally,
    pub size: u64,
    pub uncompressed_size: u64,
}

pub struct Workers {
    threads: Vec<JoinHandle<Result<Written>>>,
    /// Closing it stops the threads.
    stop: PipeWriter,
    size: Arc<AtomicU64>,
}

/// The rings of one thread, and the CPUs on which it runs.
pub struct Share(Vec<Ring>, Vec<i32>);

pub fn divide(rings: Vec<Ring>, threads: &Threads) -> Result<Vec<Share>> {
    let mut shares = BTreeMap::new();
    for ring in rings {
        let cpu = ring.place.cpu as i32;
        let folder = format!("/sys/devices/system/cpu/cpu{cpu}");
        let siblings =
            |list: String| files::text(format!("{folder}/{list}")).and_then(|list| CpuSet::from_list(&list));
        let (key, runs_on) = match threads {
            Threads::Listed(list) => {
                let mut readers = list.iter().enumerate().filter(|(_, (reads, _))| reads.contains(cpu));
                let (Some((index, (_, runs_on))), None) = (readers.next(), readers.next()) else {
                    return Err(Error::usage(format_args!(
                        "--threads must give CPU {cpu} to exactly one thread"
                    )));
                };
                (index as i32, runs_on.iter().collect())
            }
            _ => {
                let group = match threads {
                    Threads::PerCore => siblings("topology/thread_siblings_list".into()),
                    Threads::PerPackage => siblings("topology/core_siblings_list".into()),
                    Threads::PerNode => files::numbered(&folder, "node")
                        .first()
                        .and_then(|node| siblings(format!("node{node}/cpulist"))),
                    _ => None,
                };
                let group: Vec<_> = group.iter().flat_map(CpuSet::iter).chain([cpu]).collect();
                (group[0], group)
            }
        };
        shares.entry(key).or_insert(Share(Vec::new(), runs_on)).0.push(ring);
    }
    Ok(shares.into_values().collect())
}

impl Workers {
    pub fn start(shares: Vec<Share>, directory: &Path, options: &Options, notes: &Notes) -> Result<Workers> {
        let (stopped, stop) = io::pipe().doing("make a pipe")?;
        let (stopped, size) = (Arc::new(stopped), Arc::new(AtomicU64::new(0)));
        let ends_with_threads = options.attaches();
        let mut threads = Vec::new();
        for (index, Share(rings, cpus)) in shares.into_iter().enumerate() {
            let path = directory.join(format!("data.{index}"));
            let file = files::create_private(&path).doing_to("create", &path)?;
            let stream = output::stream(file, options).doing_to("write", &path)?;
            let drain = Drain::new(rings, notes.for_another_thread());
            let (stopped, size, least) = (stopped.clone(), size.clone(), options.least_drain);
            let thread = std::thread::Builder::new().name(format!("ferf-drain-{index}")).spawn(move || {
                // A cpuset may forbid these CPUs, and the thread can do its work anywhere.
                let _ = sys::run_on(&cpus);
                let _priority = Priority::for_draining();
                work(drain, stream, sys::readable(&*stopped), least, ends_with_threads, &size)
                    .map_err(|error| output::write_failed(&path, &error))
            });
            threads.push(thread.doing("start a thread")?);
        }
        Ok(Workers { threads, stop, size })
    }

    /// Whether a thread has failed or has seen the target end.
    pub fn are_done(&self) -> bool {
        self.threads.iter().any(JoinHandle::is_finished)
    }

    /// The bytes written so far.
    pub fn size(&self) -> u64 {
        self.size.load(Ordering::Relaxed)
    }

    pub fn finish(self) -> Vec<Result<Written>> {
        drop(self.stop);
        let join =
            |thread: JoinHandle<_>| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        self.threads.into_iter().map(join).collect()
    }
}

fn work(
    mut drain: Drain,
    mut stream: Stream,
    stop: libc::pollfd,
    least: usize,
    ends_with_threads: bool,
    size: &AtomicU64,
) -> io::Result<Written> {
    let mut stop = [stop];
    while stop[0].revents == 0 && (!ends_with_threads || drain.follows_threads()) {
        drain.wait(&mut stop, Duration::MAX)?;
        let before = stream.size();
        drain.sweep(&mut stream, least)?;
        size.fetch_add(stream.size() - before, Ordering::Relaxed);
    }
    drain.sweep(&mut stream, 0)?;
    drain.dump(&mut stream)?;
    stream.flush()?;
    Ok(Written {
        tally: drain.notes.tally,
        size: stream.size(),
        uncompressed_size: stream.uncompressed_size(),
    })
}
