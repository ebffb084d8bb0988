//! The commands in the guides work as they are printed, and give the answers that the guides say they give.

use ferf_testkit::scratch::{Ran, Scratch, squeezed};
use ferf_testkit::{NOBODY, drop_root, is_root};

use crate::checkout;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Reader {
    Root,
    /// An ordinary user, for whom `sudo` runs a command as root.
    WithSudo,
    /// An ordinary user who leaves `sudo` out.
    WithoutSudo,
}

/// A guide whose commands have all been run, in order.
struct Followed {
    reader: Reader,
    scratch: Scratch,
    /// Each command as it is printed, and what came of it.
    steps: Vec<(String, Ran)>,
}

/// Every guide has a test below.
const GUIDES: [&str; 4] = ["regression.md", "slow-line.md", "time.md", "waiting.md"];

/// Follows a guide as each reader whom the test can act as. Only a command that lost its `sudo` may fail.
fn follow(guide: &str) -> Vec<Followed> {
    if ferf_testkit::may_record().and_then(|()| ferf_testkit::tool("cc")).is_none() {
        return Vec::new();
    }
    let text = std::fs::read_to_string(checkout("docs/guides").join(guide)).unwrap();
    assert!(!text.contains("```text\n\n```"), "{guide} shows no output for a command");
    let blocks = text.split("```sh\n").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    let commands = Vec::from_iter(blocks.flat_map(str::lines));
    let readers = if !is_root() {
        vec![Reader::WithoutSudo]
    } else if commands.iter().any(|command| command.starts_with("sudo ")) {
        vec![Reader::Root, Reader::WithSudo]
    } else {
        vec![Reader::Root]
    };
    readers.into_iter().map(|reader| Followed::new(reader, &commands)).collect()
}

impl Followed {
    fn new(reader: Reader, commands: &[&str]) -> Followed {
        let scratch = Scratch::new();
        scratch.open_to_all();
        ferf_testkit::stdout_of(scratch.command("cp", "-r").arg(checkout("examples")).arg("."));
        let path = format!("{}:{}", scratch.path("").display(), std::env::var("PATH").unwrap());
        let mut steps = Vec::new();
        for &printed in commands {
            let under_sudo = printed.strip_prefix("sudo ");
            let mut shell = scratch.command("sh", "-c");
            shell.arg(under_sudo.unwrap_or(printed)).env("PATH", &path).env("TMPDIR", scratch.path(""));
            if reader == Reader::WithSudo && under_sudo.is_some() {
                // As `sudo` does, it gives root a home of its own and says who called.
                shell.env("HOME", scratch.path("root"));
                shell.env("SUDO_UID", NOBODY.to_string()).env("SUDO_GID", NOBODY.to_string());
            } else if reader != Reader::Root {
                drop_root(&mut shell);
            }
            let ran = Ran::from(shell.output().unwrap());
            let may_fail = reader == Reader::WithoutSudo && under_sudo.is_some();
            assert!(ran.status == Some(0) || may_fail, "{reader:?}: `{printed}`: {}", ran.stderr);
            steps.push((printed.to_owned(), ran));
        }
        Followed { reader, scratch, steps }
    }

    #[track_caller]
    fn step(&self, command: &str) -> &Ran {
        let Some((_, ran)) = self.steps.iter().find(|(printed, _)| printed == command) else {
            panic!("the guide has no `{command}`")
        };
        ran
    }

    /// The lines that a command printed, with single spaces and without comments.
    #[track_caller]
    fn rows(&self, command: &str) -> Vec<String> {
        let ran = self.step(command);
        assert_eq!(ran.status, Some(0), "{:?}: `{command}`: {}", self.reader, ran.stderr);
        squeezed(&ran.stdout).into_iter().filter(|row| !row.starts_with('#')).collect()
    }

