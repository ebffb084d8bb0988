//! A judgement as text, Markdown or JSON.

use ferf_compare::{Change, Interval, Presence};
use ferf_text::{duration, shortened};
use serde_json::{Value, json};

use super::judgement::{Figure, Judgement, LEVEL, Limit};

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

impl Judgement {
    fn outcome(&self) -> &'static str {
        match self.figures[0].change {
            Interval { low, .. } if low > 0.0 => "slower",
            Interval { high, .. } if high < 0.0 => "faster",
            _ => "no change",
        }
    }

    pub fn headline(&self) -> String {
        let change = self.figures[0].change;
        let range = range(change, |percent| format!("{percent:+.1}%"));
        match self.outcome() {
            "no change" => format!("No change in elapsed time shows above the noise ({range})."),
            outcome => format!("The new one is {:.1}% {outcome} ({range}).", change.value.abs()),
        }
    }

    fn notes(&self) -> Vec<String> {
        let ([old, new], confidence) = (self.runs, 100.0 * (1.0 - LEVEL));
        let mut notes = vec![match self.runs {
            [1, 1] => {
                "With one recording a side, only sampling error is known. Runs vary by more than that.".into()
            }
            _ => format!("{old} and {new} runs. Ranges are {confidence}% confidence intervals."),
        }];
        notes.extend(self.functions.is_empty().then(|| "No function's change exceeds the noise.".into()));
        notes.extend(self.limit.map(|(percent, limit)| match limit {
            Limit::Kept => format!("The slowdown is at most {percent}%."),
            Limit::Exceeded => format!("The slowdown exceeds {percent}%."),
            Limit::TooNoisy => format!("The runs were too noisy to tell whether the slowdown exceeds {percent}%; raise --budget, or add runs."),
        }));
        notes
    }

    /// The two tables, each with its headers first.
    fn tables(&self) -> [Vec<[String; 5]>; 2] {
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
            [signed(change.value, self.is_time), range(change, |value| signed(value, self.is_time))]
        };
        let mut functions = vec![headers("Function, by itself")];
        for Change { name, presence, old, new, change, lines } in self.functions.iter().take(MOST_FUNCTIONS) {
            let old = if *presence == Presence::New { "new".into() } else { amount(*old, self.is_time) };
            let new =
                if *presence == Presence::Vanished { "vanished".into() } else { amount(*new, self.is_time) };
            let [change, range] = of_change(*change);
            functions.push([shortened(name), old, new, change, range]);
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
        [[headers("")].into_iter().chain(self.figures.iter().map(figure)).collect(), functions]
    }

    pub fn text(&self) -> String {
        let tables = self.tables();
        let width =
            |column: usize| tables.iter().flatten().map(|row| row[column].chars().count()).max().unwrap_or(0);
        let [first, old, new, change] = [width(0).min(60), width(1), width(2), width(3)];
        let mut text = format!("Old: {}\nNew: {}\n\n{}\n", self.names[0], self.names[1], self.headline());
        for table in tables.iter().filter(|table| table.len() > 1) {
            text.push('\n');
            text.extend(
                table
                    .iter()
                    .map(|[a, b, c, d, e]| format!("{a:first$}  {b:>old$}  {c:>new$}  {d:>change$}  {e}\n")),
            );
        }
        format!("{text}\n{}\n", self.notes().join("\n"))
    }

    pub fn markdown(&self) -> String {
        // A name must stay text: no markup, no mention, no second cell.
        let code = |text: &str| {
            format!("`{}`", text.trim().replace(char::is_control, " ").replace('`', "'").replace('|', "\\|"))
        };
        let mut text = format!(
            "**{}**\n\nOld: {}. New: {}.\n",
            self.headline(),
            code(&self.names[0]),
            code(&self.names[1])
        );
        for (table, has_names) in self.tables().iter().zip([false, true]).filter(|it| it.0.len() > 1) {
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
        format!("{text}\n{}\n", self.notes().join(" "))
    }

    pub fn json(&self) -> Value {
        let interval =
            |change: Interval| json!({ "low": change.low, "value": change.value, "high": change.high });
        let figures = self.figures.iter().map(|it| {
            let figure = json!({ "old": it.old, "new": it.new, "percent": interval(it.change), "has_changed": it.change.excludes_zero() });
            (it.name.to_owned(), figure)
        });
        let functions = self.functions.iter().map(|it| {
            let lines = it.lines.iter().map(|line| json!({ "file": line.file, "line": line.line, "change": interval(line.change) }));
            let presence = ["both", "new", "vanished"][it.presence as usize];
            json!({ "name": it.name, "presence": presence, "old": it.old, "new": it.new, "change": interval(it.change), "lines": Vec::from_iter(lines) })
        });
        let limit = self.limit.map(|(percent, limit)| {
            let result = ["kept", "exceeded", "too noisy"][limit as usize];
            json!({ "percent": percent, "result": result })
        });
        json!({
            "old": self.names[0], "new": self.names[1], "runs": self.runs, "confidence": 1.0 - LEVEL,
            "only_sampling_error": self.runs == [1, 1], "outcome": self.outcome(), "figures": serde_json::Map::from_iter(figures),
            "function_unit": if self.is_time { "ns" } else { "events" }, "functions": Vec::from_iter(functions), "fail_above": limit,
        })
    }
}
