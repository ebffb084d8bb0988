//! `--switch-on` and `--switch-off`: events that start and stop the flow of samples.

use ferf_session::{Item, Session};

use crate::Error;

#[derive(Default, Clone)]
pub struct Switch {
    pub on: Option<Vec<u8>>,
    pub off: Option<Vec<u8>>,
    pub shows_both: bool,
    /// Whether an odd number of the two events has come.
    is_flipped: bool,
}

impl Switch {
    /// Whether either option was given.
    pub fn is_set(&self) -> bool {
        self.on.is_some() || self.off.is_some()
    }

    /// Fails if a file lacks either event.
    pub fn check(&self, session: &Session) -> Result<(), Error> {
        let header = session.header();
        let has = |name: &Vec<u8>| {
            let mut events = header.events.iter().enumerate();
            events.any(|(index, event)| ferf_session::event_name(event, session.tracepoint(index)) == *name)
        };
        match [&self.on, &self.off].into_iter().flatten().find(|name| header.file.is_some() && !has(name)) {
            Some(missing) => Err(Error::NoSuchEvent(missing.clone())),
            None => Ok(()),
        }
    }

    #[inline]
    pub fn passes(&mut self, item: &Item) -> bool {
        let is_off = self.on.is_some() != self.is_flipped;
        let awaited = if is_off { &self.on } else { &self.off };
        let name = || item.event_index().map(|index| item.event_name(index));
        if awaited.is_some() && *awaited == name() {
            self.is_flipped ^= true;
            return self.shows_both;
        }
        !is_off
    }
}