    /// The rows of a page's table of functions, costliest first. `None` without a browser.
    fn functions_on(&self, page: &str) -> Option<Vec<String>> {
        let mut browser = ferf_testkit::browser::Browser::start(&ferf_testkit::tool("chromium")?);
        browser.open(&self.scratch.path(page), "document.body.dataset.state === 'ready'");
        let rows = browser
            .evaluate("[...document.querySelectorAll('#functions tbody tr')].map(row => row.innerText)");
        Some(rows.as_array().unwrap().iter().map(|row| squeezed(row.as_str().unwrap()).join(" ")).collect())
    }
}

#[track_caller]
fn row_with<'a>(rows: &'a [String], part: &str) -> &'a str {
    rows.iter().find(|row| row.contains(part)).unwrap_or_else(|| panic!("no `{part}` in {rows:#?}"))
}

fn percentages(row: &str) -> Vec<f64> {
    row.split(' ').filter_map(|word| word.strip_suffix('%')?.parse().ok()).collect()
}

#[test]
fn every_guide_has_a_test() {
    let files = checkout("docs/guides").read_dir().unwrap();
    let mut names = Vec::from_iter(files.map(|file| file.unwrap().file_name()));
    names.sort();
    assert_eq!(names, GUIDES);
}

#[test]
fn the_time_goes_to_add_up() {
    for guide in follow("time.md") {
        let sees_kernel = guide.reader == Reader::Root;
        let recorded = guide.step("ferf flamegraph --keep perf.data -- ./grid");
        assert_eq!(
            recorded.stderr.contains("time in the kernel is not shown"),
            !sees_kernel,
            "{}",
            recorded.stderr
        );

        // What the kernel takes to provide new pages varies widely among virtual machines.
        let mut verdict = guide.rows("ferf report --summary");
        verdict.retain(|row| !row.contains("[kernel"));
        assert!(row_with(&verdict, "(grid)").ends_with("% add_up (grid)"), "{verdict:#?}");
        assert!(row_with(&verdict, "Lines").ends_with("% grid.c:19 in add_up"), "{verdict:#?}");

        let table = guide.rows("ferf report --stdio --no-children -g none");
        assert!(row_with(&table, " [.] ").ends_with("grid grid [.] add_up"), "{table:#?}");
        assert_eq!(table.iter().any(|row| row.contains(" [k] ")), sees_kernel, "{table:#?}");

        let Some(functions) = guide.functions_on("flamegraph.html") else { return };
        let total = percentages(row_with(&functions, "add_up")).into_iter().fold(0.0, f64::max);
        assert!(total > 50.0, "{functions:#?}");
    }
}

#[test]
fn the_slow_line_is_19() {
    for guide in follow("slow-line.md") {
        for command in ["ferf report --lines", "ferf report --lines -i run.tar.zst"] {
            let lines = guide.rows(command);
            assert!(lines[0].contains("% grid.c:19 add_up sum += grid[row][column]"), "{lines:#?}");
        }

        let source = guide.rows("ferf annotate --source-only add_up");
        // A line without samples of its own has only the second figure.
        let own_and_total = |row: &str| match percentages(row)[..] {
            [own, total] => (own, total),
            [total] => (0.0, total),
            _ => (0.0, 0.0),
        };
        let hottest = source.iter().max_by(|a, b| own_and_total(a).0.total_cmp(&own_and_total(b).0));
        assert!(hottest.unwrap().contains(" 19 sum +="), "{source:#?}");
        // Page faults count towards line 15, if the kernel is seen.
        let (own, total) = own_and_total(row_with(&source, "15 grid[row][column] = row;"));
        assert_eq!(own < total, guide.reader == Reader::Root, "{source:#?}");

        if cfg!(target_arch = "x86_64") {
            let listing = guide.rows("ferf annotate --stdio2 add_up");
            let share = |row: &str| row.split(' ').next().unwrap().parse::<f64>().unwrap_or(0.0);
            let hottest = listing.windows(2).max_by(|a, b| share(&a[1]).total_cmp(&share(&b[1]))).unwrap();
            assert!(hottest[0].contains("mov (%"), "no load comes before {hottest:?}: {listing:#?}");
        }
    }
}

