//! A big array of lazy values, most of which are never asked for.

use std::sync::OnceLock;

const PAGE: usize = 64;

/// Costs half a byte a slot until a slot's page is first used.
pub(crate) struct LazySlots<T> {
    pages: Vec<OnceLock<Box<[OnceLock<T>; PAGE]>>>,
}

impl<T> LazySlots<T> {
    pub fn new(count: usize) -> LazySlots<T> {
        LazySlots { pages: (0..count.div_ceil(PAGE)).map(|_| OnceLock::new()).collect() }
    }

    pub fn get_or_init(&self, index: usize, make: impl FnOnce() -> T) -> &T {
        let page = self.pages[index / PAGE].get_or_init(|| Box::new([const { OnceLock::new() }; PAGE]));
        page[index % PAGE].get_or_init(make)
    }
}

impl<T> Default for LazySlots<T> {
    fn default() -> LazySlots<T> {
        LazySlots::new(0)
    }
}
