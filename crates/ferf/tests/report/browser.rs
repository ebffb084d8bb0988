//! The browser, in a terminal that tmux provides.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use ferf_testkit::recording::*;
use ferf_testkit::scratch::{Scratch, squeezed};

use super::profiles::{kernel_sample, new_recording, with_kernel};
use crate::FERF;

struct Terminal {
    tmux: PathBuf,
    scratch: Scratch,
}

impl Terminal {
    /// Runs `ferf report`, and keeps the screen after it has ended.
    fn open(scratch: Scratch, options: &str) -> Option<Terminal> {
        let terminal = Terminal { tmux: ferf_testkit::tool("tmux")?, scratch };
        let script =
            format!("'{FERF}' report --kallsyms kallsyms {options}; echo ended with $?; stty -a; sleep 600");
        terminal.scratch.write("script", script);
        terminal.tmux("-f /dev/null new-session -d -x 150 -y 40 sh script");
        Some(terminal)
    }

    fn tmux(&self, line: &str) -> String {
        self.scratch.run(&self.tmux, &format!("-S socket {line}")).ok()
    }

    /// Presses keys, and waits until the screen's lines, with single spaces, satisfy `is_ready`.
    #[track_caller]
    fn press(&self, keys: &str, is_ready: impl Fn(&[String]) -> bool) -> Vec<String> {
        if !keys.is_empty() {
            self.tmux(&format!("send-keys {keys}"));
        }
        let start = Instant::now();
        loop {
            let lines = squeezed(&self.tmux("capture-pane -p"));
            if is_ready(&lines) {
                return lines;
            }
            assert!(start.elapsed() < Duration::from_secs(60), "after `{keys}`:\n{}", lines.join("\n"));
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    /// As [`Terminal::press`], until the title ends so and just these rows are between the headers and the footer.
    #[track_caller]
    fn expect(&self, keys: &str, title: &str, rows: &[&str]) {
        self.press(keys, |lines| {
            let lines = Vec::from_iter(lines.iter().filter(|line| !line.starts_with("! ")).cloned());
            lines.len() == rows.len() + 3 && lines[0].ends_with(title) && lines[2..lines.len() - 1] == *rows
        });
    }

    #[track_caller]
    fn expect_text(&self, keys: &str, text: &str) -> String {
        self.press(keys, |lines| lines.iter().any(|line| line.contains(text))).join("\n")
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.scratch.run(&self.tmux, "-S socket kill-server");
    }
}

const MAIN: &str = "+ 90.00% 0.00% db [kernel.kallsyms] [k] main";
const READ: &str = "+ 60.00% 60.00% db [kernel.kallsyms] [k] read";
const WRITE: &str = "+ 30.00% 30.00% db [kernel.kallsyms] [k] write";
const USER_CODE: &str = "+ 10.00% 10.00% shell sh [.] 0x0000000000000010";

fn two_events() -> Scratch {
    let cycles = Event { fields: CALLCHAIN, ..Event::default() };
    let mut r = new_recording(&[cycles.clone(), Event { name: "instructions", config: 1, ..cycles }]);
    r.comm(at(7, 1), "db").comm(at(8, 1), "shell").mmap(at(8, 1), [0x1000, 0x1000, 0], "/made-up/sh");
    kernel_sample(&mut r, at(7, 2), 6, &[1, 0]);
    kernel_sample(&mut r, at(7, 3), 3, &[2, 0]);
    r.events[0].period = 1;
    r.sample(USER, at(8, 4), 0x1010, |f| f.counted(&[]));
    kernel_sample(&mut r, At { event: 1, ..at(7, 5) }, 1, &[2]);
    with_kernel(&r, &["main", "read", "write"])
}

#[test]
fn trees_open_towards_callees_and_callers() {
    let Some(terminal) = Terminal::open(two_events(), "") else { return };
    terminal.expect_text("", "Samples: 1 of event 'instructions'");
    terminal.expect("Enter", "callees", &[MAIN, READ, WRITE, USER_CODE]);
    terminal.expect_text("", "! not found: /made-up/sh");
    terminal.expect("S", "By Self", &[READ, WRITE, USER_CODE, MAIN]);
    terminal.expect("S Home", "callees", &[MAIN, READ, WRITE, USER_CODE]);
    let opened = &MAIN.replace('+', "-");
    terminal.expect(
        "+",
        "callees",
        &[opened, "- 90.00% main", "60.00% read", "30.00% write", READ, WRITE, USER_CODE],
    );
    terminal.expect("Down +", "callees", &[opened, "+ 90.00% main", READ, WRITE, USER_CODE]);
    terminal.expect(
        "C Down R e",
        "callers",
        &[MAIN, &READ.replace('+', "-"), "- 60.00% read", "main", WRITE, USER_CODE],
    );
    std::fs::set_permissions(terminal.scratch.path("perf.data"), Permissions::from_mode(0o600)).unwrap();
    terminal.expect_text("P", "perf.hist.0 written");
    assert_eq!(terminal.scratch.path("perf.hist.0").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(std::fs::read_to_string(terminal.scratch.path("perf.hist.0")).unwrap().contains("- 60.00% read"));
    terminal.press("R E", |lines| lines.iter().filter(|line| line.starts_with("- ")).count() == 7);
    let screen = terminal.expect_text("q", "icanon");
    assert!(screen.contains("ended with 0") && !screen.contains("-icanon"), "{screen}");
}

#[test]
fn zooms_searches_and_events() {
    let Some(terminal) = Terminal::open(two_events(), "") else { return };
    terminal.expect_text("", "Choose an event");
    terminal.expect("Enter End t", "Thread: shell", &[USER_CODE]);
    terminal.expect("Left Home d", "DSO: [kernel.kallsyms]", &[MAIN, READ, WRITE]);
    terminal.expect("/ r x BSpace i Enter", "DSO: [kernel.kallsyms], Symbol: ri", &[WRITE]);
    terminal.expect("Tab", "Symbol: ri", &["+ 100.00% 100.00% db [kernel.kallsyms] [k] write"]);
    terminal.expect("BTab Escape", "DSO: [kernel.kallsyms]", &[MAIN, READ, WRITE]);
    terminal.expect("d L 5 0 Enter", "callees", &[MAIN, READ]);
    terminal.expect("L 0 Enter Enter Down Down Down Down Enter", "DSO: the kernel", &[MAIN, READ, WRITE]);
    terminal.expect_text("i", "hostname : builder");
    terminal.expect_text("q ?", "Expand or collapse all entries");
    terminal.expect("q k", "callees", &[MAIN, READ, WRITE, USER_CODE]);
    terminal.tmux("resize-window -x 150 -y 5");
    terminal.expect("End", "callees", &[WRITE, USER_CODE]);
    terminal.expect_text("C-c", "echo");
}

#[test]
fn names_cannot_drive_the_terminal() {
    let mut r = new_recording(&[Event { fields: CALLCHAIN, ..Event::default() }]);
    r.comm(at(7, 1), "a\x1b[2J\rb");
    kernel_sample(&mut r, at(7, 2), 1, &[0]);
    for options in ["", "--stdio"] {
        let Some(terminal) = Terminal::open(with_kernel(&r, &["x\x1b]2;owned\x07y"]), options) else {
            return;
        };
        terminal.expect_text("", "a?[2J?b [kernel.kallsyms] [k] x?]2;owned?y");
        assert!(!terminal.tmux("display-message -p #T").contains("owned"));
    }
}

#[test]
fn a_function_opens_at_its_hottest_instruction() {
    let (Some(()), Some(cc), scratch) =
        (ferf_testkit::may_record(), ferf_testkit::tool("cc"), Scratch::new())
    else {
        return;
    };
    scratch.write("grid.c", include_str!("../../../../examples/grid.c"));
    scratch.write("kallsyms", "");
    scratch.run(cc, "-O2 -g -o grid grid.c").ok();
    scratch.ferf("record -o perf.data -e cpu-clock:u ./grid").ok();
    let Some(terminal) = Terminal::open(scratch, "") else { return };
    terminal.expect_text("", "[.] add_up");
    terminal.expect_text("a", "19 sum += grid[row][column]");
    terminal.press("s", |lines| !lines.concat().contains("sum +=") && lines.concat().contains("↑ jne"));
    terminal.expect_text("q", "[.] add_up");
}
