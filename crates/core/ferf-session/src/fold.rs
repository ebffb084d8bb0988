//! Adding samples up on every core. Sums need no order, and each thread keeps its own.

use std::sync::Arc;

use ferf_data::Error;

use crate::consumer::{Render, Select};
use crate::filter::Filter;
use crate::item::Item;
use crate::session::Session;
use crate::summary::Summary;
use crate::unordered::{Survey, Unordered, names_thread};

/// What the threads made of a recording.
pub struct Folded<T, E = Error> {
    /// One for each thread. Which samples went to which differs from run to run.
    pub states: Vec<T>,
    pub summary: Summary,
    /// After damage to the recording, `states` hold the samples that came before it.
    pub result: Result<(), E>,
}

/// Lets the timeline stand in for the unordered reader.
struct AllSamples<W> {
    watch: W,
    filter: Arc<Filter>,
}

impl<W: FnMut(&Item) -> Result<(), Error> + Send> Select for AllSamples<W> {
    type Note = ();
    type Error = Error;

    #[inline]
    fn select(&mut self, item: &Item) -> Result<Option<()>, Error> {
        if names_thread(item.record.kind) {
            (self.watch)(item)?;
        }
        Ok((item.is_sample() && self.filter.passes(item)?).then_some(()))
    }

    fn is_alike_for_event(&self, (): &()) -> bool {
        self.filter.passes_all()
    }
}

struct Adder<'a, T, A> {
    state: T,
    add: &'a A,
}

impl<S: Select, T, A: Fn(&mut T, &Item, &S::Note) -> Result<(), S::Error>> Render<S> for Adder<'_, T, A> {
    type Output = ();

    #[inline]
    fn render(&mut self, item: &Item, note: &S::Note, (): &mut ()) -> Result<(), S::Error> {
        (self.add)(&mut self.state, item, note)
    }
}

impl Session {
    /// Gives each sample that passes the filter to `add`, on every core and in no particular order. Each thread adds
    /// to a state of its own, which `new` makes.
    pub fn fold<T: Send>(
        self,
        new: impl Fn() -> T + Sync,
        add: impl Fn(&mut T, &Item) -> Result<(), Error> + Sync,
    ) -> Folded<T> {
        self.fold_watching_threads(|_| Ok(()), new, add)
    }

    /// As [`Session::fold`]. `watch` also sees, in time order, each record that starts or names a thread.
    pub fn fold_watching_threads<T: Send>(
        mut self,
        watch: impl FnMut(&Item) -> Result<(), Error> + Send,
        new: impl Fn() -> T + Sync,
        add: impl Fn(&mut T, &Item) -> Result<(), Error> + Sync,
    ) -> Folded<T> {
        let (filter, jobs) = (self.filter(), self.jobs());
        let survey =
            self.options.is_ordered.then(|| Survey::of(&self.records, &self.machine.world.header, jobs));
        let Some(survey) = survey.flatten() else {
            return self
                .fold_selected(AllSamples { watch, filter }, new, |state, item, ()| add(state, item))
                .1;
        };
        let mut summary = Summary::new();
        let (states, result) = match Unordered::new(survey, &mut self.machine, &filter, &mut summary, watch) {
            Ok(unordered) => unordered.fold(jobs, &mut summary, new, add),
            Err(error) => (Vec::new(), Err(error)),
        };
        summary.take_machine(self.machine);
        Folded { states, summary, result }
    }

    /// As [`Session::fold`], for sums that depend on earlier items: `select` sees all of them in time order first.
    pub fn fold_selected<S: Select, T: Send>(
        self,
        select: S,
        new: impl Fn() -> T + Sync,
        add: impl Fn(&mut T, &Item, &S::Note) -> Result<(), S::Error> + Sync,
    ) -> (S, Folded<T, S::Error>) {
        let new_adder = || Adder { state: new(), add: &add };
        self.run_and_keep(select, new_adder, |()| Ok(()), |adder| adder.state)
    }
}
