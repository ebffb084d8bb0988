//! A function's instructions and source on the screen, with perf's keys.

use std::io;

use ferf_annotate::{Costs, Flow, FunctionCosts, Listing, Sources, Syntax};
use ferf_text::annotation::{Annotation, Events, Figure, Row, Style, notes, rows};

use crate::{KeyCode, Look, Terminal};

const HELP: &str = "\
Up Down PgUp PgDn Space Home End   Move
H               The hottest instruction
Tab Shift-Tab   The next hottest, or the one before
Enter Right     Follow a jump or a call; on a return, go back
s               Show or hide the source
j               Show or hide the arrow of a jump
t               Percent, samples or period
p               Shares of the function, or of the recording
q Esc Left      Go back";

/// Shows the functions of one recording.
pub struct Annotator<'a> {
    pub costs: &'a Costs,
    pub sources: &'a Sources,
    pub events: &'a Events,
    pub syntax: Syntax,
    pub style: Style,
}

/// Where the user is in one function.
struct Cursor {
    /// The selected instruction.
    selected: usize,
    /// The first row on the screen. `None` puts the selection in the middle.
    top: Option<usize>,
    shows_arrows: bool,
    message: String,
}

impl Annotator<'_> {
    /// Starts at the hottest instruction, and returns when the user goes back.
    pub fn browse(&mut self, terminal: &mut Terminal, function: &FunctionCosts) -> io::Result<()> {
        let listing = Listing::of(self.costs, function, self.syntax, true);
        let Some(last) = listing.instructions.len().checked_sub(1) else {
            return terminal.read("No instructions", listing.lack.unwrap_or_default().as_bytes());
        };
        let (events, sources) = (self.events, self.sources);
        let annotated = |style| Annotation { listing: &listing, events, sources, style };
        let mut hottest = Vec::from_iter((0..=last).filter(|&index| annotated(self.style).heat(index) > 0.0));
        hottest.sort_by(|&one, &other| {
            annotated(self.style).heat(other).total_cmp(&annotated(self.style).heat(one))
        });
        let hint = notes(&listing, sources, true).into_iter().next().unwrap_or("Press ? for the keys".into());
        let first = hottest.first().copied().unwrap_or(0);
        let mut cursor = Cursor { selected: first, top: None, shows_arrows: true, message: hint.clone() };
        loop {
            let page = draw(terminal, &annotated(self.style), &mut cursor)?;
            let (key, at) = (terminal.key()?, cursor.selected);
            let rank = hottest.iter().position(|&index| index == at);
            let ranked = |rank: usize| hottest.get(rank % hottest.len().max(1)).copied().unwrap_or(at);
            cursor.message.clone_from(&hint);
            let instruction = &listing.instructions[at];
            match key {
                KeyCode::Char('q') | KeyCode::Esc | KeyCode::Left => return Ok(()),
                KeyCode::Up => cursor.selected = at.saturating_sub(1),
                KeyCode::Down => cursor.selected = last.min(at + 1),
                KeyCode::PageUp => cursor.selected = at.saturating_sub(page),
                KeyCode::PageDown | KeyCode::Char(' ') => cursor.selected = last.min(at + page),
                KeyCode::Home => cursor.selected = 0,
                KeyCode::End => cursor.selected = last,
                KeyCode::Char('H') => (cursor.selected, cursor.top) = (first, None),
                KeyCode::Tab => {
                    (cursor.selected, cursor.top) = (ranked(rank.map_or(0, |rank| rank + 1)), None)
                }
                KeyCode::BackTab => {
                    (cursor.selected, cursor.top) =
                        (ranked(rank.map_or(0, |rank| rank + hottest.len() - 1)), None)
                }
                KeyCode::Char('s') => {
                    (self.style.shows_source, cursor.top) = (!self.style.shows_source, None)
                }
                KeyCode::Char('j') => cursor.shows_arrows ^= true,
                KeyCode::Char('p') => self.style.share.is_global ^= true,
                KeyCode::Char('t') => {
                    self.style.figure = match self.style.figure {
                        Figure::Percent => Figure::Samples,
                        Figure::Samples => Figure::Period,
                        Figure::Period => Figure::Percent,
                    }
                }
                KeyCode::Char('h' | '?') | KeyCode::F(1) => terminal.read("Keys", HELP.as_bytes())?,
                KeyCode::Enter | KeyCode::Right => match (instruction.flow, listing.jump_of(instruction)) {
                    (_, Some(target)) => cursor.selected = target,
                    (Flow::Return, _) => return Ok(()),
                    (Flow::Next, _) => cursor.message = "Enter follows jumps and calls".into(),
                    _ => match self.callee(&listing, at) {
                        Ok(callee) => self.browse(terminal, &callee)?,
                        Err(why) => cursor.message = why.into(),
                    },
                },
                _ => {}
            }
        }
    }

    /// The function that an instruction branches to, with its costs if it has any.
    fn callee(&self, listing: &Listing, index: usize) -> Result<FunctionCosts, &'static str> {
        let target = listing.instructions[index].target.filter(|target| !target.is_data);
        let address = target.ok_or("Its target is known only when it runs")?.address;
        let symbol = listing.code.symbol_at_link_address(address).ok_or("Its target has no symbol")?;
        let (tables, binary) = (&self.costs.tables, listing.code.function.binary);
        let sampled = self.costs.functions.iter().find(|other| {
            let other = tables.function(other.id);
            other.binary == binary && other.start.0 == symbol.start
        });
        let unsampled =
            || FunctionCosts { id: tables.neighbour(listing.function.id, &symbol), ..Default::default() };
        Ok(sampled.cloned().unwrap_or_else(unsampled))
    }
}

