//! Bounds the sum of all threads' caches.

use crate::tally::Counters;

/// So many threads get caches of the full size. More share what those would have.
const WHOLE_SHARES: usize = 4;

/// One thread's part of the memory for caches. It shrinks as more resolvers are made.
#[derive(Clone, Copy)]
pub struct Share<'a> {
    pub(crate) resolvers: &'a boxcar::Vec<Counters>,
}

impl Share<'_> {
    /// The size of a cache that would be `most` if there were few threads. It is at least 1.
    #[inline]
    pub fn of(self, most: usize) -> usize {
        (most * WHOLE_SHARES).div_ceil(self.resolvers.count().max(WHOLE_SHARES))
    }
}

#[cfg(test)]
mod tests {
    use crate::{Engine, Policy};

    #[test]
    fn the_shares_of_many_threads_add_up_to_those_of_a_few() {
        let engine = Engine::new(Policy::default());
        let mut resolvers = vec![engine.resolver(), engine.resolver()];
        assert_eq!(resolvers[0].share().of(6400), 6400);
        resolvers.resize_with(64, || engine.resolver());
        assert_eq!(resolvers.iter().map(|resolver| resolver.share().of(6400)).sum::<usize>(), 4 * 6400);
    }
}
