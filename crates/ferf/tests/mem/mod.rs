//! `ferf mem`.

mod record;
mod report;
