//! `ferf mem report`: `ferf report --mem-mode` with columns to suit the recording.

use std::ffi::OsString;

use ferf_report::{Aggregated, Plan};
use ferf_script::AccessListing;
use ferf_session::stack::{Engine, Policy};

use crate::Failure;
use crate::args::{Applied, Command, Opt, Value, flag};
use crate::filter;
use crate::input::Input;
use crate::output::{self, Stdout};
use crate::reporting;
use crate::reporting::options::{self, Accesses, Options};

fn set_type(options: &mut Options, value: Value) -> Applied {
    let kinds = value.text()?.to_ascii_lowercase();
    if let Some(unknown) = kinds.split(',').find(|kind| !["load", "store"].contains(kind)) {
        return Err(format!("`{unknown}` is neither load nor store"));
    }
    options.accesses.only_stores = !kinds.contains("load");
    Ok(())
}

type O = Opt<Options>;

#[rustfmt::skip]
static OWN: &[O] = &[
    flag!("summary", accesses.sums_up, "levels, latencies and contended cache lines, on one screen").ours(),
    flag!("dump-raw-samples", accesses.dumps, "print each sample on a line").short('D'),
    O::value("type", "list", "what was recorded: load, store or both; stores have no latency", set_type).short('t'),
    flag!("phys-data", accesses.physical, "add a column with the physical address").short('p'),
    flag!("data-page-size", accesses.page_size, "add a column with the size of the data's page"),
    O::value("", "text", "the same as --field-separator", options::set_separator).short('x'),
    O::lacking("type-profile", "ferf does not find the types of data").short('T'),
];

pub static COMMAND: Command<Options> = Command {
    name: "mem report",
    usage: "[<options>]",
    options: &[
        &Input::file_options(),
        OWN,
        options::OUTPUTS,
        options::COLUMNS,
        options::TREES,
        &Input::stack_options(),
        &Input::unmapped_option(),
        &Input::verbose_option(),
        &filter::options(),
        &filter::switch_options(),
        options::FILTERS,
        &Input::trace_options(),
        &Input::symbol_options(),
        options::LACKING,
    ],
    examples: &[
        ("ferf mem report --summary", "levels, latencies and contended cache lines"),
        ("ferf mem report --stdio --sort mem,symbol_daddr", "which variables come from which level"),
        ("ferf mem report -D -x ,", "every sample, as CSV"),
    ],
};

pub fn run(arguments: &[OsString]) -> Result<(), Failure> {
    let mut options = Options::new();
    options.table.memory = true;
    options.table.shows_samples = true;
    options.parse(&COMMAND, arguments)?;
    let Accesses { only_stores, physical, page_size, dumps, sums_up } = options.accesses;
    if dumps && sums_up {
        return Err(COMMAND.misuse("-D and --summary exclude each other"));
    }
    if dumps || sums_up {
        // A record of a trace is a sample of several events. Here it must count once.
        let trace = &mut options.input.session.trace;
        if trace.wanted.is_none() {
            trace.add(Some("M")).map_err(Failure::new)?;
        }
        return if dumps { dump(options) } else { sum_up(options) };
    }
    let usual = match (only_stores, physical || page_size) {
        (true, _) => Some("mem,sym,dso,symbol_daddr,dso_daddr,tlb,locked"),
        (false, true) => Some("local_weight,mem,sym,dso,symbol_daddr,dso_daddr,snoop,tlb,locked,blocked"),
        (false, false) => None,
    };
    options.table.sort = options.table.sort.take().or(usual.map(str::to_owned)).map(|keys| {
        keys + if physical { ",phys_daddr" } else { "" } + if page_size { ",data_page_size" } else { "" }
    });
    reporting::run(options)
}

fn dump(options: Options) -> Result<(), Failure> {
    let session = options.input.session()?;
    let engine = Engine::new(Policy::default());
    let listing = AccessListing {
        separator: options.table.separator.as_deref(),
        physical: options.accesses.physical,
        page_size: options.accesses.page_size,
        hides_unresolved: options.table.hides_unresolved,
    };
    let (summary, result) = listing.print(session, &options.switch, &engine, &mut Stdout::open()?)?;
    reporting::conclude(&summary, &engine.tally(), &options);
    crate::leave_to_exit((summary, engine));
    Ok(result?)
}

fn sum_up(mut options: Options) -> Result<(), Failure> {
    let session = options.input.session()?;
    let symbol_filter = options.table.symbol_filter.clone();
    let plan = Plan { hides_unresolved: options.table.hides_unresolved, symbol_filter, ..ferf_mem::plan() };
    let Aggregated { rows, summary, tally, result } = reporting::aggregate(session, plan, &mut options)?;
    reporting::conclude(&summary, &tally, &options);
    let Some(text) = ferf_table::memory::summary(&rows) else {
        result?;
        return Err(Failure::new(format_args!(
            "{}: it has no samples of loads or stores; record with `ferf mem record`",
            options.input.path().display()
        )));
    };
    output::print(&text)?;
    Ok(result?)
}
