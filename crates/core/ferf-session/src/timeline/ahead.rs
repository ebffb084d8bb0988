//! Reads ahead of the timeline what cannot be scanned in slices: a pipe, compressed records or a trace.
//!
//! Only one thread at a time can do that, but it need not be the one that holds the timeline. So one inflates, and notes
//! each sample's header while its bytes are still in the cache, as the others put in order and render.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use ferf_data::{Chunk, Error, Header, Record, Records};

use super::headers::{RecordHeader, RecordHeaders};
use crate::pipeline::lock;

/// The most bytes of records in one run.
const RUN_SIZE: usize = 256 << 10;
/// How many bytes of records may wait for the timeline, and in how many runs.
const LEAD: usize = 4 << 20;
const MOST_RUNS: usize = 1024;

/// Consecutive records of one chunk.
pub(super) struct Run {
    pub chunk: Arc<Chunk>,
    pub records: RecordHeaders,
    /// The header by which the samples were read. They must be read again under any other. Without one, none was read.
    pub header: Option<Arc<Header>>,
    size: usize,
}

/// What one turn at reading came to.
pub(super) enum Step {
    Run(Run),
    /// A pipe is open but has nothing just now, or another thread is reading.
    Waiting,
    End,
    Failed(Error),
}

struct State {
    /// `None` while a thread is reading.
    records: Option<Records>,
    /// What has been read, in order.
    steps: VecDeque<Step>,
    /// The bytes of their records.
    size: usize,
    /// Nothing is read ahead without it, since a pipe's header is still to come, or the scanner still reads.
    header: Option<Arc<Header>>,
    is_over: bool,
}

pub(crate) struct ReadAhead {
    state: Mutex<State>,
    has_read: Condvar,
}

impl ReadAhead {
    pub(super) fn new(records: Records) -> ReadAhead {
        let state =
            State { records: Some(records), steps: VecDeque::new(), size: 0, header: None, is_over: false };
        ReadAhead { state: Mutex::new(state), has_read: Condvar::new() }
    }

    /// Reads until enough waits, unless another thread is at it. It never waits for a pipe.
    pub fn read_ahead(&self) {
        let mut state = lock(&self.state);
        while state.records.is_some()
            && state.header.is_some()
            && !state.is_over
            && state.size < LEAD
            && state.steps.len() < MOST_RUNS
        {
            let step;
            (state, step) = self.read(state, false);
            match &step {
                Step::Waiting => return,
                Step::Run(run) => state.size += run.size,
                Step::End | Step::Failed(_) => {}
            }
            state.steps.push_back(step);
        }
    }

    /// The next step, for the thread that holds the timeline.
    pub(super) fn next(&self, may_wait: bool) -> Step {
        let mut state = lock(&self.state);
        loop {
            if let Some(step) = state.steps.pop_front() {
                if let Step::Run(run) = &step {
                    state.size -= run.size;
                }
                return step;
            }
            if state.records.is_some() {
                return self.read(state, may_wait).1;
            }
            if !may_wait {
                return Step::Waiting;
            }
            state = self.has_read.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
    }

    /// Has the samples of later runs read by this header.
    pub(super) fn use_header(&self, header: &Arc<Header>) {
        lock(&self.state).header = Some(header.clone());
    }

    /// Gives `visit` the reader. That is for before any thread reads ahead, and for after all have ended.
    pub(super) fn with_records(&self, visit: impl FnOnce(&mut Records)) {
        visit(lock(&self.state).records.as_mut().expect("no thread is reading"));
    }

    /// Reads one run, without holding the lock meanwhile.
    fn read<'a>(&'a self, mut state: MutexGuard<'a, State>, may_wait: bool) -> (MutexGuard<'a, State>, Step) {
        let mut records = state.records.take().expect("no other thread is reading");
        let header = state.header.clone();
        drop(state);
        let step = read_run(&mut records, header, may_wait);
        let mut state = lock(&self.state);
        state.records = Some(records);
        state.is_over |= matches!(step, Step::End | Step::Failed(_));
        self.has_read.notify_one();
        (state, step)
    }
}

fn read_run(records: &mut Records, header: Option<Arc<Header>>, may_wait: bool) -> Step {
    let mut headers = RecordHeaders::new();
    let mut size = 0;
    let note = |record: &Record, position: u32| {
        size += record.bytes().len();
        headers.push(match &header {
            Some(header) => RecordHeader::of(record, position, header),
            None => RecordHeader::unread(position),
        });
    };
    match records.poll_run(may_wait, RUN_SIZE, note) {
        Ok(Some(chunk)) => {
            size += chunk.payload(headers[0].position).len();
            Step::Run(Run { chunk, records: headers, header, size })
        }
        Ok(None) if records.is_finished() => Step::End,
        Ok(None) => Step::Waiting,
        Err(error) => Step::Failed(error),
    }
}
