//! `ferf archive`: makes a bundle from an existing recording.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use ferf_record::bundle::{self, Shape};

use crate::args::{Command, Opt, flag};
use crate::{Failure, output};

#[derive(Default)]
pub struct Config {
    input: Option<PathBuf>,
    output: Option<PathBuf>,
    as_directory: bool,
    has_sources: bool,
    force: bool,
}

type O = Opt<Config>;

pub static COMMAND: Command<Config> = Command {
    name: "archive",
    usage: "[<options>] [<recording>]",
    options: &[&[
        O::value("input", "file", "the recording (perf.data)", |c, path| path.store(&mut c.input)).short('i'),
        O::value(
            "output",
            "file",
            "the bundle (the recording's name and .tar.zst, or .bundle)",
            |c, path| path.store(&mut c.output),
        )
        .short('o'),
        flag!("directory", as_directory, "make a directory, which perf reads too, not one file"),
        flag!("force", force, "read a recording that another user owns").short('f'),
        flag!("sources", has_sources, "also store the source files that samples touch").ours(),
        O::lacking("all", "a bundle always holds the recording too"),
        O::lacking("unpack", "every ferf command reads a bundle as it is; for perf, use --directory"),
        O::lacking("exclude-buildids", "a bundle holds every binary that samples touch"),
    ]],
    examples: &[
        ("ferf archive", "put perf.data and its binaries in perf.data.tar.zst"),
        ("ferf script -i perf.data.tar.zst", "read that on any machine"),
    ],
};

pub fn run(arguments: &[OsString]) -> Result<(), Failure> {
    let mut config = Config::default();
    // As in perf, the recording may be named anywhere among the options.
    let rest = COMMAND.parse(arguments, &mut config)?;
    if let [input, rest @ ..] = &rest[..] {
        COMMAND.parse_all(rest, &mut config)?;
        if config.input.replace(input.into()).is_some() {
            return Err(COMMAND.misuse("name one recording"));
        }
    }
    let is_named = config.input.is_some();
    let input = config.input.unwrap_or("perf.data".into());
    if input != Path::new("-") {
        crate::input::check_recording(&input, is_named, config.force)?;
    }
    let (shape, suffix) =
        if config.as_directory { (Shape::Directory, ".bundle") } else { (Shape::File, ".tar.zst") };
    let destination = config.output.unwrap_or_else(|| {
        [input.components().as_path().as_os_str(), suffix.as_ref()].into_iter().collect::<OsString>().into()
    });

    let cache = ferf_symbols::Search::default().build_id_cache;
    let sources =
        config.has_sources.then(|| crate::bundled::sources_of(&input)).transpose()?.unwrap_or_default();
    let summary = bundle::archive(&input, &destination, shape, cache.as_deref(), &sources)?;
    for name in &summary.missing {
        output::warn(format_args!(
            "{name} is neither at its path nor in the build-id cache, so it is not in the bundle"
        ));
    }
    let size = summary.size as f64 / f64::from(1 << 20);
    output::tell(format_args!(
        "[ ferf archive: Bundled {} files, {size:.3} MB, in {} ]",
        summary.files,
        destination.display()
    ));
    Ok(())
}
