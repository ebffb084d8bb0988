//! What is made from the tables of options.

use std::process::Command;

use ferf_testkit::scratch::Scratch;
use ferf_testkit::{assert_same_text, stdout_of, tool};

const COMPATIBILITY: &str = include_str!("../../../../docs/reference/compatibility.md");

fn commands(scratch: &Scratch) -> Vec<String> {
    let overview = scratch.ferf("--help").ok();
    let names =
        overview.split("\n\n").nth(1).unwrap().lines().filter_map(|line| line.split_whitespace().next());
    names.chain(["mem record", "mem report"]).map(str::to_owned).collect()
}

#[test]
fn the_page_of_flags_is_current() {
    let current = Scratch::new().ferf("help --compatibility").ok();
    assert_same_text(
        current.as_bytes(),
        COMPATIBILITY.as_bytes(),
        "ferf help --compatibility >docs/reference/compatibility.md",
    );
}

#[test]
fn that_page_has_each_of_perfs_flags() {
    let (Some(perf), scratch) = (ferf_testkit::perf(), Scratch::new()) else { return };
    for command in [
        "stat",
        "top",
        "record",
        "report",
        "script",
        "mem",
        "mem report",
        "evlist",
        "buildid-list",
        "inject",
        "list",
        "version",
    ] {
        let flags = scratch.run(&perf, &format!("{command} --list-opts")).stdout;
        assert!(flags.starts_with("--"), "{command}");
        let rows =
            Vec::from_iter(COMPATIBILITY.lines().filter(|row| row.starts_with(&format!("| {command} |"))));
        let missing = Vec::from_iter(
            flags
                .split_whitespace()
                .filter(|flag| !rows.iter().any(|row| row.contains(&format!("`{flag}`")))),
        );
        assert_eq!(missing, [""; 0], "{command}");
    }
}

#[test]
fn each_help_ends_with_an_example() {
    let scratch = Scratch::new();
    for command in commands(&scratch).iter().map(String::as_str).chain([""]) {
        let help = scratch.ferf(&format!("{command} --help")).ok();
        let (_, examples) = help.split_once("\nExamples:\n").unwrap();
        assert!(examples.contains(&format!("ferf {command}")) && !examples.contains("\n\n"), "{command}");
        assert_eq!(scratch.ferf(&format!("help {command}")).ok(), help);
    }
}

#[test]
fn each_command_has_a_manual_page_that_groff_accepts() {
    let (Some(groff), scratch) = (tool("groff"), Scratch::new()) else { return };
    scratch.ferf("help --man-pages man").ok();
    let page = |name: &str| {
        let ran = scratch.run(&groff, &format!("-man -ww -Tascii -P-cbou -rLL=300n man/{name}.1"));
        assert_eq!(ran.stderr, "", "{name}");
        ran.ok()
    };
    for command in commands(&scratch) {
        let name = format!("ferf-{}", command.replace(' ', "-"));
        assert!(page(&name).contains("EXAMPLES") && page("ferf").contains(&format!("{name}(1)")), "{name}");
    }
    assert!(page("ferf-report").contains("-s, --sort <keys>"));
}

#[test]
fn shells_complete_commands_and_options() {
    let (Some(bash), Some(zsh), Some(fish), scratch) =
        (tool("bash"), tool("zsh"), tool("fish"), Scratch::new())
    else {
        return;
    };
    for shell in ["bash", "zsh", "fish"] {
        scratch.write(shell, scratch.ferf(&format!("help --completions {shell}")).ok());
    }
    let offered = |shell: &std::path::Path, script: String| {
        let text = stdout_of(
            Command::new(shell)
                .args(["-c", &script])
                .current_dir(scratch.path(""))
                .env("HOME", scratch.path("")),
        );
        let mut words = Vec::from_iter(
            String::from_utf8(text)
                .unwrap()
                .lines()
                .map(|line| line.split([':', '\t']).next().unwrap().to_owned()),
        );
        words.sort();
        words.join(" ")
    };
    for (line, expected) in [
        ("re", "record report"),
        ("mem -f re", "record report"),
        ("report --header", "--header --header-only"),
        ("mem -t load report --summ", "--summary"),
        ("record -g --call-g", "--call-graph"),
    ] {
        let count = line.split(' ').count();
        let in_bash = format!(
            ". ./bash; COMP_WORDS=(ferf {line}) COMP_CWORD={count}; _ferf; printf '%s\\n' ${{COMPREPLY[@]}}"
        );
        assert_eq!(offered(&bash, in_bash), expected);
        // zsh's own `_describe` runs only in its line editor.
        let in_zsh = format!(
            "compdef() {{ : }}; _describe() {{ print -l -- ${{(M)${{(P)2}}:#$PREFIX*}} }}; . ./zsh; \
             words=(ferf {line}) CURRENT={}; PREFIX=$words[-1]; _ferf",
            count + 1
        );
        assert_eq!(offered(&zsh, in_zsh), expected);
        let in_fish = offered(&fish, format!("function ferf; end; source fish; complete -C 'ferf {line}'"));
        assert_eq!(in_fish, expected);
    }
}
