//! What `record -e` takes, and the values of its other options. No event is opened.
#![no_main]

use std::sync::LazyLock;

use ferf_record::{CallGraph, Catalog, ControlPath, Delay, Switch, Synthesis, Threads, values};

static CATALOG: LazyLock<Catalog> = LazyLock::new(Catalog::of_this_machine);

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = &*String::from_utf8_lossy(bytes);
    let _ = CATALOG.names_in(text);
    let _ = (text.parse::<CallGraph>(), text.parse::<ControlPath>(), text.parse::<Delay>());
    let _ = (text.parse::<Switch>(), text.parse::<Synthesis>(), text.parse::<Threads>());
    let _ = (values::branch_filter(text), values::cpus(text), values::pages(text), values::size(text));
    let _ = (values::registers(Some(text)), values::clock(text), values::ids(text));
});
