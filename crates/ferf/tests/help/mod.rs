//! `ferf help`, the manual pages and the guides.

mod guides;
mod manual;
