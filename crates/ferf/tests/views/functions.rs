//! Reads functions' own costs back from the views that show them, in milliseconds.

use ferf_testkit::app::{NAMES, Script, clock, thread};
use ferf_testkit::instructions;
use ferf_testkit::scratch::{Scratch, squeezed};
use ferf_testkit::tab::Tab;
use ferf_testkit::views::draw;
use serde_json::Value;

use super::stacks::{count, milliseconds};

pub type Functions = std::collections::BTreeMap<String, u64>;

/// Rows with a period in the column of this number, and a symbol at their end.
fn of_rows(text: &str, column: usize) -> Functions {
    count(squeezed(text).iter().filter(|row| !row.starts_with('#')).map(|row| {
        let (figures, name) = row.split_once("] ").expect(row);
        (name.to_owned(), milliseconds(figures.split(' ').nth(column).unwrap()))
    }))
}

pub fn of_report(scratch: &Scratch, options: &str) -> Functions {
    of_rows(
        &scratch
            .ferf(&format!("report --stdio -q --no-children -g none -F period,sym {NAMES} {options}"))
            .ok(),
        0,
    )
}

/// Of the first event of a recording, beside itself.
pub fn of_diff(scratch: &Scratch, input: &str, options: &str) -> Functions {
    let text = scratch.ferf(&format!("diff --period -s sym {NAMES} {options} {input} {input}")).ok();
    of_rows(text.split("# Event ").nth(1).unwrap_or_default().split_once('\n').unwrap_or_default().1, 1)
}

/// The functions that `compare` finds to have grown from next to nothing. Each side has one recording several times, so
/// there is no noise.
pub fn of_compare(scratch: &Scratch, input: &str, options: &str) -> Functions {
    let mut idle = Script::new(&[clock()]);
    idle.sample(thread(0, 1), "sys_read");
    scratch.write("idle", idle.recording.file());
    let [old, new] = ["idle", input].map(|recording| {
        let folder = format!("runs-of-{recording}");
        std::fs::create_dir(scratch.path(&folder)).ok();
        for run in 0..4 {
            std::os::unix::fs::symlink(scratch.path(recording), scratch.path(&format!("{folder}/{run}")))
                .ok();
        }
        folder
    });
    let text = scratch.ferf(&format!("compare --json {NAMES} {options} {old} {new}")).ok();
    let comparison: Value = serde_json::from_str(&text).unwrap();
    let functions = comparison["functions"].as_array().unwrap().iter();
    count(functions.map(|it| (it["name"].as_str().unwrap().to_owned(), milliseconds(&it["new"].to_string()))))
}

pub fn of_annotate(scratch: &Scratch, options: &str) -> Functions {
    let line =
        format!("annotate --stdio --skip-missing --show-total-period --event cpu-clock {NAMES} {options}");
    let text = scratch.ferf(&line).stdout;
    count(text.split(" samples, percent").skip(1).map(|listing| {
        let name = listing.split_once('<').unwrap().1.split_once('>').unwrap().0;
        (name.to_owned(), instructions(listing).iter().map(|&(_, period)| milliseconds(period)).sum())
    }))
}

/// No function has lines here, so each has one row.
pub fn of_lines(scratch: &Scratch, options: &str) -> Functions {
    let text = scratch
        .ferf(&format!("report --lines --show-total-period --percent-limit 0.001 {NAMES} {options}"))
        .ok();
    let mut functions = Functions::new();
    for row in squeezed(&text).iter().filter(|row| !row.starts_with('#')) {
        let (figures, rest) = row.split_once(" (").expect(row);
        if let Some((own, _)) = figures.split_once(' ') {
            let name = rest.rsplit_once(") ").expect(row).1;
            assert_eq!(functions.insert(name.to_owned(), milliseconds(own)), None, "{text}");
        }
    }
    count(functions)
}

pub fn of_pprof(scratch: &Scratch, options: &str) -> Functions {
    scratch.ferf(&format!("export --force {NAMES} {options} --format pprof out.pb.gz")).ok();
    let top = scratch.run("go", "tool pprof -top -unit=ns -nodefraction=0 -symbolize=none out.pb.gz").ok();
    count(squeezed(&top).iter().skip_while(|line| !line.starts_with("flat")).skip(1).map(|row| {
        let cells = Vec::from_iter(row.splitn(6, ' '));
        (cells[5].to_owned(), milliseconds(cells[0].trim_end_matches("ns")))
    }))
}

fn of_percent(percent: f64, total: u64) -> u64 {
    (percent * total as f64 / 100.0).round() as u64
}

/// The verdict's total, and the few functions that it names.
pub fn of_verdict(scratch: &Scratch, options: &str) -> (u64, Functions) {
    let verdict: Value =
        serde_json::from_str(&scratch.ferf(&format!("report --json {NAMES} {options}")).ok()).unwrap();
    let total = milliseconds(&verdict["measure"]["total"].to_string());
    let functions = verdict["functions"].as_array().unwrap().iter();
    let cost = |it: &Value| of_percent(it["percent"].as_f64().unwrap(), total);
    (total, count(functions.map(|it| (it["name"].as_str().unwrap().to_owned(), cost(it)))))
}

/// The page's table, and the functions of the verdict above it. Both have only shares of `total`.
pub fn of_page(
    tab: &mut Tab,
    scratch: &Scratch,
    options: &str,
    total: u64,
) -> (Functions, Vec<(String, f64)>) {
    tab.open(scratch, options);
    let percent = |text: &str| text.trim_end_matches('%').parse::<f64>().expect(text);
    let table = count(tab.table().iter().map(|row| {
        let [own, _, name] = row.splitn(3, ' ').collect::<Vec<_>>()[..] else { panic!("{row}") };
        (name.to_owned(), of_percent(percent(own), total))
    }));
    let rows = squeezed(&tab.text("verdict-rows"));
    let rows = rows.iter().filter_map(|row| {
        let (share, name) = row.split_once("% ")?;
        Some((name.split_once(" (")?.0.to_owned(), share.parse().ok()?))
    });
    (table, rows.collect())
}

/// The total of the picture.
pub fn of_picture(scratch: &Scratch, options: &str) -> f64 {
    let tips = draw(scratch, &format!("{NAMES} {options}"));
    let (figure, unit) = tips[0].strip_prefix("all: ").unwrap().split_once(' ').unwrap();
    figure.parse::<f64>().unwrap() * if unit.starts_with("ms") { 1.0 } else { 1000.0 }
}
