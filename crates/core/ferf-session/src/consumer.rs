//! The parts of a consumer that needs its output in time order.

use crate::item::Item;

/// The ordered part of a consumer: filters, and whatever depends on earlier items.
///
/// It runs on one thread at a time, so it bounds the speed of the whole.
pub trait Select: Send {
    /// What it tells [`Render`] about an item.
    type Note: Send;
    /// An error ends the run, after the output of all earlier items has reached the sink.
    type Error: From<ferf_data::Error> + Send;

    /// Keeps an item by returning a note for it.
    fn select(&mut self, item: &Item) -> Result<Option<Self::Note>, Self::Error>;

    /// Whether later samples of the same event would get this note too, whatever they hold, and change nothing here.
    ///
    /// [`Select::select`] is then not asked about most of them, which makes the ordered part several times shorter.
    /// It still sees every sample of a guest.
    fn is_alike_for_event(&self, _note: &Self::Note) -> bool {
        false
    }
}

/// The parallel part of a consumer. Each thread has its own, and none sees all items.
pub trait Render<S: Select> {
    /// What one batch yields. The sink must leave it empty, and it is then used again.
    type Output: Default + Send;

    /// Adds one item to its batch's output.
    fn render(&mut self, item: &Item, note: &S::Note, output: &mut Self::Output) -> Result<(), S::Error>;

    /// Whether a sample with this note is sure to have its own address named. Its symbols may then be read beforehand.
    fn needs_symbols(&self, _note: &S::Note) -> bool {
        false
    }
}

/// The renderer of a consumer that does all its work in [`Select`].
pub struct NoOutput;

impl<S: Select> Render<S> for NoOutput {
    type Output = ();

    fn render(&mut self, _: &Item, _: &S::Note, (): &mut ()) -> Result<(), S::Error> {
        Ok(())
    }
}
