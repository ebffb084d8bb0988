//! Matches arguments against a command's table.

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;

use crate::{Action, Command, Describe, Error, Opt, USAGE_STATUS, Value};

pub(super) struct Parser<'a, C: 'static> {
    command: &'a Command<C>,
    rest: &'a [OsString],
}

/// An option, and whether it was spelt in its negated form.
type Match<C> = (&'static Opt<C>, bool);

impl<'a, C> Parser<'a, C> {
    pub fn new(command: &'a Command<C>, arguments: &'a [OsString]) -> Self {
        Parser { command, rest: arguments }
    }

    pub fn run(mut self, config: &mut C) -> Result<Vec<OsString>, Error> {
        while let [argument, later @ ..] = self.rest {
            let [b'-', word @ ..] = argument.as_bytes() else { break };
            if word.is_empty() {
                break;
            }
            self.rest = later;
            match word {
                b"-" => break,
                b"-help" => return Err(self.show_help(0)),
                b"-list-opts" => return Err(show(&self.command.describe().long_names(), USAGE_STATUS + 1)),
                [b'-', word @ ..] => self.long(word, config)?,
                _ => self.shorts(word, config)?,
            }
        }
        Ok(self.rest.to_vec())
    }

    fn show_help(&self, status: u8) -> Error {
        show(&self.command.describe().help(), status)
    }

    /// Another version of perf may have it.
    fn unknown(&self, spelling: &str) -> Error {
        Error::Lacking(self.command.with_hint(format_args!("unknown option `{spelling}`")))
    }

    fn long(&mut self, word: &'a [u8], config: &mut C) -> Result<(), Error> {
        let (name, attached) = match word.iter().position(|&byte| byte == b'=') {
            Some(equals) => (&word[..equals], Some(&word[equals + 1..])),
            None => (word, None),
        };
        let (option, negated) = self.find_long(&String::from_utf8_lossy(name))?;
        let spelling = format!("--{}", spell(option.long, negated));
        if attached.is_some() && (negated || matches!(option.action, Action::Flag(_))) {
            return Err(self.command.misuse(format_args!("option `{spelling}` takes no value")));
        }
        self.apply(option, &spelling, negated, attached, config)
    }

    fn find_long(&self, name: &str) -> Result<Match<C>, Error> {
        let named = self.command.all_options().filter(|option| !option.long.is_empty());
        let spellings = named.clone().map(|option| (option, false)).chain(named.map(|option| (option, true)));
        if let Some(exact) = spellings.clone().find(|(option, negated)| spell(option.long, *negated) == name)
        {
            return Ok(exact);
        }
        let mut candidates: Vec<Match<C>> =
            spellings.filter(|(option, negated)| spell(option.long, *negated).starts_with(name)).collect();
        if candidates.iter().any(|(option, _)| !option.is_ours) {
            candidates.retain(|(option, _)| !option.is_ours);
        }
        match candidates[..] {
            [only] => Ok(only),
            [] => Err(self.unknown(&format!("--{name}"))),
            [(a, not_a), (b, not_b), ..] => Err(self.command.misuse(format_args!(
                "ambiguous option `--{name}`: it could be --{} or --{}",
                spell(a.long, not_a),
                spell(b.long, not_b)
            ))),
        }
    }

    fn shorts(&mut self, word: &'a [u8], config: &mut C) -> Result<(), Error> {
        let mut letters = word;
        while let [letter, later @ ..] = letters {
            let letter = char::from(*letter);
            let Some(option) = self.command.all_options().find(|option| option.short == Some(letter)) else {
                return Err(match letter {
                    'h' => self.show_help(USAGE_STATUS),
                    _ => self.unknown(&format!("-{}", letter.escape_default())),
                });
            };
            let is_flag = matches!(option.action, Action::Flag(_));
            if is_flag && letters.len() == word.len() && self.looks_long(word) {
                let word = String::from_utf8_lossy(word);
                return Err(self.command.misuse(format_args!("did you mean `--{word}`, with two dashes?")));
            }
            let attached = Some(later).filter(|later| !is_flag && !later.is_empty());
            self.apply(option, &format!("-{letter}"), false, attached, config)?;
            letters = if is_flag { later } else { &[] };
        }
        Ok(())
    }

    fn looks_long(&self, word: &[u8]) -> bool {
        word.len() >= 3
            && (word.starts_with(b"no-")
                || self.command.all_options().any(|option| option.long.as_bytes().starts_with(word)))
    }

    fn apply(
        &mut self,
        option: &Opt<C>,
        spelling: &str,
        negated: bool,
        attached: Option<&'a [u8]>,
        config: &mut C,
    ) -> Result<(), Error> {
        let attached = attached.map(|bytes| Value(OsStr::from_bytes(bytes)));
        let applied = match option.action {
            Action::Lacking => {
                let long = if option.long.is_empty() || spelling.starts_with("--") {
                    String::new()
                } else {
                    format!(" (--{})", option.long)
                };
                return Err(Error::Lacking(format!(
                    "option `{spelling}`{long} is not supported: {}",
                    option.help
                )));
            }
            Action::Flag(set) => {
                set(config, !negated);
                Ok(())
            }
            Action::Value { unset, .. } | Action::Optional { unset, .. } if negated => {
                unset.map(|unset| unset(config)).ok_or_else(|| "it cannot be negated".to_owned())
            }
            Action::Optional { set, .. } => set(config, attached),
            Action::Value { set, .. } => match attached.or_else(|| self.next_argument(option.fallback)) {
                Some(value) => set(config, value),
                None => Err("it requires a value".to_owned()),
            },
        };
        applied.map_err(|why| self.command.misuse(format_args!("option `{spelling}`: {why}")))
    }

    fn next_argument(&mut self, fallback: Option<&'static str>) -> Option<Value<'a>> {
        if fallback.is_some() && self.rest.first().is_none_or(|next| next.as_bytes().starts_with(b"-")) {
            return fallback.map(Value::of);
        }
        let (next, later) = self.rest.split_first()?;
        self.rest = later;
        Some(Value(next))
    }
}

fn show(text: &str, status: u8) -> Error {
    std::io::stdout().write_all(text.as_bytes()).map_or_else(Error::Output, |()| Error::Shown { status })
}

/// The opposite of `x` is `no-x`, and that of `no-x` is `x`.
fn spell(long: &str, negated: bool) -> String {
    match (negated, long.strip_prefix("no-")) {
        (false, _) => long.to_owned(),
        (true, Some(positive)) => positive.to_owned(),
        (true, None) => format!("no-{long}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    type Log = Vec<String>;

    fn log(log: &mut Log, what: impl std::fmt::Display) -> Result<(), String> {
        log.push(what.to_string());
        Ok(())
    }

    static COMMAND: Command<Log> = Command {
        name: "test",
        usage: "",
        options: &[&[
            Opt::flag("force", "", |l: &mut Log, on| l.push(format!("force={on}"))).short('f'),
            Opt::flag("header", "", |l, on| l.push(format!("header={on}"))),
            Opt::flag("header-only", "", |l, on| l.push(format!("only={on}"))),
            Opt::flag("no-inherit", "", |l, on| l.push(format!("no-inherit={on}"))),
            Opt::value("freq", "n", "", |l, v| log(l, format!("freq={}", v.number::<u32>()?)))
                .short('F')
                .or_unset(|l| l.push("freq unset".into())),
            Opt::optional("zip", "n", "", |l, v| log(l, format!("zip={:?}", v.map(|v| v.0)))).short('z'),
            Opt::flag("zipper", "", |l: &mut Log, _| l.push("zipper".into())).ours(),
            Opt::lacking("xed", "no disassembler").short('x'),
        ]],
        examples: &[],
    };

    fn parse(line: &[&str]) -> Result<String, Error> {
        let mut log = Log::new();
        let rest = COMMAND.parse(&line.iter().map(OsString::from).collect::<Vec<_>>(), &mut log)?;
        log.extend(rest.iter().map(|argument| format!("<{}>", argument.display())));
        Ok(log.join(" "))
    }

    #[test]
    fn perfs_spellings_are_accepted() {
        for (line, expected) in [
            (&["-fF99", "-F", "5"][..], "force=true freq=99 freq=5"),
            (&["-F 1000"], "freq=1000"),
            (&["--fr=1", "--freq", "2", "--no-freq"], "freq=1 freq=2 freq unset"),
            (&["--header", "--header-", "--no-fo"], "header=true only=true force=false"),
            (&["--inherit", "--no-inh"], "no-inherit=false no-inherit=true"),
            (&["-z", "3", "-f"], "zip=None <3> <-f>"),
            (&["-z3", "--zi=4", "--zipp"], "zip=Some(\"3\") zip=Some(\"4\") zipper"),
            (&["--", "-f"], "<-f>"),
            (&["-", "-f"], "<-> <-f>"),
        ] {
            assert_eq!(parse(line).unwrap(), expected, "{line:?}");
        }
    }

    #[test]
    fn mistakes_are_named() {
        for (line, expected) in [
            (&["--f"][..], "could be --force or --freq"),
            (&["--nonsense"], "unknown option `--nonsense`"),
            (&["-fq"], "unknown option `-q`"),
            (&["-force"], "did you mean `--force`"),
            (&["--force=1"], "takes no value"),
            (&["-F"], "requires a value"),
            (&["-Fx"], "expects a number"),
            (&["--no-zip"], "cannot be negated"),
            (&["-x"], "`-x` (--xed) is not supported: no disassembler"),
        ] {
            let failure = parse(line).unwrap_err();
            assert!(failure.to_string().contains(expected), "{line:?}: {failure}");
            assert!(matches!(failure, Error::Misuse(_) | Error::Lacking(_)));
        }
    }
}
