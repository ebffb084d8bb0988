//! `ferf top`: the report, live.
//!
//! The recorder fills a window with the last minute. Each refresh is a new report of that window, in which older
//! samples are thinned out, so nothing accumulates from one refresh to the next.

mod feed;
mod options;

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::Path;
use std::time::{Duration, Instant};

use ferf_data::CpuMode;
use ferf_data::attr::flag;
use ferf_events::sys;
use ferf_export::Access;
use ferf_session::Traffic;
use ferf_terminal::{KeyCode, Live};

use self::feed::Feed;
pub use self::options::COMMAND;
use self::options::Options;
use crate::profile::{self, Destination, Extra, page};
use crate::reporting::{self, Refresh};
use crate::{Failure, output};

/// What is left of a sample's weight after each refresh, as in perf.
const DECAY: f64 = 7.0 / 8.0;
/// Samples of less weight are left out.
const LEAST_WEIGHT: f64 = 0.1;
/// Bounds the work of a refresh on any machine. A share of 10% is then within 0.2 points of that of all samples.
const MOST_SAMPLES: usize = 25_000;
/// The browser's first refresh comes early, so that the screen does not stay empty.
const FIRST_DELAY: Duration = Duration::from_millis(300);
const DEFAULT_ENTRIES: usize = 20;

const KEYS: &str = "
f               Freeze the display, or let it go on; it also waits while a tree is open
z               Show only the samples since the last refresh, or let older ones fade
K U             Hide or show the samples in the kernel, or in user code
w               Write the last minute as a page, top.N.html";

pub fn run(arguments: &[OsString]) -> Result<(), Failure> {
    let options = options::parse(arguments)?;
    crate::huge_pages::give_back_large_blocks();
    let feed = Feed::start(options.recorder.clone(), options.report.input.session.search.clone())?;
    let mut top = Top { options, feed, has_ended: false };
    // This finds a mistake in --sort before the screen is taken.
    top.read().map_err(|failure| Failure {
        is_lacking: failure.status == Failure::USAGE,
        ..options::as_ours(failure)
    })?;
    let is_browsed = !top.options.report.is_stdio && reporting::can_browse(&top.options.report.input);
    if is_browsed { top.browse() } else { top.print() }
}

struct Top {
    options: Options,
    feed: Feed,
    /// Whether the processes of `-p` or the threads of `-t` have all gone.
    has_ended: bool,
}

/// What share of the samples of this age is still counted.
fn weight(age: Duration, delay: Duration, zeroes: bool) -> f64 {
    match DECAY.powf(age.div_duration_f64(delay)) {
        _ if zeroes => f64::from(age < delay),
        ..LEAST_WEIGHT => 0.0,
        share => share,
    }
}

impl Top {
    fn read(&mut self) -> Result<Refresh, Failure> {
        let Options { report, own, .. } = &mut self.options;
        let is_wanted = |mode| if mode == CpuMode::Kernel { !own.hides_kernel } else { !own.hides_user };
        let weight = |age| weight(age, own.delay, own.zeroes);
        let session = self.feed.replay(&report.input, weight, MOST_SAMPLES, is_wanted)?;
        Refresh::read(session, report)
    }

    fn print(&mut self) -> Result<(), Failure> {
        let mut page = output::Page::open(self.options.report.showing.is_coloured())?;
        let (mut before, mut since) = (Traffic::default(), Instant::now());
        for _ in 0..self.options.own.refreshes.unwrap_or(u64::MAX) {
            self.feed.warnings.try_iter().for_each(output::warn);
            if waits_for_quit(since + self.options.own.delay) {
                break;
            }
            self.has_ended = self.feed.catch_up()?;
            let (traffic, elapsed) = (self.feed.traffic(), since.elapsed());
            since = Instant::now();
            let refresh = self.read()?;
            let heading = self.heading(&refresh, [before, traffic], elapsed);
            before = traffic;
            if std::io::stdout().is_terminal() {
                output::Stdout::open()?.write_styled(b"\x1b[H\x1b[2J")?;
            }
            let lines = refresh
                .report(&self.options.report)
                .first_lines(self.options.own.entries.unwrap_or(DEFAULT_ENTRIES));
            page.write(&[heading.as_bytes(), &lines].concat())?;
            if self.has_ended {
                break;
            }
        }
        Ok(())
    }

