//! What spans the views of a profile: they read a recording once, and give the same answers.

mod agreement;
mod forms;
mod functions;
mod reading;
mod stacks;
mod verdict;
mod workloads;
