//! `ferf inject --jit`: a copy of a recording in which JIT functions are ordinary libraries.
//!
//! Without `--jit` the copy only loses its compression, or turns from a file to a pipe or back.
//! ferf itself reads jitdump files directly. This is for scripts that call it, and for other readers.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use ferf_data::Endian;
use ferf_data::feature::id;
use ferf_record::inject::{self, CopyError, Library};

use crate::args::{Command, Opt, flag};
use crate::input::Input;
use crate::{Failure, interrupt, output};

#[derive(Default)]
pub struct Options {
    input: Input,
    output: Option<PathBuf>,
    jit: bool,
    verbose: bool,
}

ferf_args::shares!(Options, input: Input);

type O = Opt<Options>;
const ONLY_JIT: &str = "ferf injects only JIT code";

pub static COMMAND: Command<Options> = Command {
    name: "inject",
    usage: "[<options>]",
    options: &[
        &Input::file_options(),
        &[
            flag!("jit", jit, "write each function of the jitdump files as a library, and map it").short('j'),
            O::value("output", "file", "the new recording (default: a pipe to standard output)", |o, v| {
                o.output = Some(v.path()).filter(|path| path != Path::new("-"));
                Ok(())
            })
            .short('o'),
            flag!("verbose", verbose, "say how many functions were injected").short('v'),
            O::lacking("build-ids", ONLY_JIT).short('b'),
            O::lacking("buildid-all", ONLY_JIT),
            O::lacking("mmap2-buildids", ONLY_JIT).short('B'),
            O::lacking("mmap2-buildid-all", ONLY_JIT),
            O::lacking("known-build-ids", ONLY_JIT),
            O::lacking("sched-stat", ONLY_JIT).short('s'),
            O::lacking("vmlinux", ONLY_JIT).short('k'),
            O::lacking("ignore-vmlinux", ONLY_JIT),
            O::lacking("kallsyms", ONLY_JIT),
            O::lacking("itrace", ONLY_JIT),
            O::lacking("strip", ONLY_JIT),
            O::lacking("vm-time-correlation", ONLY_JIT),
            O::lacking("guest-data", ONLY_JIT),
            O::lacking("guestmount", ONLY_JIT),
            O::lacking("unwind-style", ONLY_JIT),
            O::lacking("convert-callchain", ONLY_JIT),
            O::lacking("aslr", ONLY_JIT),
        ],
    ],
    examples: &[
        ("ferf inject --jit -i perf.data -o perf.jit.data", "let perf name the code of `node --perf-prof`"),
        ("ferf inject -i perf.data -o plain.data", "undo `record -z`, for a reader that lacks zstd"),
    ],
};

pub fn run(arguments: &[OsString]) -> Result<(), Failure> {
    let mut options = Options::default();
    COMMAND.parse_all(arguments, &mut options)?;
    if let Some(path) = &options.output {
        let target = ferf_data::target::for_copy_of(options.input.path(), path);
        options.output = Some(target.map_err(|error| cannot_write(path, error))?);
    }
    let mut recording = options.input.open()?;
    let search = ferf_session::search_for(&recording, options.input.session.search.clone());
    if recording.header.endian == Endian::Big || recording.header.features.has(id::AUXTRACE) {
        let path = recording.path.display();
        return Err(Failure::new(format_args!(
            "{path}: big-endian recordings and hardware traces cannot be rewritten; `ferf script` needs no inject step"
        )));
    }

    // The copy takes its name only when it is whole, so the input may be its own output.
    let path = options.output.as_deref();
    let create = |path| {
        let file = temporary_beside(path).map_err(|error| cannot_write(path, error))?;
        interrupt::delete_on_signal(vec![file.path().to_owned()]);
        Ok::<_, Failure>(file)
    };
    let file = interrupt::uninterrupted(|| path.map(create).transpose())?;
    let settings = inject::Settings {
        file: file.as_ref().map(|file| file.as_file()),
        jit: options.jit.then_some(&search),
        name_of: |each| ferf_session::event_name(each, None),
        store: &|library| store(library, path),
        warn: |warning| output::warn(warning),
    };
    let count = inject::copy(&mut recording, settings).map_err(|error| match (error, path) {
        (CopyError::Data(error), _) => error.into(),
        (CopyError::Library(library, error), _) => cannot_write(&library, error),
        (CopyError::Output(error), Some(path)) => cannot_write(path, error),
        (CopyError::Output(error), None) => Failure::output(error),
    })?;
    if let Some((file, path)) = file.zip(path) {
        interrupt::uninterrupted(|| {
            ferf_record::make_way(path)?;
            file.persist(path).map_err(|error| cannot_write(path, error.error))
        })?;
    }
    if !search.bundles.is_empty()
        || recording.directory.is_some_and(|directory| directory.join("kcore_dir").is_dir())
    {
        output::warn(format_args!(
            "the copy has the records of {}, but not the binaries that came with them; \
             `ferf script` reads the original with no inject step",
            options.input.path().display()
        ));
    }
    if options.verbose {
        output::tell(format_args!("injected {count} function(s)"));
    }
    Ok(())
}

/// A library goes beside its dump if that is where the recording says, and otherwise beside the copy. So a
/// bundle from someone else cannot name a folder to write in.
fn store(library: Library, copy: Option<&Path>) -> Result<PathBuf, CopyError> {
    let failed = |path: &Path, error| CopyError::Library(path.to_owned(), error);
    let path = match library.path.file_name() {
        Some(name) if library.path.parent() != library.dump.parent() => {
            let beside = copy.map_or(name.into(), |path| path.with_file_name(name));
            std::path::absolute(&beside).map_err(|error| failed(&beside, error))?
        }
        _ => library.path.to_owned(),
    };
    interrupt::uninterrupted(|| replace_file(&path, library.contents))
        .map_err(|error| failed(&path, error))?;
    Ok(path)
}

fn cannot_write(path: &Path, error: io::Error) -> Failure {
    Failure::new(format_args!("cannot write {}: {error}", path.display()))
}

fn temporary_beside(path: &Path) -> io::Result<tempfile::NamedTempFile> {
    if path.metadata().is_ok_and(|existing| !existing.is_file()) {
        return Err(io::Error::other("it is not a regular file; to write to a pipe, use -o -"));
    }
    tempfile::NamedTempFile::new_in(
        path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new(".")),
    )
}

/// By renaming, so that a link planted under the name is replaced rather than followed.
fn replace_file(path: &Path, contents: &[u8]) -> io::Result<()> {
    let mut file = temporary_beside(path)?;
    file.write_all(contents)?;
    file.persist(path).map(drop).map_err(|error| error.error)
}
