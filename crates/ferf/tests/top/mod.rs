//! `ferf top`, watching a program that spins in one function.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use ferf_testkit::place::Running;
use ferf_testkit::scratch::Scratch;

use crate::FERF;
use crate::stat::with_program;

fn spinning() -> Option<(Scratch, Running)> {
    let scratch = with_program()?;
    let spinner = Running(scratch.command(scratch.path("known"), "spin 0").spawn().unwrap());
    Some((scratch, spinner))
}

#[test]
fn text_names_the_hot_function_and_its_callers() {
    let Some((scratch, spinner)) = spinning() else { return };
    let top = |flags: &str| {
        scratch.ferf(&format!("top --stdio -d 0.5 --refreshes 2 -p {} {flags}", spinner.0.id()))
    };
    let text = top("-E 1").ok();
    assert_eq!(text.matches("PerfTop:").count(), 2, "{text}");
    assert!(text.trim_end().ends_with("[.] spinning_leaf"), "{text}");
    assert!(!top("-U").ok().contains("spinning_leaf"));
    assert!(top("--call-graph unwind").ok().contains("[.] main"));
}

struct Screen<'a> {
    tmux: PathBuf,
    scratch: &'a Scratch,
}

impl<'a> Screen<'a> {
    /// The file `pid` has ferf's. Once it has ended, the screen shows its status and the terminal's modes.
    fn open(scratch: &'a Scratch, spinner: &Running) -> Option<Screen<'a>> {
        let screen = Screen { tmux: ferf_testkit::tool("tmux")?, scratch };
        scratch.write("top", format!("echo $$ >pid; exec '{FERF}' top -d 0.2 -p {}", spinner.0.id()));
        scratch.write("script", "sh top; echo ended with $?; stty -a; sleep 600");
        screen.tmux("-f /dev/null new-session -d -x 150 -y 40 sh script");
        Some(screen)
    }

    fn tmux(&self, line: &str) -> String {
        self.scratch.run(&self.tmux, &format!("-S socket {line}")).ok()
    }

    /// Presses keys, and waits until the screen has `text`.
    #[track_caller]
    fn expect(&self, keys: &str, text: &str) -> String {
        self.tmux(&format!("send-keys {keys}"));
        let start = Instant::now();
        loop {
            let screen = self.tmux("capture-pane -p");
            if screen.contains(text) {
                return screen;
            }
            assert!(start.elapsed() < Duration::from_secs(30), "no `{text}` after `{keys}`:\n{screen}");
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

impl Drop for Screen<'_> {
    fn drop(&mut self) {
        self.scratch.run(&self.tmux, "-S socket kill-server");
    }
}

#[test]
fn the_browser_zooms_annotates_and_saves() {
    let Some((scratch, spinner)) = spinning() else { return };
    let Some(screen) = Screen::open(&scratch, &spinner) else { return };
    screen.expect("", "spinning_leaf");
    screen.expect("K", "[kernel hidden]");
    screen.expect("Home d", "DSO: known");
    // This makes a new report, in which the zoom must hold.
    let zoomed = screen.expect("K z", "[no history]");
    assert!(zoomed.contains("DSO: known"), "{zoomed}");
    screen.expect("z", "spinning_leaf");
    screen.expect("Home a", "turns++");
    screen.expect("q", "Samples:");
    screen.expect("w", "top.0.html written");
    screen.expect("q", "ended with 0");

    let Some(chromium) = ferf_testkit::tool("chromium") else { return };
    let mut browser = ferf_testkit::browser::Browser::start(&chromium);
    browser.open(&scratch.path("top.0.html"), "document.body.dataset.state === 'ready'");
    let first = browser.evaluate("document.querySelector('#functions tbody tr').innerText");
    assert!(first.as_str().is_some_and(|row| row.contains("spinning_leaf")), "{first}");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_jit_map_is_read_again_as_it_grows() {
    let Some(scratch) = with_program() else { return };
    let spinner = Running(scratch.command(scratch.path("known"), "jit 0").spawn().unwrap());
    let map = tempfile::TempPath::try_from_path(format!("/tmp/perf-{}.map", spinner.0.id())).unwrap();
    std::fs::write(&map, "").unwrap();
    let Some(screen) = Screen::open(&scratch, &spinner) else { return };
    screen.expect("", "[JIT] tid");
    let mut lines = String::new();
    for name in ["compiled_first", "compiled_again"] {
        lines += &format!("10000000 2 {name}\n");
        std::fs::write(&map, &lines).unwrap();
        screen.expect("", name);
    }
}

#[test]
fn a_signal_gives_the_terminal_back() {
    let Some((scratch, spinner)) = spinning() else { return };
    let Some(screen) = Screen::open(&scratch, &spinner) else { return };
    screen.expect("", "spinning_leaf");
    scratch.write("end", "kill -TERM $(cat pid)");
    scratch.run("sh", "end").ok();
    let modes = screen.expect("", "icanon");
    assert!(modes.contains("ended with 143") && !modes.contains("-icanon"), "{modes}");
}

#[test]
fn a_closed_terminal_ends_it() {
    let Some((scratch, spinner)) = spinning() else { return };
    let Some(screen) = Screen::open(&scratch, &spinner) else { return };
    screen.expect("", "spinning_leaf");
    let pid = std::fs::read_to_string(scratch.path("pid")).unwrap();
    drop(screen);
    // It may stay as a zombie, where nothing reaps orphans.
    let status = format!("/proc/{}/status", pid.trim());
    let start = Instant::now();
    while std::fs::read_to_string(&status).is_ok_and(|status| !status.contains("zombie")) {
        if start.elapsed() > Duration::from_secs(60) {
            scratch.run("kill", &format!("-KILL {pid}"));
            panic!("top outlives its terminal");
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}
