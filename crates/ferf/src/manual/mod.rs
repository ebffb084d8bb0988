//! `ferf help`, and everything else that is made from the tables of options.

mod compatibility;

use std::ffi::OsString;
use std::path::PathBuf;

use crate::args::{Command, Description, Manual, Opt};
use crate::cmd::{self, COMMANDS, Entry};
use crate::{Failure, output, settings};

#[derive(Default)]
pub struct Options {
    pages: Option<PathBuf>,
    text: Option<String>,
}

pub static COMMAND: Command<Options> = Command {
    name: "help",
    usage: "[<options>] [<command>]",
    options: &[&[
        Opt::value(
            "man-pages",
            "dir",
            "write a manual page for each command into this folder",
            |o: &mut Options, v| v.store(&mut o.pages),
        )
        .ours(),
        Opt::value(
            "completions",
            "shell",
            "print completions for bash, zsh or fish",
            |o: &mut Options, v| {
                o.text = Some(manual().completions(v.text()?).ok_or("expects bash, zsh or fish")?);
                Ok(())
            },
        )
        .ours(),
        Opt::flag(
            "compatibility",
            "print which of perf's flags and settings ferf has",
            |o: &mut Options, on| o.text = on.then(compatibility::page),
        )
        .ours(),
        Opt::flag("all", "list every command (default)", |o: &mut Options, _| *o = Options::default())
            .short('a'),
        Opt::lacking("man", "use `man ferf-COMMAND`").short('m'),
        Opt::lacking("web", "ferf has manual pages only").short('w'),
        Opt::lacking("info", "ferf has manual pages only").short('i'),
    ]],
    examples: &[
        ("ferf help record", "the options of a command"),
        ("ferf help --man-pages ~/.local/share/man/man1", "install the manual pages"),
        ("source <(ferf help --completions bash)", "complete commands and options in this shell"),
    ],
};

const USAGE: &str = "[--buildid-dir <dir>] <command> [<options>]";
const EXAMPLES: &[(&str, &str)] = &[
    ("ferf flamegraph -- ./app", "record a program and draw where its time went"),
    ("ferf record -g ./app && ferf report", "record it, and browse the profile"),
];

pub fn run(arguments: &[OsString]) -> Result<(), Failure> {
    let mut options = Options::default();
    let rest = COMMAND.parse(arguments, &mut options)?;
    if let Some(folder) = &options.pages {
        return manual()
            .write_pages(folder)
            .map_err(|error| Failure::new(format_args!("{}: {error}", folder.display())));
    }
    match (options.text, rest.split_first()) {
        (Some(text), _) => output::print(text.as_bytes()),
        (None, None) => output::print(manual().overview().as_bytes()),
        (None, Some((name, words))) => {
            let name = name.to_string_lossy();
            let command = cmd::find(&name).ok_or_else(|| crate::unknown(&name))?;
            (command.run)(&[words, &["--help".into()]].concat())
        }
    }
}

pub fn manual() -> Manual {
    Manual {
        usage: USAGE,
        examples: EXAMPLES,
        settings: settings::KNOWN.iter().map(|setting| (setting.name, setting.help)).collect(),
        commands: descriptions().map(|(entry, command)| (command, entry.purpose)).collect(),
    }
}

/// Every command and subcommand.
fn descriptions() -> impl Iterator<Item = (&'static Entry, Description)> {
    COMMANDS.iter().flat_map(|entry| entry.grammars.iter().map(move |grammar| (entry, grammar.describe())))
}
