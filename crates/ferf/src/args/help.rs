//! The text of `--help`, from a command's table.

use super::{Action, Command};

const HELP_COLUMN: usize = 32;

impl<C> Command<C> {
    pub(super) fn help(&self) -> String {
        let mut text = format!("Usage: ferf {} {}\n\n", self.name, self.usage);
        for (index, option) in self.all_options().enumerate() {
            // Of two options with one letter, the first has it.
            let is_taken = self.all_options().take(index).any(|earlier| earlier.short == option.short);
            let mut spelling = match (option.short.filter(|_| !is_taken), option.long) {
                (Some(letter), "") => format!("  -{letter}"),
                (Some(letter), long) => format!("  -{letter}, --{long}"),
                (None, long) => format!("      --{long}"),
            };
            match option.action {
                Action::Flag(_) => {}
                Action::Value { name, .. } => spelling += &format!(" <{name}>"),
                Action::Optional { name, .. } => spelling += &format!("[=<{name}>]"),
                // Tools search the help for the flags that they may use.
                Action::Lacking => continue,
            }
            let indent = format!("\n{:HELP_COLUMN$}", "");
            let gap = if spelling.len() < HELP_COLUMN { "" } else { &indent };
            text += &format!("{spelling:HELP_COLUMN$}{gap}{}\n", option.help.replace('\n', &indent));
        }
        text += "\nExamples:\n";
        for (line, purpose) in self.examples {
            text += &format!("  # {purpose}\n  {line}\n");
        }
        text
    }
}
