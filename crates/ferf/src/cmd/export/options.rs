//! The command line of `ferf export`.

use std::ffi::OsString;

use crate::Failure;
use crate::args::{Command, Opt};
use crate::elapsed::Elapsed;
use crate::filter;
use crate::input::Input;

#[derive(Clone, Copy)]
pub enum Format {
    Tables(Store),
    Profile(Tool),
    Perfetto,
}

#[derive(Clone, Copy)]
pub enum Tool {
    Folded,
    Pprof,
    Firefox,
}

#[derive(Clone, Copy)]
pub enum Store {
    Sqlite,
    Postgres,
    Parquet,
}

pub struct Options {
    pub input: Input,
    pub model: ferf_export::Options,
    pub format: Format,
    pub target: OsString,
    pub replaces: bool,
    is_format_given: bool,
}

ferf_args::shares!(Options, input: Input);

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

pub static COMMAND: Command<Options> = Command {
    name: "export",
    usage: "[<options>] <file.db | postgresql://... | folder | file>",
    options: &[
        &FILE_OPTIONS,
        &[
            O::value(
                "format",
                "name",
                "sqlite (default), postgresql (default for a URL), parquet,\nfolded, pprof, firefox or perfetto",
                |o, v| {
                    o.format = match v.text()? {
                        "sqlite" => Format::Tables(Store::Sqlite),
                        "postgresql" | "postgres" => Format::Tables(Store::Postgres),
                        "parquet" => Format::Tables(Store::Parquet),
                        "folded" => Format::Profile(Tool::Folded),
                        "pprof" => Format::Profile(Tool::Pprof),
                        "firefox" => Format::Profile(Tool::Firefox),
                        "perfetto" => Format::Perfetto,
                        _ => {
                            return Err(
                                "expects sqlite, postgresql, parquet, folded, pprof, firefox or perfetto"
                                    .into(),
                            );
                        }
                    };
                    o.is_format_given = true;
                    Ok(())
                },
            ),
            O::flag("force", "replace an earlier export", |o, on| o.replaces = on),
            O::flag("call-paths", "export the samples' stacks (default)", |o, on| o.model.call_paths = on),
            O::flag(
                "tracepoints",
                "export the samples of tracepoints, with their fields (default)",
                |o, on| o.model.tracepoints = on,
            ),
        ],
        &Input::event_option(),
        &Elapsed::options(),
        &Input::stack_options(),
        &Input::unmapped_option(),
        &Input::interpreter_option(),
        &Input::verbose_option(),
        &filter::options(),
        &Input::trace_options(),
        &Input::symbol_options(),
    ],
    examples: &[
        ("ferf export out.db", "write perf.data to a SQLite database"),
        ("ferf export postgresql://me@host/profile", "write it to PostgreSQL, creating the database"),
        ("ferf export --format parquet fleet", "add it to a folder of Parquet files"),
        ("ferf export --format pprof cpu.pb.gz", "write it for `go tool pprof`"),
        (
            "ferf export --format perfetto calls.pftrace",
            "write a timeline of threads' states, or of an Intel PT trace's calls",
        ),
        ("ferf export --format folded -", "print its folded stacks"),
    ],
};

impl Options {
    /// Those besides the filters that decide what the rows hold, as a command line.
    pub fn describe(&self) -> String {
        let Input { policy, session, elapsed, .. } = &self.input;
        let words = [
            (!self.model.call_paths, "--no-call-paths".to_owned()),
            (!self.model.tracepoints, "--no-tracepoints".into()),
            (!policy.inlines, "--no-inline".into()),
            (policy.keeps_unmapped, "--keep-unmapped".into()),
            (
                policy.max_frames != Input::default().policy.max_frames,
                format!("--max-stack {}", policy.max_frames),
            ),
            (!session.search.demangle, "--no-demangle".into()),
            (session.search.demangle_kernel, "--demangle-kernel".into()),
            (session.trace.is_off, "--no-itrace".into()),
            (elapsed.wall, "--wall".into()),
            (elapsed.path.is_some(), format!("--critical-path{}", elapsed.end_as_typed)),
        ];
        let words = words.into_iter().filter(|word| word.0).map(|word| word.1);
        Vec::from_iter(words.chain(self.input.trace_letters.iter().map(|it| format!("--itrace={it}"))))
            .join(" ")
    }
}

pub fn parse(arguments: &[OsString]) -> Result<Options, Failure> {
    let mut options = Options {
        input: Input::default(),
        model: ferf_export::Options::default(),
        format: Format::Tables(Store::Sqlite),
        target: OsString::new(),
        replaces: false,
        is_format_given: false,
    };
    options.input.session.trace.lists = true;
    (options.model.tracepoints, options.model.lines) = (true, true);
    let rest = COMMAND.parse(arguments, &mut options)?;
    if let Some((target, rest)) = rest.split_first() {
        COMMAND.parse_all(rest, &mut options)?;
        options.target = target.clone();
    }
    let is_url = options.target.to_string_lossy().contains("://");
    if is_url && !options.is_format_given {
        options.format = Format::Tables(Store::Postgres);
    }
    options.input.session.trace.lists = !matches!(options.format, Format::Profile(_));
    options.input.session.trace.pairs_calls = matches!(options.format, Format::Tables(_));

    let Options { format, target, input, model, .. } = &options;
    let is_profile = matches!(format, Format::Profile(_));
    let is_file = !matches!(format, Format::Tables(_));
    let mistakes = [
        (is_file && target.is_empty(), "name a file to export to, or - for standard output"),
        (
            !is_file && (target.is_empty() || target == "-"),
            "name a file, a URL or a folder to export to, such as out.db",
        ),
        (is_url && !matches!(format, Format::Tables(Store::Postgres)), "only PostgreSQL takes a URL"),
        (
            !is_profile && input.event.is_some() && !input.elapsed.is_asked_for(),
            "--event is for folded, pprof and firefox",
        ),
        (
            !is_profile && input.policy.hides_interpreters,
            "--hide-interpreter is for folded, pprof and firefox",
        ),
        (
            is_profile && !model.call_paths,
            "--no-call-paths is for databases; for fewer frames, pass --max-stack",
        ),
    ];
    match mistakes.iter().find(|mistake| mistake.0) {
        Some((_, what)) => Err(COMMAND.misuse(what)),
        None => Ok(options),
    }
}
