//! `--wall`, `--wakers` and `--critical-path`, on programs whose waits are known.

mod long_waits;
mod waits;
