//! One line on a terminal that says how far a long export has come.

use std::io::{IsTerminal, Write};

use ferf_session::Item;

const RECORDS_PER_UPDATE: u64 = 1 << 16;

pub struct Progress {
    is_terminal: bool,
    /// Where the records end, if they are in one file.
    end: Option<u64>,
    records: u64,
    is_shown: bool,
}

impl Progress {
    pub fn new(end: Option<u64>) -> Progress {
        Progress { is_terminal: std::io::stderr().is_terminal(), end, records: 0, is_shown: false }
    }

    #[inline]
    pub fn count(&mut self, item: &Item) {
        self.records += 1;
        if self.records.is_multiple_of(RECORDS_PER_UPDATE) && self.is_terminal {
            let percent = self.end.and_then(|end| item.location().1.saturating_mul(100).checked_div(end));
            let share = percent.map(|percent| format!(" ({}%)", percent.min(99))).unwrap_or_default();
            self.is_shown = true;
            self.show(&format!("ferf: exporting: {} records{share}", self.records));
        }
    }

    /// Replaces the line, if there is one.
    pub fn show(&self, line: &str) {
        if self.is_shown {
            let _ = std::io::stderr().write_all(format!("\r\x1b[K{line}").as_bytes());
        }
    }
}