/// What `sudo` adds: who ended each wait, and which waits delayed the end.
fn assert_culprit_is_to_blame(guide: &Followed) {
    let waker_of = |rows: &[String], waiter: &str| {
        let mut from_waiter = rows.iter().skip_while(|row| !row.contains(waiter));
        from_waiter.nth(1).unwrap_or_else(|| panic!("no `{waiter}` in {rows:#?}")).clone()
    };
    let wakers = guide.rows("sudo ferf report --wakers -i root.data");
    assert!(waker_of(&wakers, "< victim").contains("< holder"), "{wakers:#?}");
    assert_eq!(waker_of(&wakers, "< culprit"), "woken by [timer]");

    let truth: f64 = guide.rows("sudo ferf record --wall -o root.data -- ./lock")[0].parse().unwrap();
    let path = guide.rows("sudo ferf report --critical-path --wakers -i root.data");
    assert!(path[0].contains("< culprit < holder") && !path.concat().contains("victim"), "{path:#?}");
    // The table leaves out waits for a CPU, of which a busy machine has many, so the share may only be larger.
    assert!((truth - 10.0..80.0).contains(&percentages(&path[0])[0]), "it held for {truth}%: {path:#?}");

    if guide.reader == Reader::WithSudo {
        let page = guide.scratch.path("flamegraph.html").metadata().unwrap();
        assert_eq!(std::os::unix::fs::MetadataExt::uid(&page), NOBODY, "the reader's browser cannot open it");
    }
    let Some(functions) = guide.functions_on("flamegraph.html") else { return };
    let truth: f64 = guide.rows("sudo ferf flamegraph --critical-path -- ./lock")[0].parse().unwrap();
    let total = percentages(row_with(&functions, "culprit")).into_iter().fold(0.0, f64::max);
    assert!((total - truth).abs() < 10.0, "it held for {truth}%: {functions:#?}");
}

#[test]
fn the_wait_is_in_culprit() {
    for guide in follow("waiting.md") {
        let verdict = guide.rows("ferf report --summary");
        assert!(row_with(&verdict, "Functions").ends_with("bystander (lock)"), "{verdict:#?}");
        // Each waits for 0.9 s, of 2.4 s in all.
        for waiter in ["< victim < main", "< culprit < holder"] {
            assert!((percentages(row_with(&verdict, waiter))[0] - 37.5).abs() < 8.0, "{verdict:#?}");
        }

        if guide.reader == Reader::WithoutSudo {
            for (_, ran) in guide.steps.iter().filter(|(printed, _)| printed.starts_with("sudo ")).skip(1) {
                ran.assert_failed(255, &["it has no wake-ups", "as root"]);
            }
        } else {
            assert_culprit_is_to_blame(&guide);
        }
    }
}

#[test]
fn the_regression_is_in_add_up() {
    for guide in follow("regression.md") {
        let answer = guide.rows("ferf compare ./old ./new");
        assert!(row_with(&answer, "The new one").contains(" slower ("), "{answer:#?}");
        let functions = Vec::from_iter(answer.iter().skip_while(|row| !row.starts_with("Function")));
        assert!(functions.len() > 2 && functions[1].starts_with("add_up "), "{answer:#?}");

        let comment = squeezed(&std::fs::read_to_string(guide.scratch.path("comment.md")).unwrap());
        assert!(comment.last().unwrap().ends_with("The slowdown is at most 500%."), "{comment:#?}");
        assert!(row_with(&comment, "| CPU time |").contains("s | +"), "{comment:#?}");

        // The machine's load may have changed since the baseline, which moves elapsed time far more than CPU time.
        let later = guide.rows("ferf compare baseline ./new");
        assert!(percentages(row_with(&later, "CPU time"))[1] > 0.0, "{later:#?}");
        // The first comparison may stop before a line is clear. This one has a fixed number of runs.
        assert!(row_with(&later, "add_up ").contains(" +"), "{later:#?}");
        assert!(row_with(&later, "grid.c:").starts_with("grid.c:19 +"), "{later:#?}");

        let Some(functions) = guide.functions_on("change.html") else { return };
        assert!(functions[0].contains("add_up") && functions[0].contains('+'), "{functions:#?}");
    }
}
