//! `top` beside perf's. It needs root.

use std::path::Path;
use std::process::{Child, Stdio};
use std::time::Duration;

use crate::measure::{anonymous_megabytes_in, command};
use crate::{Bench, Target};

/// How long `top`'s CPU time is measured for. ferf's work for each refresh has levelled off by then.
const WATCH: Duration = Duration::from_secs(60);
/// Starts some hundred processes each second.
const CHURN: &str = "while :; do /bin/true; ls / >/dev/null; sleep 0.01; done";

/// A process that ends with the measurement.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Running {
    fn start(program: &Path, arguments: &[&str]) -> Result<Running, String> {
        // perf's `top` spins on an input that has ended.
        let child = command(program, arguments).stdin(Stdio::piped()).spawn();
        child.map(Running).map_err(|error| format!("cannot run {}: {error}", program.display()))
    }

    fn file(&mut self, name: &str) -> Result<String, String> {
        if let Ok(Some(status)) = self.0.try_wait() {
            return Err(format!("`top` ended early, with {status}"));
        }
        std::fs::read_to_string(format!("/proc/{}/{name}", self.0.id())).map_err(|error| error.to_string())
    }

    /// In user code and in the kernel, in all its threads.
    fn cpu_seconds(&mut self) -> Result<f64, String> {
        const TICKS_IN_A_SECOND: f64 = 100.0;
        let stat = self.file("stat")?;
        let after_name = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
        Ok(after_name.skip(11).take(2).flat_map(str::parse::<f64>).sum::<f64>() / TICKS_IN_A_SECOND)
    }

    fn anonymous_megabytes(&mut self) -> Result<f64, String> {
        anonymous_megabytes_in(&self.file("status")?).ok_or("no RssAnon".into())
    }
}

pub fn top(bench: &mut Bench) -> Result<(), String> {
    const LINE: [&str; 5] = ["top", "-g", "--stdio", "-F", "4000"];
    let _churn = Running::start(Path::new("sh"), &["-c", CHURN])?;
    // They run side by side, so that both see the same samples.
    let mut perf = Running::start(&bench.perf, &LINE)?;
    let mut ferf = Running::start(&bench.ferf, &LINE)?;
    std::thread::sleep(WATCH);
    let [theirs, ours] = [perf.cpu_seconds()?, ferf.cpu_seconds()?];
    drop(perf);
    let detail = format!("perf {theirs:.2} s, ferf {ours:.2} s");
    bench.report("top -g: share of perf's CPU time", ours / theirs, Target::AtMost(0.33), &detail);

    let mut peaks = Vec::new();
    for _minute in 2..=10 {
        let mut peak = 0.0f64;
        for _second in 0..60 {
            std::thread::sleep(Duration::from_secs(1));
            peak = peak.max(ferf.anonymous_megabytes()?);
        }
        peaks.push(peak);
    }
    let [early, late] = [peaks[1], peaks[peaks.len() - 1]];
    let detail = format!("{early:.0} MB, then {late:.0} MB");
    bench.report("top -g: memory in minute 10 over minute 3", late / early, Target::AtMost(1.1), &detail);
    Ok(())
}
