//! The whole screen of a terminal, for as long as the browser runs.

use std::io::{self, Stdout};
use std::sync::Once;
use std::time::Duration;

use ferf_text::harmless;
use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyEventKind, KeyModifiers};
use ratatui::crossterm::{cursor, execute, terminal};
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::widgets::Paragraph;
use rustix::event::{PollFd, PollFlags, poll};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP};

#[derive(Clone, Copy)]
pub enum Look {
    Title,
    Heading,
    Selected,
    Source,
    Warning,
    /// Coloured by its percentage.
    Share(f64),
}

/// A look, how many columns are scrolled off to the left, and a text.
pub type Line = (Look, usize, Vec<u8>);

pub struct Terminal {
    screen: ratatui::Terminal<CrosstermBackend<Stdout>>,
    /// What is on the screen above the footer, to stay there while a question is asked.
    shown: Vec<Line>,
    pub is_coloured: bool,
}

/// Gives the terminal back before a signal or a panic ends the program.
fn guard_against_sudden_ends() {
    let earlier = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        let _ = Terminal::give_back();
        earlier(panic)
    }));
    let Ok(mut signals) = signal_hook::iterator::Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM]) else {
        return;
    };
    std::thread::spawn(raise_on_hangup);
    std::thread::spawn(move || {
        for signal in signals.forever() {
            let _ = Terminal::give_back();
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    });
}

/// When a terminal closes, the kernel signals only the leader of its session. Any other reader of keys would spin on
/// the end of its input for ever.
fn raise_on_hangup() {
    let mut terminal = [PollFd::from_borrowed_fd(rustix::stdio::stdout(), PollFlags::empty())];
    while poll(&mut terminal, None).is_err() {}
    let _ = signal_hook::low_level::raise(SIGHUP);
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = Terminal::give_back();
    }
}

impl Terminal {
    pub fn enter() -> io::Result<Terminal> {
        static GUARD: Once = Once::new();
        GUARD.call_once(guard_against_sudden_ends);
        let options = ratatui::TerminalOptions { viewport: ratatui::Viewport::Fixed(Rect::default()) };
        let screen = ratatui::Terminal::with_options(CrosstermBackend::new(io::stdout()), options)?;
        let is_coloured = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let terminal = Terminal { screen, shown: Vec::new(), is_coloured };
        Terminal::take()?;
        Ok(terminal)
    }

    fn take() -> io::Result<()> {
        terminal::enable_raw_mode()?;
        execute!(io::stdout(), terminal::EnterAlternateScreen, terminal::DisableLineWrap, cursor::Hide)
    }

    fn give_back() -> io::Result<()> {
        if !terminal::is_raw_mode_enabled()? {
            return Ok(());
        }
        execute!(io::stdout(), cursor::Show, terminal::EnableLineWrap, terminal::LeaveAlternateScreen)?;
        terminal::disable_raw_mode()
    }

    /// Columns and rows. A serial line may not know its own.
    fn size(&self) -> (usize, usize) {
        let known = terminal::size().ok().filter(|size| size.0 > 0 && size.1 > 0);
        known.map_or((80, 24), |(columns, rows)| (columns.into(), rows.into()))
    }

    pub fn height(&self) -> usize {
        self.size().1
    }

    /// As [`Terminal::key`], but `None` if there is none within `time`.
    pub fn key_within(&mut self, time: Duration) -> io::Result<Option<KeyCode>> {
        event::poll(time)?.then(|| self.key()).transpose()
    }

    /// The next key. Anything else, such as a new size, gives [`KeyCode::Null`] so that the screen is redrawn.
    pub fn key(&mut self) -> io::Result<KeyCode> {
        let Event::Key(key) = event::read()? else { return Ok(KeyCode::Null) };
        Ok(match (key.code, key.modifiers.contains(KeyModifiers::CONTROL)) {
            _ if key.kind == KeyEventKind::Release => KeyCode::Null,
            (KeyCode::Char('c'), true) => KeyCode::Esc,
            (KeyCode::Char('j' | 'm'), true) => KeyCode::Enter,
            (KeyCode::Char('h'), true) => KeyCode::Backspace,
            (KeyCode::Char('z'), true) => {
                Terminal::give_back()?;
                // It returns when the shell lets us go on.
                signal_hook::low_level::raise(SIGTSTP)?;
                Terminal::take()?;
                self.screen.resize(Rect::default())?;
                KeyCode::Null
            }
            (_, true) => KeyCode::Null,
            (code, false) => code,
        })
    }

