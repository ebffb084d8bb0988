//! perf.data in every form, with the hardware traces in it, from the header to a report's ordered table.
#![no_main]

use std::num::NonZeroUsize;

use ferf_data::{Error, Recording};
use ferf_report::{Aggregated, End, Mode, Order, Part, Plan, Stacks, Threshold};
use ferf_session::{Options, Session};

fn read(bytes: &[u8]) -> Result<(), Error> {
    let mut options = Options::default();
    (options.search, options.jobs) = (ferf_fuzz::search(), NonZeroUsize::MIN);
    options.trace.lists = bytes.len() & 8 == 0;
    let session = Session::new(Recording::open(&ferf_fuzz::file("perf.data", bytes))?, options)?;
    let plan = Plan {
        mode: [Mode::Samples, Mode::Branches, Mode::Memory][bytes.len() / 16 % 3],
        parts: vec![Part::Comm, Part::Function(End::Code), Part::Trace, Part::Socket, Part::DataDso],
        stacks: Stacks {
            are_kept: true,
            has_children: true,
            stitches_lbr: bytes.len() & 64 == 0,
            ..Stacks::default()
        },
        ..Plan::default()
    };
    let Aggregated { rows: profile, result, .. } =
        ferf_report::aggregate(session, &Default::default(), plan, None);
    let tables = profile.tables(&[vec![0, 1]], &Order::default(), 1);
    if let Some(&entry) = tables[0].leads().first() {
        profile.chains([entry]).tree(entry, Threshold::Period(0));
    }
    result
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = read(bytes).map_err(|error| error.to_string());
});
