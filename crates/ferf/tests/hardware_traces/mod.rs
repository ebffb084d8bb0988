//! Recordings of Intel PT and Arm SPE, through every command that reads them.

mod pt;
mod spe;
