//! The command line of `ferf export`.

use std::ffi::OsString;

use ferf_session::Item;

use crate::Failure;
use crate::args::{Command, Opt};
use crate::filter::Filter;
use crate::input::Input;
use crate::text::event;

#[derive(Clone, Copy)]
pub enum Format {
    Sqlite,
    Postgres,
    Parquet,
}

pub struct Options {
    pub input: Input,
    pub filter: Filter,
    pub model: ferf_export::Options,
    pub format: Format,
    pub target: OsString,
    pub replaces: bool,
    pub verbose: bool,
    is_format_given: bool,
}

impl AsMut<Input> for Options {
    fn as_mut(&mut self) -> &mut Input {
        &mut self.input
    }
}

impl AsMut<Filter> for Options {
    fn as_mut(&mut self) -> &mut Filter {
        &mut self.filter
    }
}

type O = Opt<Options>;

/// Here `--force` replaces an export, and wanting to read someone's recording must not imply that.
const FILE_OPTIONS: [O; 3] = {
    let [input, _, jobs] = Input::file_options();
    [
        input,
        O::flag("trust", "read a recording that another user owns", |o, on| o.input.force = on).short('f'),
        jobs,
    ]
};

static COMMAND: Command<Options> = Command {
    name: "export",
    usage: "[<options>] <file.db | postgresql://... | folder>",
    options: &[
        &FILE_OPTIONS,
        &[
            O::value(
                "format",
                "name",
                "sqlite (default), postgresql (default for a URL) or parquet",
                |o, v| {
                    o.format = match v.text()? {
                        "sqlite" => Format::Sqlite,
                        "postgresql" | "postgres" => Format::Postgres,
                        "parquet" => Format::Parquet,
                        _ => return Err("expects sqlite, postgresql or parquet".into()),
                    };
                    o.is_format_given = true;
                    Ok(())
                },
            ),
            O::flag("force", "replace an earlier export", |o, on| o.replaces = on),
            O::flag("call-paths", "export the samples' stacks (default)", |o, on| o.model.call_paths = on),
            O::flag("inline", "export inlined functions as frames (default)", |o, on| o.model.inlines = on),
            O::value("max-stack", "n", "export at most this many frames (default: 127)", |o, v| {
                v.number().map(|n| o.model.max_stack = n)
            }),
            O::flag("tracepoints", "export the samples of tracepoints too", |o, on| o.model.tracepoints = on),
            O::flag("verbose", "say where symbols came from", |o, on| o.verbose = on).short('v'),
        ],
        &Filter::options(),
        &Input::trace_options(),
        &Input::symbol_options(),
    ],
    examples: &[
        ("ferf export out.db", "write perf.data to a SQLite database"),
        ("ferf export postgresql://me@host/profile", "write it to PostgreSQL, creating the database"),
        ("ferf export --format parquet fleet", "add it to a folder of Parquet files"),
    ],
};

fn name_event(item: &Item, index: usize) -> Vec<u8> {
    event::name(&item.header().events[index], item.tracepoint(index))
}

pub fn parse(arguments: &[OsString]) -> Result<Options, Failure> {
    let mut options = Options {
        input: Input::default(),
        filter: Filter::default(),
        model: ferf_export::Options::new(name_event),
        format: Format::Sqlite,
        target: OsString::new(),
        replaces: false,
        verbose: false,
        is_format_given: false,
    };
    options.input.session.trace.lists = true;
    let rest = COMMAND.parse(arguments, &mut options)?;
    let Some((target, rest)) = rest.split_first().filter(|(target, _)| !target.is_empty() && *target != "-")
    else {
        return Err(COMMAND.misuse("name a file, a URL or a folder to export to, such as out.db"));
    };
    COMMAND.parse_all(rest, &mut options)?;
    options.target = target.clone();
    match (target.to_string_lossy().contains("://"), options.format) {
        (true, _) if !options.is_format_given => options.format = Format::Postgres,
        (true, Format::Sqlite | Format::Parquet) => return Err(COMMAND.misuse("only PostgreSQL takes a URL")),
        _ => {}
    }
    Ok(options)
}
