//! The judgement of `ferf compare` as text, Markdown or JSON.

use ferf_compare::{Change, Figure, Interval, Judgement, LEVEL, Limit, Presence};
use ferf_text::{duration, short_name};
use serde_json::{Value, json};

/// JSON lists every function.
const MOST_FUNCTIONS: usize = 12;
const MOST_LINES: usize = 3;

fn amount(value: f64, is_time: bool) -> String {
    if is_time { duration(value as u64) } else { format!("{value:.0}") }
}

fn signed(value: f64, is_time: bool) -> String {
    format!("{}{}", if value < 0.0 { '-' } else { '+' }, amount(value.abs(), is_time))
}

fn range(change: Interval, text: impl Fn(f64) -> String) -> String {
    if change.high.is_finite() {
        format!("{} to {}", text(change.low), text(change.high))
    } else {
        "too few runs".into()
    }
}

fn outcome(judgement: &Judgement) -> &'static str {
    match judgement.figures[0].change {
        Interval { low, .. } if low > 0.0 => "slower",
        Interval { high, .. } if high < 0.0 => "faster",
        _ => "no change",
    }
}

pub fn headline(judgement: &Judgement) -> String {
    let change = judgement.figures[0].change;
    let range = range(change, |percent| format!("{percent:+.1}%"));
    match outcome(judgement) {
        "no change" => format!("No change in elapsed time shows above the noise ({range})."),
        outcome => format!("The new one is {:.1}% {outcome} ({range}).", change.value.abs()),
    }
}

fn notes(judgement: &Judgement) -> Vec<String> {
    let ([old, new], confidence) = (judgement.runs, 100.0 * (1.0 - LEVEL));
    let mut notes = vec![match judgement.runs {
        [1, 1] => {
            "With one recording a side, only sampling error is known. Runs vary by more than that.".into()
        }
        _ => format!("{old} and {new} runs. Ranges are {confidence}% confidence intervals."),
    }];
    notes.extend(judgement.functions.is_empty().then(|| "No function's change exceeds the noise.".into()));
    notes.extend(judgement.limit.map(|(percent, limit)| match limit {
            Limit::Kept => format!("The slowdown is at most {percent}%."),
            Limit::Exceeded => format!("The slowdown exceeds {percent}%."),
            Limit::TooNoisy => format!("The runs were too noisy to tell whether the slowdown exceeds {percent}%; raise --budget, or add runs."),
        }));
    notes
}

/// The two tables, each with its headers first.
fn tables(judgement: &Judgement) -> [Vec<[String; 5]>; 2] {
    let headers = |first: &str| [first, "Old", "New", "Change", "Range"].map(String::from);
    let figure = |&Figure { name, old, new, change }: &Figure| {
        let value = |value: f64| match name {
            "peak_bytes" => format!("{:.1} MB", value / f64::from(1 << 20)),
            _ => amount(value, name.ends_with("_ns")),
        };
        let titles = [
            ("elapsed_ns", "Elapsed time"),
            ("cpu_ns", "CPU time"),
            ("peak_bytes", "Peak memory"),
            ("cycles", "Cycles"),
        ];
        let title = titles.iter().find(|title| title.0 == name).map_or("Instructions", |title| title.1);
        let percent = |percent: f64| format!("{percent:+.1}%");
        let shown = if change.excludes_zero() { percent(change.value) } else { "noise".into() };
        [title.into(), value(old), value(new), shown, range(change, percent)]
    };
    let of_change = |change: Interval| {
        [signed(change.value, judgement.is_time), range(change, |value| signed(value, judgement.is_time))]
    };
    let mut functions = vec![headers("Function, by itself")];
    for Change { name, presence, old, new, change, lines } in judgement.functions.iter().take(MOST_FUNCTIONS)
    {
        let old = if *presence == Presence::New { "new".into() } else { amount(*old, judgement.is_time) };
        let new =
            if *presence == Presence::Vanished { "vanished".into() } else { amount(*new, judgement.is_time) };
        let [change, range] = of_change(*change);
        functions.push([short_name(name), old, new, change, range]);
        for line in lines.iter().take(MOST_LINES) {
            let [change, range] = of_change(line.change);
            functions.push([
                format!("  {}:{}", line.file, line.line),
                String::new(),
                String::new(),
                change,
                range,
            ]);
        }
    }
    [[headers("")].into_iter().chain(judgement.figures.iter().map(figure)).collect(), functions]
}

pub fn text(judgement: &Judgement) -> String {
    let tables = tables(judgement);
    let width =
        |column: usize| tables.iter().flatten().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let [first, old, new, change] = [width(0).min(60), width(1), width(2), width(3)];
    let mut text =
        format!("Old: {}\nNew: {}\n\n{}\n", judgement.names[0], judgement.names[1], headline(judgement));
    for table in tables.iter().filter(|table| table.len() > 1) {
        text.push('\n');
        text.extend(
            table
                .iter()
                .map(|[a, b, c, d, e]| format!("{a:first$}  {b:>old$}  {c:>new$}  {d:>change$}  {e}\n")),
        );
    }
    format!("{text}\n{}\n", notes(judgement).join("\n"))
}

pub fn markdown(judgement: &Judgement) -> String {
    // A name must stay text: no markup, no mention, no second cell.
    let code = |text: &str| {
        format!("`{}`", text.trim().replace(char::is_control, " ").replace('`', "'").replace('|', "\\|"))
    };
    let mut text = format!(
        "**{}**\n\nOld: {}. New: {}.\n",
        headline(judgement),
        code(&judgement.names[0]),
        code(&judgement.names[1])
    );
    for (table, has_names) in tables(judgement).iter().zip([false, true]).filter(|it| it.0.len() > 1) {
        text += &format!("\n| {} |\n| --- | ---: | ---: | ---: | --- |\n", table[0].join(" | "));
        for [name, rest @ ..] in &table[1..] {
            let indent = if name.starts_with(' ') { "at " } else { "" };
            text += &format!(
                "| {indent}{} | {} |\n",
                if has_names { code(name) } else { name.clone() },
                rest.join(" | ")
            );
        }
    }
    format!("{text}\n{}\n", notes(judgement).join(" "))
}

pub fn json(judgement: &Judgement) -> Value {
    let interval =
        |change: Interval| json!({ "low": change.low, "value": change.value, "high": change.high });
    let figures = judgement.figures.iter().map(|it| {
            let figure = json!({ "old": it.old, "new": it.new, "percent": interval(it.change), "has_changed": it.change.excludes_zero() });
            (it.name.to_owned(), figure)
        });
    let functions = judgement.functions.iter().map(|it| {
            let lines = it.lines.iter().map(|line| json!({ "file": line.file, "line": line.line, "change": interval(line.change) }));
            let presence = ["both", "new", "vanished"][it.presence as usize];
            json!({ "name": it.name, "presence": presence, "old": it.old, "new": it.new, "change": interval(it.change), "lines": Vec::from_iter(lines) })
        });
    let limit = judgement.limit.map(|(percent, limit)| {
        let result = ["kept", "exceeded", "too noisy"][limit as usize];
        json!({ "percent": percent, "result": result })
    });
    json!({
        "old": judgement.names[0], "new": judgement.names[1], "runs": judgement.runs, "confidence": 1.0 - LEVEL,
        "only_sampling_error": judgement.runs == [1, 1], "outcome": outcome(judgement), "figures": serde_json::Map::from_iter(figures),
        "function_unit": if judgement.is_time { "ns" } else { "events" }, "functions": Vec::from_iter(functions), "fail_above": limit,
    })
}