    /// perf's lines above the text, about the samples between two counts of them.
    fn heading(&self, refresh: &Refresh, [before, now]: [Traffic; 2], elapsed: Duration) -> String {
        let samples = now.samples - before.samples;
        let percent = |part: u64| ferf_text::percent(part, samples);
        let (header, recorder) = (&refresh.summary.header, &self.options.recorder);
        let rate = header.events.first().map_or(String::new(), |event| {
            format!("{}{}", event.attr.sample_period, if event.attr.has(flag::FREQ) { "Hz" } else { "" })
        });
        let name = refresh.summary.event_names().into_iter().next().unwrap_or_default();
        let list = |ids: &[i32]| Vec::from_iter(ids.iter().map(i32::to_string)).join(",");
        let cpus = header.features.cpu_count().map_or(0, |count| count.0);
        let target = match &recorder.cpus {
            _ if !recorder.pids.is_empty() => format!("target_pid: {}", list(&recorder.pids)),
            _ if !recorder.tids.is_empty() => format!("target_tid: {}", list(&recorder.tids)),
            Some(cpus) => format!("all, CPU: {cpus}"),
            None => format!("all, {cpus} CPU{}", if cpus == 1 { "" } else { "s" }),
        };
        format!(
            "\n   PerfTop:{:8.0} irqs/sec  kernel:{:4.1}%  exact: {:4.1}% lost: {}/{} drop: 0/0 [{rate} {}],  ({target})\n{}\n\n",
            samples as f64 / elapsed.as_secs_f64(),
            percent(now.in_kernel - before.in_kernel),
            percent(now.exact - before.exact),
            now.lost - before.lost,
            now.lost,
            String::from_utf8_lossy(&name),
            "-".repeat(79),
        )
    }

    fn browse(&mut self) -> Result<(), Failure> {
        let mut browsing = reporting::begin_browsing(&self.options.report)?;
        let mut refresh = self.read()?;
        let (mut due, mut is_frozen) = (Instant::now() + FIRST_DELAY, false);
        loop {
            if let Some(warning) = self.feed.warnings.try_iter().last() {
                browsing.message = warning;
            }
            let until = (!is_frozen && !self.has_ended).then_some(due);
            let live =
                Live { until, status: self.status(is_frozen), keys: &['f', 'z', 'K', 'U', 'w'], help: KEYS };
            let key = refresh.browse(&self.options.report, &mut browsing, &live)?;
            let own = &mut self.options.own;
            match key {
                KeyCode::Char('q') => return Ok(()),
                KeyCode::Char('f') => is_frozen ^= true,
                KeyCode::Char('z') => own.zeroes ^= true,
                KeyCode::Char('K') => own.hides_kernel ^= true,
                KeyCode::Char('U') => own.hides_user ^= true,
                _ => {}
            }
            self.has_ended = self.feed.catch_up()?;
            if key == KeyCode::Char('w') {
                browsing.message = self.save().unwrap_or_else(|failure| failure.message);
            }
            if !is_frozen {
                drop(refresh);
                refresh = self.read()?;
                due = Instant::now() + self.options.own.delay;
            }
        }
    }

    /// What the title says beyond the report's.
    fn status(&self, is_frozen: bool) -> String {
        let (own, lost) = (&self.options.own, self.feed.traffic().lost);
        let notes = [
            (lost > 0, format!("{lost} lost")),
            (own.zeroes, "no history".into()),
            (own.hides_kernel, "kernel hidden".into()),
            (own.hides_user, "user hidden".into()),
            (is_frozen, "frozen".into()),
            (self.has_ended, "the target has ended".into()),
        ];
        notes.iter().filter(|note| note.0).map(|note| format!(" [{}]", note.1)).collect()
    }

    /// Writes every sample of the window as a page. Returns what to tell the user.
    fn save(&self) -> Result<String, Failure> {
        let mut names = (0..).map(|number| format!("top.{number}.html"));
        let name = names.find(|name| Path::new(name).symlink_metadata().is_err()).unwrap_or_default();
        let input = &self.options.report.input;
        let session = self.feed.replay(input, |_| 1.0, usize::MAX, |_| true)?;
        let mut destination = Destination::new(name.as_ref(), Access::default(), false)?;
        destination.give_to_sudo_user();
        let read = profile::read_session(input, session, page::DETAIL, Extra::Page)?;
        page::write(&read, "The last minute of ferf top", None, &destination)?;
        Ok(format!("{name} written ({} samples)", read.samples()))
    }
}

/// Waits until `time`. Returns true as soon as standard input says `q`.
fn waits_for_quit(time: Instant) -> bool {
    let stdin = std::io::stdin();
    // SAFETY: neither call takes a pointer.
    let is_in_background = stdin.is_terminal() && unsafe { libc::tcgetpgrp(0) != libc::getpgrp() };
    // In the background, reading the terminal would stop the program.
    let mut is_readable = !is_in_background;
    while let Some(left) = time.checked_duration_since(Instant::now()) {
        let mut input = [sys::readable(&stdin)];
        if !is_readable {
            std::thread::sleep(left);
        } else if sys::poll(&mut input, left).is_ok() && input[0].revents != 0 {
            let mut typed = [0u8; 64];
            is_readable = rustix::io::read(&stdin, &mut typed).is_ok_and(|size| size > 0);
            if typed.contains(&b'q') {
                return true;
            }
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn samples_fade_by_an_eighth_at_each_refresh() {
        let at = |seconds, zeroes| weight(Duration::from_secs(seconds), Duration::from_secs(2), zeroes);
        assert_eq!([0, 2, 4, 40].map(|age| at(age, false)), [1.0, 0.875, 0.765625, 0.0]);
        assert_eq!([1, 2].map(|age| at(age, true)), [1.0, 0.0]);
    }
}
