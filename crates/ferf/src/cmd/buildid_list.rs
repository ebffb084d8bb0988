//! `ferf buildid-list`: the binaries of a recording, each with its build id.

use std::ffi::OsString;

use ferf_data::BuildId;

use crate::args::{Command, Opt, flag};
use crate::input::Input;
use crate::{Failure, output};

#[derive(Default)]
pub struct Options {
    input: Input,
    with_hits: bool,
    kernel: bool,
}

ferf_args::shares!(Options, input: Input);

type O = Opt<Options>;

pub static COMMAND: Command<Options> = Command {
    name: "buildid-list",
    usage: "[<options>]",
    options: &[
        &Input::file_options(),
        &[
            flag!("with-hits", with_hits, "list only binaries that samples fell in").short('H'),
            flag!("kernel", kernel, "print the running kernel's build id").short('k'),
            O::flag("verbose", "say where the build ids came from", |o, on| o.input.verbosity = on.into())
                .short('v'),
            O::lacking("kernel-maps", "ferf does not list the running kernel's mappings").short('m'),
        ],
    ],
    examples: &[
        ("ferf buildid-list --with-hits", "see which binaries perf.data needs"),
        ("ferf buildid-list -i /bin/ls", "print one binary's build id"),
    ],
};

pub fn run(arguments: &[OsString]) -> Result<(), Failure> {
    let mut options = Options::default();
    COMMAND.parse_all(arguments, &mut options)?;
    let lone = match options.kernel {
        true => Some(
            ferf_symbols::running_kernel_build_id()
                .ok_or(Failure::with_status(1, "/sys/kernel/notes has no build id"))?,
        ),
        false => ferf_symbols::build_id_of(options.input.path()),
    };
    if let Some(id) = lone {
        return output::print(format!("{}\n", BuildId::new(&id)).as_bytes());
    }

    let (text, summary) = ferf_table::binaries::list(options.input.session()?, options.with_hits);
    summary.iter().flat_map(|summary| &summary.warnings).for_each(output::warn);
    output::print(&text?)
}
