//! perf's command-line grammar, driven by one table of options for each command.
//!
//! Every option carries the code that applies it, so none can be accepted and then ignored. Options apply
//! in the order given. Long ones may be cut to a unique prefix and negated with `no-`; short ones may be
//! bundled and take their value attached.

mod completions;
mod describe;
mod pages;
mod parse;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::str::FromStr;

pub use describe::{Describe, Description, Manual};

/// Why parsing ended without options to act on.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Misuse(String),
    /// perf has the option, or another version of it may.
    #[error("{0}")]
    Lacking(String),
    /// Help was asked for, and has been printed. perf's status depends on how it was asked for.
    #[error("help was shown")]
    Shown { status: u8 },
    #[error(transparent)]
    Output(std::io::Error),
}

/// perf's status for a command line that it cannot parse, and after `-h`.
pub const USAGE_STATUS: u8 = 129;

/// Lets tables of options that several commands share find their fields: `shares!(Options, input: Input)`.
#[macro_export]
macro_rules! shares {
    ($config:ty, $($($field:ident).+: $part:ty),+) => {$(
        impl AsMut<$part> for $config {
            fn as_mut(&mut self) -> &mut $part {
                &mut self.$($field).+
            }
        }
    )+};
}

/// An option that sets one field, to its truth or to `Some` of it. The caller names its type of option `O`.
#[macro_export]
macro_rules! flag {
    ($long:literal, $($field:ident).+, $help:literal) => {
        O::flag($long, $help, |options, on| options.$($field).+ = on.into())
    };
}

/// An option whose value `parse` turns into one field. The caller names its type of option `O`.
#[macro_export]
macro_rules! value {
    ($long:literal, $name:literal, $($field:ident).+, $parse:expr, $help:literal) => {
        O::value($long, $name, $help, |options, value| {
            let parse: fn($crate::Value) -> Result<_, String> = $parse;
            parse(value).map(|parsed| options.$($field).+ = parsed)
        })
    };
}

/// A command's name, help and options. `C` is what the options fill in.
pub struct Command<C: 'static> {
    pub name: &'static str,
    /// What follows the name in the usage line.
    pub usage: &'static str,
    /// Tables that are searched as one, so that commands can share some.
    pub options: &'static [&'static [Opt<C>]],
    /// Command lines with which the help ends, each with what it does.
    pub examples: &'static [(&'static str, &'static str)],
}

/// What an option's code returns: the error says what is wrong with the value.
pub type Applied = Result<(), String>;

/// One option.
pub struct Opt<C> {
    short: Option<char>,
    long: &'static str,
    help: &'static str,
    action: Action<C>,
    is_ours: bool,
    /// The value when another option follows, or nothing does.
    fallback: Option<&'static str>,
}

enum Action<C> {
    Flag(fn(&mut C, bool)),
    Value { name: &'static str, set: fn(&mut C, Value) -> Applied, unset: Option<fn(&mut C)> },
    Optional { name: &'static str, set: fn(&mut C, Option<Value>) -> Applied, unset: Option<fn(&mut C)> },
    Lacking,
}

impl<C> Opt<C> {
    /// `long` may be empty for an option that has only a letter.
    const fn new(long: &'static str, help: &'static str, action: Action<C>) -> Self {
        Opt { short: None, long, help, action, is_ours: false, fallback: None }
    }

    /// An option with no value. `set` gets `false` for the negated form.
    pub const fn flag(long: &'static str, help: &'static str, set: fn(&mut C, bool)) -> Self {
        Opt::new(long, help, Action::Flag(set))
    }

    /// An option whose value, called `name` in the help, is attached or is the next argument.
    pub const fn value(
        long: &'static str,
        name: &'static str,
        help: &'static str,
        set: fn(&mut C, Value) -> Applied,
    ) -> Self {
        Opt::new(long, help, Action::Value { name, set, unset: None })
    }

    /// An option that has a value only when it is attached.
    pub const fn optional(
        long: &'static str,
        name: &'static str,
        help: &'static str,
        set: fn(&mut C, Option<Value>) -> Applied,
    ) -> Self {
        Opt::new(long, help, Action::Optional { name, set, unset: None })
    }

    /// An option of perf's that we lack. It is refused by name, with `why`, and keeps prefixes as ambiguous
    /// as they are in perf.
    pub const fn lacking(long: &'static str, why: &'static str) -> Self {
        Opt::new(long, why, Action::Lacking)
    }

    /// Adds the one-letter form.
    pub const fn short(mut self, letter: char) -> Self {
        self.short = Some(letter);
        self
    }

    /// Says what the negated form of an option with a value does. Without this it is refused.
    pub const fn or_unset(mut self, action: fn(&mut C)) -> Self {
        if let Action::Value { unset, .. } | Action::Optional { unset, .. } = &mut self.action {
            *unset = Some(action);
        }
        self
    }

    /// Gives an option this value when no argument follows it, or one that starts with a dash.
    pub const fn or_value(mut self, value: &'static str) -> Self {
        self.fallback = Some(value);
        self
    }

    /// Marks an option that perf lacks, so that it never takes a prefix away from one that perf has.
    pub const fn ours(mut self) -> Self {
        self.is_ours = true;
        self
    }
}

/// An option's value.
#[derive(Debug, Clone, Copy)]
pub struct Value<'a>(&'a OsStr);

impl<'a> Value<'a> {
    pub fn of(text: &'a (impl AsRef<OsStr> + ?Sized)) -> Value<'a> {
        Value(text.as_ref())
    }

    pub fn bytes(self) -> &'a [u8] {
        self.0.as_bytes()
    }

    pub fn path(self) -> PathBuf {
        self.0.into()
    }

    /// All that an option which names a file has to do.
    pub fn store(self, path: &mut Option<PathBuf>) -> Applied {
        *path = Some(self.path());
        Ok(())
    }

    pub fn text(self) -> Result<&'a str, String> {
        self.0.to_str().ok_or_else(|| format!("{:?} is not UTF-8", self.0))
    }

    /// A decimal number. Space before it is allowed, because some callers pass `"-F 1000"` as one argument.
    pub fn number<N: FromStr>(self) -> Result<N, String> {
        self.text()?.trim_start().parse().map_err(|_| format!("expects a number in range, not {:?}", self.0))
    }
}

impl<C> Command<C> {
    /// Applies the leading options to `config` and returns the arguments after them.
    pub fn parse(&self, arguments: &[OsString], config: &mut C) -> Result<Vec<OsString>, Error> {
        parse::Parser::new(self, arguments).run(config)
    }

    /// As [`Command::parse`], for a command that takes nothing but options.
    pub fn parse_all(&self, arguments: &[OsString], config: &mut C) -> Result<(), Error> {
        match self.parse(arguments, config)?.first() {
            None => Ok(()),
            Some(extra) => {
                Err(self.misuse(format_args!("unexpected argument {extra:?}; to name a file, use -i")))
            }
        }
    }

    /// A usage error that points to the help.
    pub fn misuse<E: From<Error>>(&self, what: impl std::fmt::Display) -> E {
        Error::Misuse(self.with_hint(what)).into()
    }

    fn with_hint(&self, what: impl std::fmt::Display) -> String {
        format!("{what}\nSee `ferf {} --help`.", self.name)
    }

    fn all_options(&self) -> impl Iterator<Item = &'static Opt<C>> + Clone + use<C> {
        self.options.iter().copied().flatten()
    }
}
