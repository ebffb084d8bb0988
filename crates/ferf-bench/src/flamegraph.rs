//! `flamegraph` and folded stacks beside `perf script` and inferno, and how soon the page opens.

use std::path::Path;
use std::time::Instant;

use ferf_testkit::browser::Browser;

use crate::measure::{anonymous_megabytes, command, fingerprint, medians, seconds};
use crate::{Bench, Target};

pub fn run(bench: &mut Bench) -> Result<(), String> {
    let (perf, ferf) = (bench.perf.display().to_string(), bench.ferf.clone());
    let folder = tempfile::tempdir().map_err(|error| error.to_string())?;
    let [page, picture] = ["out.html", "out.svg"].map(|name| folder.path().join(name).display().to_string());
    for name in ["stacks", "build"] {
        let path = bench.recording(name);
        let peers = |rest: &str| {
            let line = format!(r#""$0" script --no-inline -i "$1" | inferno-collapse-perf {rest}"#);
            command(Path::new("bash"), &["-o", "pipefail", "-c", &line, &perf, &path])
        };
        let ferf = |arguments: &[&str]| command(&ferf, &[arguments, &["-i", &path]].concat());

        // inferno misreads some lines of `build`: those of threads with the id -1, and of paths with spaces.
        if name == "stacks" {
            let folded = fingerprint(&mut ferf(&["export", "--no-inline", "--format", "folded", "-"]))?;
            bench.check(&format!("{name}: inferno's folded stacks"), fingerprint(&mut peers(""))? == folded);
        }

        let [theirs] = medians(1, [&|| seconds(&mut peers("| inferno-flamegraph"))])?;
        for (what, output) in [("picture", &picture), ("page", &page)] {
            let [ours] = medians(5, [&|| seconds(&mut ferf(&["flamegraph", "--no-inline", "-o", output]))])?;
            let detail = format!("perf and inferno {theirs:.2} s, ferf {ours:.3} s");
            let target = if name == "stacks" { Target::AtLeast(30.0) } else { Target::None };
            bench.report(&format!("{name}: speed-up of the {what}"), theirs / ours, target, &detail);
        }

        let memory = anonymous_megabytes(&mut ferf(&["flamegraph", "-o", &page]))?;
        let size = std::fs::metadata(&page).map_err(|error| error.to_string())?.len();
        let mut browser = Browser::start(Path::new("chromium"));
        let mut times = [(); 3].map(|()| {
            let began = Instant::now();
            browser.open(Path::new(&page), "document.body.dataset.state === 'ready'");
            browser.settle();
            began.elapsed().as_secs_f64()
        });
        times.sort_by(f64::total_cmp);
        let detail =
            format!("{:.1} MB with inlined frames, made in {memory:.0} MB of memory", size as f64 / 1e6);
        bench.report(&format!("{name}: seconds to open the page"), times[1], Target::AtMost(2.0), &detail);
    }
    Ok(())
}
