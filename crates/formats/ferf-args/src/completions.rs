//! Completions for shells. Whatever is not a command or an option is completed as a file.

use crate::{Description, Manual};

impl Manual {
    pub fn completions(&self, shell: &str) -> Option<String> {
        match shell {
            "bash" => Some(bash(self)),
            "zsh" => Some(zsh(self)),
            "fish" => Some(fish(self)),
            _ => None,
        }
    }
}

/// The words that can follow `name`: commands, or subcommands.
fn words_after(manual: &Manual, name: &str) -> String {
    let next = |(command, _): &(Description, _)| {
        let word = if name.is_empty() {
            command.name
        } else {
            command.name.strip_prefix(name)?.strip_prefix(' ')?
        };
        (!word.contains(' ')).then_some(word)
    };
    manual.commands.iter().filter_map(next).collect::<Vec<_>>().join(" ")
}

/// Subcommands first, since the first pattern that matches wins.
fn longest_first(manual: &Manual) -> Vec<&Description> {
    let mut all = Vec::from_iter(manual.commands.iter().map(|(command, _)| command));
    all.sort_by_key(|command| !command.name.contains(' '));
    all
}

/// A `case` pattern for the words of a line up to the cursor, each followed by a space.
fn pattern(name: &str) -> String {
    name.split(' ').map(|word| format!("'{word} '*")).collect()
}

fn summary(help: &str) -> &str {
    help.lines().next().unwrap_or_default()
}

fn bash(manual: &Manual) -> String {
    let case = |command: &Description| {
        let flags = Vec::from_iter(command.offered().flat_map(|flag| flag.spellings())).join(" ");
        format!(
            "    {}) options='{flags}' words='{}' ;;\n",
            pattern(command.name),
            words_after(manual, command.name)
        )
    };
    format!(
        r#"_ferf() {{
    local options='--help --version' words='{}' current=${{COMP_WORDS[COMP_CWORD]}}
    case "${{COMP_WORDS[*]:1:COMP_CWORD-1}} " in
{}    esac
    [[ $current == -* ]] && words=$options
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}}
complete -o default -F _ferf ferf
"#,
        words_after(manual, ""),
        longest_first(manual).into_iter().map(case).collect::<String>()
    )
}

fn zsh(manual: &Manual) -> String {
    let item = |word: &str, help: &str| format!(" '{word}:{}'", summary(help).replace('\'', r"'\''"));
    let case = |command: &Description| {
        let flags = command
            .offered()
            .flat_map(|flag| flag.spellings().into_iter().map(|word| item(&word, flag.help)));
        let (flags, words) = (flags.collect::<String>(), words_after(manual, command.name));
        format!("    {}) flags=({flags} ) next=({words}) ;;\n", pattern(command.name))
    };
    format!(
        r#"#compdef ferf
_ferf() {{
    local -a flags=(--help --version) next=({} )
    case "${{words[2,CURRENT-1]}} " in
{}    esac
    if [[ $PREFIX == -* ]]; then _describe option flags; else _describe command next || _files; fi
}}
if [[ $funcstack[1] == _ferf ]]; then _ferf "$@"; else compdef _ferf ferf; fi
"#,
        manual.purposes().map(|(name, purpose)| item(name, purpose)).collect::<String>(),
        longest_first(manual).into_iter().map(case).collect::<String>()
    )
}

fn fish(manual: &Manual) -> String {
    let quoted = |help: &str| format!("'{}'", summary(help).replace('\\', r"\\").replace('\'', r"\'"));
    let mut text =
        "function __ferf_is\n    string match -qr -- $argv[1] (commandline -opc | string join ' ')' '\nend\n"
            .to_owned();
    for (name, purpose) in manual.purposes() {
        text += &format!("complete -c ferf -f -n __fish_use_subcommand -a {name} -d {}\n", quoted(purpose));
    }
    for (command, _) in &manual.commands {
        let start =
            format!("complete -c ferf -n \"__ferf_is '^\\S+ {} '\"", command.name.replace(' ', " (.* )?"));
        let words = words_after(manual, command.name);
        if !words.is_empty() {
            text += &format!("{start} -a '{words}'\n");
        }
        for flag in command.offered() {
            let short = flag.short.map(|letter| format!(" -s {letter}")).unwrap_or_default();
            let long = if flag.long.is_empty() { String::new() } else { format!(" -l {}", flag.long) };
            let value = if flag.value.is_some() && !flag.is_value_optional { " -r" } else { "" };
            text += &format!("{start}{short}{long}{value} -d {}\n", quoted(flag.help));
        }
    }
    text
}
