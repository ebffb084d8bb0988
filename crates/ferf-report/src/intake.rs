//! The part of a report that runs in order: filters, the lives of threads, and how many are running.

use std::marker::PhantomData;

use ferf_data::sideband::Body;
use ferf_data::{kind, misc};
use ferf_session::stack::Stitcher;
use ferf_session::{Item, Select};
use foldhash::HashMap;

use crate::names::SharedNames;

/// What the filters make of a sample.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    /// As if it had never been recorded.
    Dropped,
    /// It counts towards the total, but its entry is not shown.
    Filtered,
    Kept,
}

/// A thread as it was last seen. A tid that is used again is another thread.
#[derive(Debug, Clone)]
pub struct Thread {
    pub tid: i32,
    pub name: Box<[u8]>,
    /// The name as a text, once a sample has needed it.
    text: Option<u32>,
}

pub(crate) struct Note {
    /// Counts the samples that were not dropped.
    pub sequence: u64,
    pub thread: u32,
    pub comm: u32,
    pub parallelism: u32,
    pub is_filtered: bool,
    pub stitched: Vec<u64>,
}

#[derive(Default)]
pub(crate) struct Threads {
    pub all: Vec<Thread>,
    pub by_tid: HashMap<i32, u32>,
    /// A thread that is sampled before a record names it goes by `:TID`. Its first name then stands for that.
    pub late_names: HashMap<u32, u32>,
}

pub(crate) struct Intake<'a, J, E> {
    judge: J,
    names: &'a SharedNames,
    pub threads: Threads,
    stitcher: Option<Stitcher>,
    running: i64,
    sequence: u64,
    error: PhantomData<fn() -> E>,
}

impl<'a, J, E> Intake<'a, J, E> {
    pub fn new(judge: J, names: &'a SharedNames, stitches_lbr: bool) -> Self {
        let stitcher = stitches_lbr.then(Stitcher::default);
        Intake {
            judge,
            names,
            threads: Threads::default(),
            stitcher,
            running: 1,
            sequence: 0,
            error: PhantomData,
        }
    }

    /// The item's thread, with the name that it has now.
    #[inline]
    fn thread(&mut self, item: &Item) -> u32 {
        let (Threads { all, by_tid, late_names }, task) = (&mut self.threads, &item.task);
        let number = *by_tid.entry(task.tid).or_insert_with(|| {
            all.push(Thread { tid: task.tid, name: task.comm.into(), text: None });
            all.len() as u32 - 1
        });
        let thread = &mut all[number as usize];
        if !thread.name.iter().eq(task.comm) {
            if let Some(text) = thread.text.take()
                && *thread.name == *format!(":{}", task.tid).as_bytes()
            {
                late_names.entry(text).or_insert_with(|| self.names.lock().text(task.comm));
            }
            thread.name = task.comm.into();
        }
        number
    }

    fn follow(&mut self, item: &Item) -> Result<(), ferf_data::Error> {
        match item.record.kind {
            kind::SWITCH | kind::SWITCH_CPU_WIDE if item.record.misc & misc::SWITCH_OUT == 0 => {
                self.running += 1
            }
            kind::SWITCH | kind::SWITCH_CPU_WIDE | kind::EXIT => self.running -= 1,
            kind::FORK | kind::COMM => {
                if let Body::Fork(task) = item.sideband()? {
                    self.threads.by_tid.remove(&task.tid);
                }
                self.thread(item);
            }
            _ => {}
        }
        Ok(())
    }
}

impl<J, E> Select for Intake<'_, J, E>
where
    J: FnMut(&Item) -> Result<Verdict, E> + Send,
    E: From<ferf_data::Error> + Send,
{
    type Note = Note;
    type Error = E;

    #[inline]
    fn select(&mut self, item: &Item) -> Result<Option<Note>, E> {
        if !item.is_sample() {
            self.follow(item)?;
            return Ok(None);
        }
        let verdict = (self.judge)(item)?;
        if verdict == Verdict::Dropped {
            return Ok(None);
        }
        let thread = self.thread(item);
        let text = &mut self.threads.all[thread as usize].text;
        let comm = *text.get_or_insert_with(|| self.names.lock().text(item.task.comm));
        let cpus = || item.header().features.cpu_count().map_or(i64::MAX, |count| count.0.into());
        let parallelism = if self.running > 1 { self.running.min(cpus()).max(1) as u32 } else { 1 };
        let stitched = match &mut self.stitcher {
            Some(stitcher) => stitcher.stitch(item, &item.sample()?),
            None => Vec::new(),
        };
        self.sequence += 1;
        let is_filtered = verdict == Verdict::Filtered;
        Ok(Some(Note { sequence: self.sequence, thread, comm, parallelism, is_filtered, stitched }))
    }
}
