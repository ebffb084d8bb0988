//! `ferf flamegraph`, and the profile formats of `ferf export`, beside the tools that read them.

mod bad_input;
mod formats;
mod kernel_addresses;
mod live;
mod page;
mod picture;
mod wall;
