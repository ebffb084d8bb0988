//! A command's table as plain data, for the help, the manual pages and the completions.

use super::{Action, Command};

pub struct Flag {
    pub short: Option<char>,
    /// Empty for an option that has only a letter.
    pub long: &'static str,
    /// What its value is called.
    pub value: Option<&'static str>,
    pub is_value_optional: bool,
    /// What it does, or why ferf lacks it.
    pub help: &'static str,
    pub is_lacking: bool,
    pub is_ours: bool,
}

pub struct Description {
    pub name: &'static str,
    pub usage: &'static str,
    pub flags: Vec<Flag>,
    pub examples: &'static [(&'static str, &'static str)],
}

/// All that the pages and the completions say. Each pair is a term and what it means.
pub struct Manual {
    pub usage: &'static str,
    pub examples: &'static [(&'static str, &'static str)],
    pub settings: Vec<(&'static str, &'static str)>,
    /// Each command with its purpose, and then its subcommands with the same.
    pub commands: Vec<(Description, &'static str)>,
}

impl Manual {
    /// The name and purpose of each command that is no subcommand.
    pub(crate) fn purposes(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let all = self.commands.iter().map(|(command, purpose)| (command.name, *purpose));
        all.filter(|(name, _)| !name.contains(' '))
    }

    pub fn overview(&self) -> String {
        let mut text = format!("Usage: ferf {}\n\n", self.usage);
        text.extend(self.purposes().map(|(name, purpose)| format!("  {name:14}{purpose}\n")));
        text + "\nSee `ferf <command> --help` for a command's options.\n" + &examples(self.examples)
    }
}

fn examples(examples: &[(&str, &str)]) -> String {
    let each = examples.iter().map(|(line, purpose)| format!("  # {purpose}\n  {line}\n"));
    format!("\nExamples:\n{}", String::from_iter(each))
}

pub trait Describe: Sync {
    fn describe(&self) -> Description;
}

impl<C> Describe for Command<C> {
    fn describe(&self) -> Description {
        let mut flags: Vec<Flag> = Vec::new();
        for option in self.all_options() {
            // Of two options with one name, the first has it.
            if !option.long.is_empty() && flags.iter().any(|earlier| earlier.long == option.long) {
                continue;
            }
            let value = match option.action {
                Action::Value { name, .. } | Action::Optional { name, .. } => Some(name),
                Action::Flag(_) | Action::Lacking => None,
            };
            flags.push(Flag {
                // Of two options with one letter, the first has it.
                short: option.short.filter(|_| flags.iter().all(|earlier| earlier.short != option.short)),
                long: option.long,
                value,
                is_value_optional: matches!(option.action, Action::Optional { .. }),
                help: option.help,
                is_lacking: matches!(option.action, Action::Lacking),
                is_ours: option.is_ours,
            });
        }
        Description { name: self.name, usage: self.usage, flags, examples: self.examples }
    }
}

impl Flag {
    /// `-i` and `--input`.
    pub fn spellings(&self) -> Vec<String> {
        let long = (!self.long.is_empty()).then(|| format!("--{}", self.long));
        self.short.map(|letter| format!("-{letter}")).into_iter().chain(long).collect()
    }

    /// `-i, --input <file>`
    pub fn synopsis(&self) -> String {
        let value = self
            .value
            .map(|name| if self.is_value_optional { format!("[=<{name}>]") } else { format!(" <{name}>") });
        self.spellings().join(", ") + &value.unwrap_or_default()
    }
}

const HELP_COLUMN: usize = 32;

impl Description {
    /// Tools search the help for the flags that they may use, so those that ferf lacks are in no list.
    pub fn offered(&self) -> impl Iterator<Item = &Flag> {
        self.flags.iter().filter(|flag| !flag.is_lacking)
    }

    pub fn help(&self) -> String {
        let mut text = format!("Usage: ferf {} {}\n\n", self.name, self.usage);
        for flag in self.offered() {
            let synopsis =
                format!("{}{}", if flag.short.is_some() { "  " } else { "      " }, flag.synopsis());
            let indent = format!("\n{:HELP_COLUMN$}", "");
            let gap = if synopsis.len() < HELP_COLUMN { "" } else { &indent };
            text += &format!("{synopsis:HELP_COLUMN$}{gap}{}\n", flag.help.replace('\n', &indent));
        }
        text + &examples(self.examples)
    }

    /// For `--list-opts`, which perf's own completions call.
    pub fn long_names(&self) -> String {
        self.offered()
            .filter(|flag| !flag.long.is_empty())
            .map(|flag| format!("--{} ", flag.long))
            .collect::<String>()
            + "\n"
    }
}
