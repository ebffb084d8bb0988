//! Gives the terminal's browser what it asks of a recording.

use std::io::{self, IsTerminal};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::SystemTime;

use ferf_session::Summary;
use ferf_session::stack::Tally;
use ferf_terminal::{Annotator, Browsing, Recorded};
use ferf_text::annotation::Events;
use ferf_text::header::Described;

use super::Options;
use crate::annotated::Annotated;
use crate::input::Input;
use crate::{Failure, settings};

pub fn can_browse(input: &Input) -> bool {
    io::stdout().is_terminal()
        && input.path() != Path::new("-")
        && std::env::var_os("TERM").is_some_and(|name| name != "dumb")
}

pub fn terminal_failure(error: io::Error) -> Failure {
    Failure::new(format_args!("cannot use the terminal: {error}; try --stdio"))
}

pub fn begin_browsing(options: &Options) -> Result<Browsing, Failure> {
    let shows_headers = !settings::get().hides_headers;
    Browsing::begin(options.table.percent_limit.into(), options.showing.is_coloured(), shows_headers)
        .map_err(terminal_failure)
}

pub struct Browsed<'a> {
    pub options: &'a Options,
    pub summary: &'a Summary,
    pub tally: &'a Tally,
    pub modified: Option<SystemTime>,
    pub annotated: &'a Annotated,
}

impl Recorded for Browsed<'_> {
    fn header(&self) -> Vec<u8> {
        let mut text = Vec::new();
        let tracepoint = &|index| self.summary.tracepoint(index);
        Described { header: &self.summary.header, tracepoint }.put_all(&mut text, self.modified, false);
        text
    }

    fn gaps(&self) -> Vec<String> {
        ferf_text::doubts::missing_detail(self.summary, self.tally, false)
    }

    fn mode_for(&self, path: &Path) -> u32 {
        self.options.input.access().for_file(path).mode()
    }

    fn annotator<'a>(&'a self, events: &'a Events) -> Annotator<'a> {
        self.annotated.annotator(events, &self.options.showing)
    }
}
