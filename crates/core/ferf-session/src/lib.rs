//! A recording's events in time order, each with the process state of its moment, on every core.
//!
//! This counts the samples of each stack, by the names of its functions, inlined ones too:
//!
//! ```
//! use std::collections::BTreeMap;
//!
//! let mut counts = BTreeMap::<String, u64>::new();
//! let session = ferf_session::Session::open("../../../examples/fib")?;
//! session.for_each_sample(|item, _sample, frames| {
//!     let mut names = vec![String::from_utf8_lossy(item.task.comm)];
//!     for (spot, function) in item.task.functions(frames).rev() {
//!         let symbol = spot.place().and_then(|place| place.symbol);
//!         let name = function.inlined_name.or(symbol.map(|symbol| symbol.name));
//!         names.push(String::from_utf8_lossy(name.unwrap_or(b"[unknown]")));
//!     }
//!     *counts.entry(names.join(";")).or_default() += 1;
//! })?;
//! for (stack, count) in &counts {
//!     println!("{stack} {count}");
//! }
//! assert!(counts.keys().any(|stack| stack.ends_with(";fib;leaf;mix")));
//! # Ok::<(), ferf_data::Error>(())
//! ```
//!
//! # Using every core
//!
//! [`Session::fold`] shares the samples out among all cores, and an [`Engine`](stack::Engine) resolves each distinct
//! stack once. This finds the period that each source line took in the second half of a recording, and when it was
//! first sampled:
//!
//! ```
//! use std::collections::HashMap;
//!
//! use ferf_session::stack::{Engine, Line, Policy};
//! use ferf_session::{Filter, Session, Times};
//!
//! let mut session = Session::open("../../../examples/fib")?;
//! let mut filter = Filter::default();
//! filter.times = Some(Times::Shares(vec![(0.5, 1.0)]));
//! session.set_filter(filter)?;
//!
//! let engine = Engine::new(Policy { lines: true, ..Policy::default() });
//! let tables = engine.tables();
//! let new_state = || (engine.resolver(), HashMap::<Line, (u64, u64)>::new());
//! let folded = session.fold(new_state, |(resolver, lines), item| {
//!     let sample = item.sample()?;
//!     let stack = resolver.stack(&item.sampled(&sample));
//!     if let Some(line) = tables.site(stack.leaf).functions[0].line {
//!         let (period, first_time) = lines.entry(line).or_insert((0, u64::MAX));
//!         *period += sample.period;
//!         *first_time = sample.stamp.time.min(*first_time);
//!     }
//!     Ok(())
//! });
//! folded.result?;
//!
//! let mut totals = HashMap::<String, (u64, u64)>::new();
//! for (line, (period, time)) in folded.states.into_iter().flat_map(|(_, lines)| lines) {
//!     let place = format!("{}:{}", String::from_utf8_lossy(tables.text(line.file)), line.number);
//!     let (total, first_time) = totals.entry(place).or_insert((0, time));
//!     *total += period;
//!     *first_time = time.min(*first_time);
//! }
//! for (place, (period, first_time)) in &totals {
//!     println!("{place}: period {period}, first at {first_time} ns");
//! }
//! assert!(totals.keys().any(|place| place.contains("fib.c:")));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`Session::try_for_each_sample`] can stop early. For output in time order on every core, a consumer has three
//! parts, which [`Session::run`] drives:
//!
//! 1. [`Select`] sees every [`Item`] in order, on one thread at a time, and keeps those that it wants.
//! 2. [`Render`] turns batches of kept items into output, on every core.
//! 3. A sink receives each batch's output, in order.
//!
//! The result is the same for any number of threads.
//!
//! # Depending on it
//!
//! The crate is not on crates.io. Name the repository that you got ferf from, or a checkout of it:
//!
//! ```toml
//! [dependencies]
//! ferf-session = { git = "URL" }
//! ```
//!
//! No other crate of ferf is needed: every type that this one returns is here, or in [`data`], [`symbols`] or
//! [`tracepoint`].

mod batch;
mod code;
mod consumer;
mod count;
mod each;
mod event_name;
mod filter;
mod fold;
mod item;
mod load;
mod options;
mod order;
mod parallel;
mod pipeline;
mod scanner;
mod session;
mod side_band;
pub mod stack;
mod summary;
mod timeline;
mod unordered;
mod window;

pub use code::Instruction;
pub use consumer::{NoOutput, Render, Select};
pub use count::EventCounts;
pub use event_name::event_name;
pub use ferf_data::{self as data, Error, Sample};
pub use ferf_hwsamples::{Period, PtInfo, SpeCore, SpeInfo, TraceOptions, Traced, Wanted, branch_flag};
pub use ferf_machine::{
    Arch, Dso, FileAddress, Image, JitLoad, JitSchedule, MappedAddress, MappedRange, Place, SpaceVersion,
    Task,
};
pub use ferf_symbols as symbols;
pub use ferf_tracepoint as tracepoint;
pub use filter::{Filter, FilterError, Names, Times, Verdict};
pub use fold::Folded;
pub use item::Item;
pub use options::Options;
pub use parallel::{in_order, in_parallel, side_by_side, sort_in_parallel};
pub use session::{Session, search_for};
pub use summary::{Stage, Summary};
pub use window::{Traffic, Window};
