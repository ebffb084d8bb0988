//! The report in a terminal, with perf's keys.

mod outline;

use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Instant;

use ferf_report::{End, Part};
use ferf_table::{Grid, Report};
use ferf_text::annotation::Events;

use crate::{Annotator, KeyCode, Look, Terminal};
use outline::{Outline, View, Zoom};

const HELP: &str = "\
h ? F1          This help
Up Down PgUp PgDn Space Home End   Move
Left Right      Scroll sideways; Left at the margin zooms out
q               Quit
Esc Ctrl-C      Zoom out, or quit
Tab Shift-Tab   Next or previous event
Enter m         Menu for the selected entry
a               Annotate: the selected function's instructions and source
S               Sort by Self, or as before
V               Show long names whole, or shorten them
+               Expand or collapse one level
e               Expand or collapse the whole entry
E C             Expand or collapse all entries
R               Turn the trees round: callers or callees
t               Zoom into the selected thread, or out of it
d               Zoom into the selected binary, or out of it
k               Zoom into the kernel, or out of it
/               Show only the symbols that contain a text
L               Change the percent limit
H               Show or hide the column headers
!               What the recording lacks, and the remedies
i               The recording's header
P               Write what is listed to perf.hist.N";

const HINT: &str = "Press ? for the keys";
const QUIT: KeyCode = KeyCode::Char('q');
const SIDEWAYS: usize = 16;

/// What the browser needs to know of the recording behind a report.
pub trait Recorded {
    /// The text of its header.
    fn header(&self) -> Vec<u8>;
    /// What it lacks, a line for each thing.
    fn gaps(&self) -> Vec<String>;
    /// The mode bits for a new file that shows what is in it.
    fn mode_for(&self, path: &Path) -> u32;
    /// The first call may take long. The error is shown to the user.
    fn annotator<'a>(&'a self, events: &'a Events) -> Annotator<'a>;
}

/// What the user has chosen, which outlasts each of the reports that `top` shows in turn.
pub struct Browsing {
    terminal: Terminal,
    sheet: usize,
    view: View,
    selected: usize,
    /// The first row and column on the screen.
    top: usize,
    left: usize,
    shows_headers: bool,
    shortens: bool,
    pub message: String,
}

/// What `top` adds to the browser.
pub struct Live {
    /// When the next report is due. It waits for as long as a tree is open.
    pub until: Option<Instant>,
    /// Follows the title.
    pub status: String,
    /// The keys that are left to the caller, and their help.
    pub keys: &'static [char],
    pub help: &'static str,
}

impl Browsing {
    pub fn begin(least_percent: f64, is_coloured: bool, shows_headers: bool) -> io::Result<Browsing> {
        let mut terminal = Terminal::enter()?;
        terminal.is_coloured = is_coloured;
        Ok(Browsing {
            terminal,
            sheet: 0,
            view: View { least_percent, ..View::default() },
            selected: 0,
            top: 0,
            left: 0,
            shows_headers,
            shortens: true,
            message: HINT.to_owned(),
        })
    }

    /// Shows one report until the user quits. With several events, a list of them comes first.
    pub fn browse(mut self, report: &Report, recorded: &mut dyn Recorded) -> io::Result<()> {
        let titles = Vec::from_iter(report.sheets.iter().map(|sheet| sheet.title()));
        if titles.len() > 1 {
            let Some(sheet) = self.terminal.choose("Choose an event", &titles)? else { return Ok(()) };
            self.sheet = sheet;
        }
        self.show(report, recorded, None).map(drop)
    }

    /// Returns `q` when the user quits, one of the keys of `live`, or [`KeyCode::Null`] when its time is up.
    pub fn show(
        &mut self,
        report: &Report,
        recorded: &mut dyn Recorded,
        live: Option<&Live>,
    ) -> io::Result<KeyCode> {
        let grids = Vec::from_iter(report.sheets.iter().map(|sheet| report.grid(sheet)));
        let Some(grid) = grids.get(self.sheet) else { return Ok(QUIT) };
        let mut outline = Outline::new(grid, &report.settings.trees, std::mem::take(&mut self.view));
        outline.step(self.selected as isize);
        let gaps = recorded.gaps();
        let mut browser = Browser { kept: self, live, grids: &grids, outline, recorded, gaps };
        let key = browser.run();
        browser.kept.selected = browser.outline.selected;
        browser.kept.view = browser.outline.into_view();
        key
    }
}

struct Browser<'a> {
    kept: &'a mut Browsing,
    live: Option<&'a Live>,
    grids: &'a [Grid<'a>],
    outline: Outline<'a>,
    recorded: &'a mut dyn Recorded,
    gaps: Vec<String>,
}

