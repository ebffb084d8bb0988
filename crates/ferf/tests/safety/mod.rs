//! What no command may do, whatever recording it is given.

mod limits;
mod outputs;
mod untrusted;
