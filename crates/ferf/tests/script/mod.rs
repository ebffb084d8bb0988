//! `ferf script`, `evlist` and `buildid-list`, run as a user would run them.

mod arguments;
mod bad_input;
mod corpus;
mod differences;
mod forms;
mod jit;
mod live;
mod ordering;
mod python;
mod records;
mod repeats;
mod stacks;
