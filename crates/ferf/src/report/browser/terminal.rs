//! The whole screen of a terminal, for as long as the browser runs.

use std::io::{self, Write};

use crossterm::event::{self, Event, KeyCode, KeyEventKind, KeyModifiers};
use crossterm::style::{Attribute, Color, Print, SetAttribute, SetForegroundColor};
use crossterm::terminal::{self, Clear, ClearType};
use crossterm::{cursor, execute, queue};

use crate::text::harmless;

#[derive(Clone, Copy)]
pub enum Look {
    Title,
    Heading,
    Selected,
    /// Coloured by its percentage.
    Share(f64),
}

/// A look, how many characters are scrolled off to the left, and a text.
pub type Line = (Look, usize, Vec<u8>);

pub struct Terminal(());

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = Terminal::give_back();
    }
}

impl Terminal {
    pub fn enter() -> io::Result<Terminal> {
        let terminal = Terminal(());
        Terminal::take()?;
        Ok(terminal)
    }

    fn take() -> io::Result<()> {
        terminal::enable_raw_mode()?;
        execute!(io::stdout(), terminal::EnterAlternateScreen, terminal::DisableLineWrap, cursor::Hide)
    }

    fn give_back() -> io::Result<()> {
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
                // SAFETY: raising a signal touches no memory. It returns when the shell lets us go on.
                unsafe { libc::raise(libc::SIGTSTP) };
                Terminal::take().map(|()| KeyCode::Null)?
            }
            (_, true) => KeyCode::Null,
            (code, false) => code,
        })
    }

    /// `footer` takes the last row.
    pub fn draw(&mut self, lines: &[Line], footer: &str) -> io::Result<()> {
        let ((width, height), mut out) = (self.size(), Vec::new());
        let (blank, footer) = ((Look::Share(0.0), 0, Vec::new()), (Look::Title, 0, footer.into()));
        for row in 0..height {
            let (look, skipped, text) =
                if row + 1 == height { &footer } else { lines.get(row).unwrap_or(&blank) };
            let text: String =
                harmless(text).replace(['\n', '\t'], " ").chars().skip(*skipped).take(width).collect();
            queue!(out, cursor::MoveTo(0, row as u16), Clear(ClearType::CurrentLine))?;
            match *look {
                Look::Title | Look::Selected => queue!(out, SetAttribute(Attribute::Reverse))?,
                Look::Heading => queue!(out, SetAttribute(Attribute::Bold))?,
                Look::Share(5.0..) => queue!(out, SetForegroundColor(Color::DarkRed))?,
                Look::Share(0.5..) => queue!(out, SetForegroundColor(Color::DarkGreen))?,
                Look::Share(_) => {}
            }
            queue!(out, Print(format_args!("{text:width$}")), SetAttribute(Attribute::Reset))?;
        }
        io::stdout().write_all(&out)?;
        io::stdout().flush()
    }

    /// Lets the user pick one of `choices`; `None` if they go back.
    pub fn choose(&mut self, title: &str, choices: &[Vec<u8>]) -> io::Result<Option<usize>> {
        let mut selected = 0;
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
            let last_row = cursor::MoveTo(0, self.height() as u16 - 1);
            let line = harmless(format!("{prompt}{answer}_").as_bytes());
            execute!(io::stdout(), last_row, Clear(ClearType::CurrentLine), Print(line))?;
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