/// Returns how many rows fit.
fn draw(terminal: &mut Terminal, annotation: &Annotation, cursor: &mut Cursor) -> io::Result<usize> {
    let (rows, labels, listing) = (rows(annotation), annotation.labels(), annotation.listing);
    let row_of = |index| rows.iter().position(|row| matches!(row, Row::Instruction(it) if *it == index));
    let selected = row_of(cursor.selected).unwrap_or_default();
    let target = listing
        .jump_of(&listing.instructions[cursor.selected])
        .and_then(row_of)
        .filter(|_| cursor.shows_arrows);
    let page = terminal.height().saturating_sub(3).max(1);
    let middle = selected.saturating_sub(page / 2).min(rows.len().saturating_sub(page));
    // The line of source above the first instruction stays in sight.
    let highest = if cursor.selected == 0 { 0 } else { selected };
    let lowest = (selected + 1).saturating_sub(page);
    let top = *cursor.top.insert(cursor.top.unwrap_or(middle).min(highest).max(lowest));

    let [samples, function] = annotation.titles();
    let mut lines = vec![(Look::Title, 0, samples.into_bytes()), (Look::Heading, 0, function.into_bytes())];
    for (at, row) in rows.iter().enumerate().skip(top).take(page) {
        let arrow = match target.map(|target| (target, selected.min(target), selected.max(target))) {
            Some((target, first, _)) if at == first => {
                if at == target {
                    "┌─▶"
                } else {
                    "┌──"
                }
            }
            Some((target, _, last)) if at == last => {
                if at == target {
                    "└─▶"
                } else {
                    "└──"
                }
            }
            Some((_, first, last)) if (first..last).contains(&at) => "│  ",
            _ => "   ",
        };
        let look = match *row {
            _ if at == selected => Look::Selected,
            Row::Source(..) => Look::Source,
            Row::Instruction(index) => Look::Share(annotation.heat(index)),
        };
        lines.push((look, 0, annotation.browser_row(row, &labels).join(arrow).into_bytes()));
    }
    terminal.draw(&lines, &cursor.message)?;
    Ok(page)
}
