//! `ferf sched latency`: for each program, how long it waited for a CPU.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ferf_session::Filter;
use ferf_session::stack::{Tables, TextId};
use ferf_text::{Put, put};
use ferf_waits::switches::{Step, StepKind};
use foldhash::HashMap;

/// What lines are sorted by.
#[derive(Clone, Copy)]
pub enum Key {
    Runtime,
    Count,
    Average,
    Longest,
    Pid,
}

/// Of one thread or one line. Times are nanoseconds.
#[derive(Clone, Copy, Default)]
struct Figures {
    /// By the kernel's account.
    accounted: u64,
    /// By its switches, for a recording without `sched_stat_runtime`.
    on_cpu: u64,
    count: u64,
    delay: u64,
    /// The longest delay, and when it began.
    longest: (u64, u64),
    /// The highest tid.
    tid: i32,
    threads: usize,
}

#[derive(Default)]
pub struct Latencies {
    /// By tid. A thread that has not been seen to run has no name, and may be another program's.
    threads: HashMap<i32, (Option<TextId>, Figures)>,
    has_accounts: bool,
}

fn with_unit(nanoseconds: u64) -> String {
    match nanoseconds {
        ..1000 => format!("{nanoseconds} ns"),
        1000..1_000_000 => format!("{:.3} us", nanoseconds as f64 / 1e3),
        1_000_000..1_000_000_000 => format!("{:.3} ms", nanoseconds as f64 / 1e6),
        _ => format!("{:.3} s ", nanoseconds as f64 / 1e9),
    }
}

impl Latencies {
    #[inline]
    pub fn follow(&mut self, step: &Step, filter: &Filter) {
        let is_selected = filter.passes_stamp(step.time, step.cpu);
        match step.kind {
            StepKind::Left(run) => {
                let (name, figures) = self.threads.entry(step.current.tid).or_default();
                *name = Some(step.current.name);
                figures.on_cpu += if is_selected { run.ran } else { 0 };
            }
            StepKind::Entered { tid, delay: Some(delay) } if is_selected => {
                let (_, figures) = self.threads.entry(tid).or_default();
                figures.count += 1;
                figures.delay += delay;
                if delay > figures.longest.0 {
                    figures.longest = (delay, step.time.saturating_sub(delay));
                }
            }
            StepKind::Accounted { thread, nanoseconds } => {
                self.has_accounts = true;
                let (name, figures) = self.threads.entry(thread.tid).or_default();
                name.get_or_insert(thread.name);
                figures.accounted =
                    figures.accounted.saturating_add(if is_selected { nanoseconds } else { 0 });
            }
            _ => {}
        }
    }

    /// A line for each name, or with `is_by_thread` for each thread.
    pub fn text(&self, tables: &Tables, is_by_thread: bool, keys: &[Key]) -> Vec<u8> {
        let mut lines = BTreeMap::<(&[u8], i32), Figures>::new();
        for (&tid, &(name, figures)) in
            self.threads.iter().filter(|&(&tid, thread)| tid != 0 && thread.1.count != 0)
        {
            let Some(name) = name else { continue };
            let line = lines.entry((tables.text(name), if is_by_thread { tid } else { 0 })).or_default();
            *line = Figures {
                accounted: line.accounted.saturating_add(figures.accounted),
                on_cpu: line.on_cpu + figures.on_cpu,
                count: line.count + figures.count,
                delay: line.delay + figures.delay,
                longest: line.longest.max(figures.longest),
                tid: line.tid.max(tid),
                threads: line.threads + 1,
            };
        }
        let runtime = |line: &Figures| if self.has_accounts { line.accounted } else { line.on_cpu };
        let mut lines = Vec::from_iter(lines);
        lines.sort_by_cached_key(|(_, line)| {
            Reverse(Vec::from_iter(keys.iter().map(|key| match key {
                Key::Runtime => runtime(line),
                Key::Count => line.count,
                Key::Average => line.delay / line.count,
                Key::Longest => line.longest.0,
                Key::Pid => line.tid as u64,
            })))
        });

        let rule = format!(" {}\n", "-".repeat(138));
        let mut out = Vec::new();
        let headers = "|    Runtime     |  Count   |    Avg delay    |    Max delay    |      Max delay start  |     Max delay end     |";
        put!(&mut out, "\n{rule}  {:24}{headers}\n{rule}", "Task");
        for ((name, _), line) in &lines {
            let Figures { count, delay, longest: (longest, since), tid, threads, .. } = *line;
            let which = if threads > 1 { format!(":({threads})") } else { format!(":{tid}") };
            out.put(b"  ");
            out.put_left(&[name, which.as_bytes()].concat(), 24);
            let [runtime, average, most] = [runtime(line), delay / count, longest].map(with_unit);
            put!(&mut out, "|{runtime:>15} |{count:9} |{average:>16} |{most:>16} |");
            for time in [since, since + longest] {
                put!(&mut out, "{:13}.{:06} s |", time / 1_000_000_000, time % 1_000_000_000 / 1000);
            }
            out.push(b'\n');
        }
        let total = with_unit(lines.iter().map(|(_, line)| runtime(line)).fold(0, u64::saturating_add));
        let count: u64 = lines.iter().map(|(_, line)| line.count).sum();
        put!(&mut out, "{rule}  {:24}|{total:>15} |{count:9} |\n {}\n\n", "TOTAL:", "-".repeat(54));
        out
    }
}
