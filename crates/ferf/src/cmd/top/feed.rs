//! Polls the recorder into a window, on a thread of its own.

use std::io;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use ferf_data::{CpuMode, Header, Record};
use ferf_record::{Live, Notice, Options, Plan, Recorder, Sink};
use ferf_session::{Session, Traffic, Window};
use ferf_symbols::Search;

use crate::Failure;
use crate::input::Input;

/// The longest that a sample waits in the kernel's buffers, and so the most that a refresh is behind.
const FRESHNESS: Duration = Duration::from_millis(50);
/// The most warnings that wait to be shown.
const MOST_WARNINGS: usize = 16;

type Outcome<T> = Result<T, Failure>;
/// Empty until the recorder has opened its events.
type SharedWindow = Arc<OnceLock<Mutex<Window>>>;

pub struct Feed {
    window: SharedWindow,
    recorder: Option<JoinHandle<Result<(), ferf_record::Error>>>,
    pub warnings: Receiver<String>,
}

struct WindowSink {
    window: SharedWindow,
    search: Search,
}

impl Live for WindowSink {
    fn begin(&mut self, header: Header) -> io::Result<()> {
        let window = Window::new(header, self.search.clone()).map_err(io::Error::other)?;
        self.window.get_or_init(|| Mutex::new(window));
        Ok(())
    }

    fn add(&mut self, record: &Record) -> io::Result<()> {
        lock(&self.window).add(record, &[], Instant::now()).map_err(io::Error::other)
    }
}

fn failed(error: impl std::fmt::Display) -> Failure {
    Failure::new(format_args!("cannot pass samples from the recorder to the display: {error}"))
}

fn lock(window: &SharedWindow) -> MutexGuard<'_, Window> {
    window.wait().lock().unwrap_or_else(PoisonError::into_inner)
}

/// Records until the target has ended. `started` hears when the events are open.
fn record(
    options: &Options,
    sink: WindowSink,
    warnings: &SyncSender<String>,
    started: SyncSender<()>,
) -> Result<(), ferf_record::Error> {
    let notify = |notice| {
        if let Notice::Warning(text) = notice {
            let _ = warnings.try_send(text);
        }
    };
    let mut recorder =
        Recorder::start(Plan::new(options, &notify)?, None, Sink::Live(Box::new(sink)), &notify)?;
    let _ = started.send(());
    while !recorder.is_over() {
        recorder.poll(&mut [], FRESHNESS)?;
    }
    recorder.stop()?;
    recorder.finish().1
}

impl Feed {
    /// Returns once the events are open, or with the reason why they could not be.
    pub fn start(options: Options, search: Search) -> Outcome<Feed> {
        let window = SharedWindow::default();
        let sink = WindowSink { window: window.clone(), search };
        let (warn, warnings) = mpsc::sync_channel(MOST_WARNINGS);
        let (started, has_started) = mpsc::sync_channel(1);
        let recorder = thread::spawn(move || record(&options, sink, &warn, started));
        let mut feed = Feed { window, recorder: Some(recorder), warnings };
        if has_started.recv().is_err() {
            feed.join()?;
        }
        Ok(feed)
    }

    fn join(&mut self) -> Outcome<()> {
        let Some(recorder) = self.recorder.take() else { return Ok(()) };
        let outcome = recorder.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        outcome.map_err(Failure::unusable)
    }

    /// Makes the latest samples part of every replay. Returns whether the target has ended.
    pub fn catch_up(&mut self) -> Outcome<bool> {
        if self.recorder.as_ref().is_some_and(JoinHandle::is_finished) {
            self.join()?;
        }
        lock(&self.window).close(Instant::now()).map_err(failed)?;
        Ok(self.recorder.is_none())
    }

    pub fn traffic(&self) -> Traffic {
        lock(&self.window).traffic
    }

    /// A session over the window, with the options of `input`: see [`Window::replay`] for the other arguments.
    pub fn replay(
        &self,
        input: &Input,
        weight: impl Fn(Duration) -> f64,
        most_samples: usize,
        is_wanted: impl Fn(CpuMode) -> bool,
    ) -> Outcome<Session> {
        let session =
            lock(&self.window).replay(input.session.clone(), Instant::now(), weight, most_samples, is_wanted);
        let mut session = session.map_err(failed)?;
        ferf_profile::join_kinds_of_core(&mut session);
        input.filtered(session)
    }
}
