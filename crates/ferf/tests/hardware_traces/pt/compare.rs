//! Compares ferf's text with perf's, but for what `docs/reference/differences.md` lists under Intel PT.

use std::collections::BTreeMap;
use std::path::Path;

use ferf_testkit::pt::without_estimates;
use ferf_testkit::scratch::Scratch;

/// The CPU that the first line of a sample or an error names, or else its thread.
fn owner(line: &str) -> Option<i32> {
    if let Some(error) = line.strip_prefix(" instruction trace error") {
        let number = |name| error.split_once(name)?.1.split(' ').next()?.parse().ok();
        return number(" cpu ").filter(|&cpu| cpu >= 0).or_else(|| number(" tid "));
    }
    let words = || line.split_whitespace().take(3);
    let cpu = words().find_map(|word| word.strip_prefix('[')?.strip_suffix(']')?.parse().ok());
    let tid = || words().take(2).find_map(|word| word.split('/').next()?.parse().ok());
    if line.starts_with('\t') { None } else { cpu.filter(|&cpu| cpu >= 0).or_else(tid) }
}

/// Times are estimates, and so is the order that follows from them. What remains is the order of the samples that are
/// made of each CPU's or thread's trace, and the order of all that was recorded.
pub fn comparable(text: String) -> String {
    const RECORDED: [&str; 4] = ["PERF_RECORD_", " cpu-clock:", " cycles: ", " cpu/"];
    let (mut streams, mut stream) = (BTreeMap::<_, String>::new(), None);
    for line in text.lines() {
        // Where a call ends its function, perf names the frame after the next function. The address is the same.
        let is_frame = line.starts_with('\t') && line.ends_with(')');
        let frame = line.trim_start().split_once(' ').zip(line.rsplit_once(' ')).filter(|_| is_frame);
        let line =
            &*frame.map_or(line.to_owned(), |((address, _), (_, binary))| format!("\t{address} {binary}"));
        if RECORDED.iter().any(|word| line.contains(word)) {
            stream = None;
            *streams.entry(stream).or_default() += &format!("{line}\n");
        } else {
            stream = owner(line).or(stream);
            *streams.entry(stream).or_default() += &(without_estimates(line) + "\n");
        }
    }
    streams.into_values().collect()
}

/// Both must succeed and print the same, as far as it is [`comparable`]. Returns ferf's whole text.
#[track_caller]
pub fn alike(scratch: &Scratch, perf: &Path, line: &str) -> String {
    scratch.same_after(perf, line, comparable)
}

/// The nanoseconds that a line of `script --ns` shows.
pub fn time_of(line: &str) -> Option<u64> {
    line.split_whitespace().find_map(|word| {
        let (seconds, nanoseconds) = word.strip_suffix(':')?.split_once('.')?;
        format!("{seconds}{nanoseconds}").parse().ok()
    })
}

/// The most by which the times of two lists of the same samples differ.
#[track_caller]
pub fn greatest_time_difference(texts: [String; 2]) -> u64 {
    let [first, second] = texts.map(|text| {
        let mut times = Vec::from_iter(text.lines().filter_map(|line| Some((owner(line), time_of(line)?))));
        times.sort_by_key(|&(owner, _)| owner);
        times
    });
    assert_eq!(first.len(), second.len());
    first.iter().zip(&second).map(|(first, second)| first.1.abs_diff(second.1)).max().unwrap()
}