impl Browser<'_> {
    fn run(&mut self) -> io::Result<KeyCode> {
        loop {
            let page = self.draw()?;
            let terminal = &mut self.kept.terminal;
            let key = match self.live.and_then(|live| live.until) {
                Some(time) if !self.outline.has_open_tree() => {
                    terminal.key_within(time.saturating_duration_since(Instant::now()))?
                }
                _ => Some(terminal.key()?),
            };
            let Some(key) = key else { return Ok(KeyCode::Null) };
            HINT.clone_into(&mut self.kept.message);
            if self.live.is_some_and(|live| live.keys.iter().any(|&letter| key == KeyCode::Char(letter))) {
                return Ok(key);
            }
            if !self.obey(key, page)? {
                return Ok(QUIT);
            }
        }
    }

    fn title(&self) -> Vec<u8> {
        let Some(live) = self.live else { return self.outline.title() };
        let waits = if self.outline.has_open_tree() { " [waits until C closes the trees]" } else { "" };
        [&self.outline.title(), live.status.as_bytes(), waits.as_bytes()].concat()
    }

    /// Returns how many rows fit.
    fn draw(&mut self) -> io::Result<usize> {
        let (grid, outline) = (&self.grids[self.kept.sheet], &self.outline);
        let mut lines = vec![(Look::Title, 0, self.title())];
        if self.kept.terminal.height() > 10
            && let Some(gap) = self.gaps.first()
        {
            lines.push((Look::Warning, 0, format!("! {gap}").into_bytes()));
        }
        if self.kept.shows_headers {
            for header in grid.headers() {
                lines.push((Look::Heading, self.kept.left, [b"  ", &header[..]].concat()));
            }
        }
        let page = self.kept.terminal.height().saturating_sub(lines.len() + 1).max(1);
        self.kept.top = self.kept.top.clamp((outline.selected + 1).saturating_sub(page), outline.selected);
        for row in (self.kept.top..outline.len()).take(page) {
            let look = if row == outline.selected { Look::Selected } else { Look::Share(outline.share(row)) };
            let text = outline.text(row);
            let text = if self.kept.shortens {
                ferf_text::shortened(&String::from_utf8_lossy(&text)).into()
            } else {
                text
            };
            lines.push((look, self.kept.left, text));
        }
        let message = if outline.len() == 0 && (self.live.is_none() || !grid.sheet.table.is_empty()) {
            "No entry is left; Esc zooms out, L lowers the limit"
        } else {
            &self.kept.message
        };
        self.kept.terminal.draw(&lines, message)?;
        Ok(page)
    }

    /// Returns false to quit.
    fn obey(&mut self, key: KeyCode, page: usize) -> io::Result<bool> {
        let (outline, count) = (&mut self.outline, self.grids.len());
        match key {
            KeyCode::Char('q') => return Ok(false),
            KeyCode::Esc => return Ok(outline.change(|view| view.zooms.pop().is_some())),
            KeyCode::Up => outline.step(-1),
            KeyCode::Down => outline.step(1),
            KeyCode::PageUp => outline.step(-(page as isize)),
            KeyCode::PageDown | KeyCode::Char(' ') => outline.step(page as isize),
            KeyCode::Home => outline.step(isize::MIN),
            KeyCode::End => outline.step(isize::MAX),
            KeyCode::Right => self.kept.left += SIDEWAYS,
            KeyCode::Left if self.kept.left > 0 => self.kept.left -= SIDEWAYS,
            KeyCode::Left => outline.change(|view| view.zooms.truncate(view.zooms.len().saturating_sub(1))),
            KeyCode::Tab | KeyCode::BackTab => {
                self.kept.sheet = (self.kept.sheet + if key == KeyCode::Tab { 1 } else { count - 1 }) % count;
                outline.show(&self.grids[self.kept.sheet]);
            }
            KeyCode::Enter | KeyCode::Char('m') => return self.menu(page),
            KeyCode::Char('+') => outline.toggle(),
            KeyCode::Char('e') => outline.toggle_entry(),
            KeyCode::Char('E') => outline.expand_all(),
            KeyCode::Char('C') => outline.collapse_all(),
            KeyCode::Char('R') => outline.turn(),
            KeyCode::Char('t') => self.zoom(&[Part::Tid, Part::Pid, Part::Comm], "comm or pid"),
            KeyCode::Char('d') => self.zoom(&[Part::Dso(End::Code), Part::Dso(End::From)], "dso"),
            KeyCode::Char('k') => outline.change(|view| view.toggle(Zoom::Kernel)),
            KeyCode::Char('/') => self.search()?,
            KeyCode::Char('L') => self.change_limit()?,
            KeyCode::Char('H') => self.kept.shows_headers ^= true,
            KeyCode::Char('i') => self.kept.terminal.read("Header", &self.recorded.header())?,
            KeyCode::Char('h' | '?') | KeyCode::F(1) => {
                let help = [HELP, self.live.map_or("", |live| live.help)].concat();
                self.kept.terminal.read("Keys", help.as_bytes())?
            }
            KeyCode::Char('P') => {
                self.kept.message = self.save().unwrap_or_else(|error| format!("Cannot write: {error}"))
            }
            KeyCode::Char('a') => self.annotate()?,
            KeyCode::Char('S') => outline.change(|view| view.is_by_self ^= true),
            KeyCode::Char('V') => self.kept.shortens ^= true,
            KeyCode::Char('!') => {
                self.kept.terminal.read("What is missing", self.gaps.join("\n").as_bytes())?
            }
            _ => {}
        }
        Ok(true)
    }

    fn annotate(&mut self) -> io::Result<()> {
        let Some((binary, start, name)) = self.outline.selected_function() else {
            self.kept.message = "That needs a selected function, and symbol in --sort".into();
            return Ok(());
        };
        let sheet = self.grids[self.kept.sheet].sheet;
        let indices = Vec::from_iter(sheet.members.iter().filter(|it| it.is_shown).map(|it| it.event));
        let events = Events { indices, name: sheet.name.clone(), hertz: None };
        let mut annotator = self.recorded.annotator(&events);
        let costs = annotator.costs;
        let found = costs.ranked(&events.indices).into_iter().find(|function| {
            // Of a method that was compiled several times, the costliest code.
            let is_it = match costs.tables.is_generated(function.id) {
                true => costs.name(function.id) == name,
                false => costs.tables.function(function.id).start.0 == start,
            };
            is_it && costs.binary_name(function.id) == binary
        });
        let Some(function) = found else {
            self.kept.message =
                "It has no samples of its own; `ferf annotate --source-only` shows what its calls cost"
                    .into();
            return Ok(());
        };
        annotator.browse(&mut self.kept.terminal, function)
    }

    fn menu(&mut self, page: usize) -> io::Result<bool> {
        let choices = [
            ('+', "Expand or collapse"),
            ('R', "Turn the trees round: callers or callees"),
            ('t', "Zoom into or out of this thread"),
            ('d', "Zoom into or out of this binary"),
            ('k', "Zoom into or out of the kernel"),
            ('a', "Annotate this function"),
            ('q', "Quit"),
        ];
        match self
            .kept
            .terminal
            .choose("Actions", &choices.map(|(key, what)| format!("{key}  {what}").into_bytes()))?
        {
            Some(choice) => self.obey(KeyCode::Char(choices[choice].0), page),
            None => Ok(true),
        }
    }

    /// By the first of `parts` that the report has.
    fn zoom(&mut self, parts: &[Part], keys: &str) {
        match self.outline.zoom_at_selection(parts) {
            Some(zoom) => self.outline.change(|view| view.toggle(zoom)),
            None => self.kept.message = format!("That needs a selected entry, and {keys} in --sort"),
        }
    }

    fn search(&mut self) -> io::Result<()> {
        if let Some(text) = self.kept.terminal.ask("Symbols that contain (nothing shows all): ")? {
            self.outline.change(|view| {
                view.zooms.retain(|zoom| !matches!(zoom, Zoom::Symbol(_)));
                view.zooms.extend((!text.is_empty()).then_some(Zoom::Symbol(text)));
            });
        }
        Ok(())
    }

    fn change_limit(&mut self) -> io::Result<()> {
        match self.kept.terminal.ask("Percent limit: ")?.map(|text| text.trim().trim_end_matches('%').parse())
        {
            Some(Ok(percent @ 0.0..=100.0)) => self.outline.change(|view| view.least_percent = percent),
            Some(_) => "The limit is a number from 0 to 100".clone_into(&mut self.kept.message),
            None => {}
        }
        Ok(())
    }

    fn save(&self) -> io::Result<String> {
        let name = (0..)
            .map(|number| format!("perf.hist.{number}"))
            .find(|name| Path::new(name).symlink_metadata().is_err());
        let name = name.unwrap_or_default();
        let lines = (0..self.outline.len()).flat_map(|row| self.outline.text(row).into_iter().chain([b'\n']));
        let mode = self.recorded.mode_for(name.as_ref());
        let mut file = std::fs::File::options().write(true).create_new(true).mode(mode).open(&name)?;
        file.write_all(&Vec::from_iter(lines))?;
        Ok(format!("{name} written"))
    }
}
