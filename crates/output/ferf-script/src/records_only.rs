//! For `report -D`: what `script -D` prints of each record, without the lines of samples.

use std::io::Write;

use ferf_session::stack::Engine;
use ferf_session::{Item, Render, Select};

use crate::render::Renderer;
use crate::select::{Note, Outcome, Selector};
use crate::{Ending, Error, Listing, drain};

/// Also counts each event's samples.
struct Counting<'a> {
    selector: Selector<'a>,
    samples: Vec<u64>,
}

impl Select for Counting<'_> {
    type Note = Note;
    type Error = Error;

    fn select(&mut self, item: &Item) -> Result<Option<Note>, Error> {
        let note = self.selector.select(item)?;
        let counts = item.is_sample() && note.as_ref().is_some_and(|note| note.outcome != Outcome::Dropped);
        if counts && let Some(event) = item.event_index() {
            self.samples.resize(self.samples.len().max(event + 1), 0);
            self.samples[event] += 1;
        }
        Ok(note)
    }
}

struct Dumper<'a>(Renderer<'a>);

impl Render<Counting<'_>> for Dumper<'_> {
    type Output = Vec<u8>;

    fn render(&mut self, item: &Item, note: &Note, out: &mut Vec<u8>) -> Result<(), Error> {
        self.0.render(item, note, out)
    }
}

impl Listing<'_> {
    /// Also returns how many samples each event had.
    pub fn print_and_count(self, engine: &Engine, out: &mut (dyn Write + Send)) -> (Ending, Vec<u64>) {
        let counting = Counting { selector: self.selector, samples: Vec::new() };
        let dumper = || Dumper(Renderer::new(&self.settings.style, engine, true));
        let (counting, summary, result) = self.session.run(counting, dumper, |text| drain(text, out));
        ((summary, result), counting.samples)
    }
}
