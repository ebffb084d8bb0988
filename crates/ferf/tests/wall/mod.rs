//! `--wall`, `--wakers` and `--critical-path`, on programs whose waits are known.

mod built;
mod long_waits;
mod waits;
