//! The command line of `ferf compare`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use crate::Failure;
use crate::args::{Command, Opt, flag};
use crate::input::Input;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Text,
    Json,
    Markdown,
}

pub struct Options {
    /// Its path is not used.
    pub input: Input,
    /// Two commands, or two recordings or folders of them. With `keep`, one command will do.
    pub sides: Vec<OsString>,
    pub budget: Duration,
    pub runs: Option<usize>,
    pub warm_ups: usize,
    pub hertz: u64,
    pub reads_runtimes: bool,
    pub keep: Option<PathBuf>,
    pub fail_above: Option<f64>,
    pub format: Format,
    pub page: Option<PathBuf>,
}

ferf_args::shares!(Options, input: Input);

type O = Opt<Options>;

#[rustfmt::skip]
const OPTIONS: &[O] = &[
    O::value("budget", "seconds", "stop running after this long, if the answer is not clear sooner (default: 45)", |o, v| {
        Duration::try_from_secs_f64(v.number()?).map(|time| o.budget = time).map_err(|_| "expects a number of seconds".into())
    }),
    O::value("runs", "n", "run each command exactly this often", |o, v| {
        o.runs = Some(v.number().ok().filter(|runs| (1..=1024).contains(runs)).ok_or("expects a number from 1 to 1024")?);
        Ok(())
    }).short('r'),
    O::value("warm-up", "n", "run each command this often first, uncounted (default: 1)", |o, v| v.number().map(|runs| o.warm_ups = runs)),
    O::value("freq", "hertz", "samples each second (default: 1999)", |o, v| v.number().map(|hertz| o.hertz = hertz)).short('F'),
    flag!("wall", input.elapsed.wall, "compare where threads wait too"),
    flag!("runtimes", reads_runtimes, "read the frames of Python, Java, JavaScript and .NET (default)"),
    O::value("keep", "dir", "keep the recordings, as bundles; with one command, only make such a baseline", |o, v| v.store(&mut o.keep)),
    O::value("fail-above", "percent", "exit with 1 if the elapsed time surely grew by more than this", |o, v| {
        let percent = v.text()?.trim_end_matches('%').parse().ok().filter(|percent: &f64| percent.is_finite() && *percent >= 0.0);
        percent.map(|percent| o.fail_above = Some(percent)).ok_or("expects a percentage such as 5".into())
    }),
    O::flag("json", "print JSON", |o, on| o.format = if on { Format::Json } else { Format::Text }),
    O::flag("markdown", "print Markdown, for a pull request", |o, on| o.format = if on { Format::Markdown } else { Format::Text }),
    O::value("output", "file.html", "also write a page, in which only real changes are coloured", |o, v| v.store(&mut o.page)).short('o'),
    flag!("force", input.force, "read recordings that another user owns").short('f'),
];

pub static COMMAND: Command<Options> = Command {
    name: "compare",
    usage: "[<options>] <old> <new>",
    options: &[OPTIONS, &Input::interpreter_option(), &Input::symbol_options()],
    examples: &[
        (
            "ferf compare './old input' './new input'",
            "run both in turn until it is clear whether, and where, they differ",
        ),
        ("ferf compare --fail-above 5 --markdown ./old ./new", "the same for CI"),
        ("ferf compare --keep base --runs 20 ./app", "keep a baseline"),
        ("ferf compare base today", "compare two folders of recordings"),
    ],
};

pub fn parse(arguments: &[OsString]) -> Result<Options, Failure> {
    let mut options = Options {
        input: Input::default(),
        sides: Vec::new(),
        budget: Duration::from_secs(45),
        runs: None,
        warm_ups: 1,
        hertz: 1999,
        reads_runtimes: true,
        keep: None,
        fail_above: None,
        format: Format::Text,
        page: None,
    };
    let mut rest = COMMAND.parse(arguments, &mut options)?;
    while !rest.is_empty() {
        options.sides.push(rest.remove(0));
        rest = COMMAND.parse(&rest, &mut options)?;
    }
    options.input = options.input.folded();
    match options.sides.len() {
        2 => Ok(options),
        1 if options.keep.is_some() => Ok(options),
        _ => Err(COMMAND.misuse(
            "name two commands, each in quotes with its arguments; or two recordings, or folders of them",
        )),
    }
}