    /// `footer` takes the last row.
    pub fn draw(&mut self, lines: &[Line], footer: &str) -> io::Result<()> {
        let (width, height) = self.size();
        let area = Rect::new(0, 0, width as u16, height as u16);
        if self.screen.get_frame().area() != area {
            self.screen.resize(area)?;
        }
        let (footer, is_coloured) = ((Look::Title, 0, footer.into()), self.is_coloured);
        let rows = lines.iter().zip(0..area.height - 1).chain([(&footer, area.height - 1)]);
        self.screen.draw(|frame| {
            for ((look, skipped, text), y) in rows {
                let style = match (*look, is_coloured) {
                    (Look::Title | Look::Selected, _) => Style::new().reversed(),
                    (Look::Heading, _) => Style::new().bold(),
                    (Look::Source, true) => Style::new().cyan(),
                    (Look::Warning, true) => Style::new().yellow(),
                    (Look::Share(5.0..), true) => Style::new().red(),
                    (Look::Share(0.5..), true) => Style::new().green(),
                    _ => Style::new(),
                };
                let row = Paragraph::new(harmless(text).replace(['\n', '\t'], " ")).style(style);
                frame.render_widget(row.scroll((0, *skipped as u16)), Rect { y, height: 1, ..area });
            }
        })?;
        self.shown = lines.to_vec();
        Ok(())
    }

    /// Changes only the footer.
    pub fn say(&mut self, footer: &str) -> io::Result<()> {
        let shown = std::mem::take(&mut self.shown);
        self.draw(&shown, footer)
    }

    /// Lets the user pick one of `choices`; `None` if they go back.
    pub fn choose(&mut self, title: &str, choices: &[Vec<u8>]) -> io::Result<Option<usize>> {
        self.choose_from(title, choices, 0)
    }

    /// As [`Terminal::choose`], starting at `selected`.
    pub fn choose_from(
        &mut self,
        title: &str,
        choices: &[Vec<u8>],
        mut selected: usize,
    ) -> io::Result<Option<usize>> {
        loop {
            let page = self.height().saturating_sub(2).max(1);
            let look = |index| if index == selected { Look::Selected } else { Look::Share(0.0) };
            let listed = choices.iter().enumerate().skip((selected + 1usize).saturating_sub(page)).take(page);
            let listed = listed.map(|(index, text)| (look(index), 0, text.clone()));
            let lines = Vec::from_iter([(Look::Title, 0, title.into())].into_iter().chain(listed));
            self.draw(&lines, "Enter chooses, Esc goes back")?;
            selected = match self.key()? {
                KeyCode::Enter | KeyCode::Right => return Ok(Some(selected)),
                KeyCode::Esc | KeyCode::Left | KeyCode::Char('q') => return Ok(None),
                KeyCode::Up => selected.saturating_sub(1),
                KeyCode::Down => selected + 1,
                KeyCode::PageUp => selected.saturating_sub(page),
                KeyCode::PageDown | KeyCode::Char(' ') => selected + page,
                _ => selected,
            }
            .min(choices.len().saturating_sub(1));
        }
    }

    /// Shows a text until the user goes back.
    pub fn read(&mut self, title: &str, text: &[u8]) -> io::Result<()> {
        self.choose(title, &Vec::from_iter(text.split(|&byte| byte == b'\n').map(<[u8]>::to_vec))).map(drop)
    }

    /// Reads a line in the last row; `None` if the user goes back.
    pub fn ask(&mut self, prompt: &str) -> io::Result<Option<String>> {
        let mut answer = String::new();
        loop {
            self.say(&format!("{prompt}{answer}_"))?;
            match self.key()? {
                KeyCode::Enter => return Ok(Some(answer)),
                KeyCode::Esc => return Ok(None),
                KeyCode::Backspace => drop(answer.pop()),
                KeyCode::Char(letter) => answer.push(letter),
                _ => {}
            }
        }
    }
}
