//! What ferf shows on the whole screen of a terminal.

mod annotation;
mod browser;
mod terminal;

pub use annotation::Annotator;
pub use browser::{Browsing, Live, Recorded};
pub use ratatui::crossterm::event::KeyCode;
pub use terminal::{Line, Look, Terminal};
