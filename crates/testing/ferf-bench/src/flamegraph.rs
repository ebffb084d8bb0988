//! `flamegraph` beside `perf script` and inferno, and how soon the page opens.

use std::path::Path;
use std::time::Instant;

use ferf_testkit::browser::Browser;

use crate::measure::{anonymous_megabytes, command, medians, seconds};
use crate::{Bench, Target};

/// What a user does to the page, in this order.
const STEPS: [(&str, &str); 9] = [
    ("zoom", "document.querySelector('#graph .frame:nth-child(3)').click()"),
    ("search", "{ const box = document.getElementById('search'); box.value = 'alloc'; box.oninput() }"),
    ("match", "document.querySelector('#functions tbody tr').click()"),
    ("function", "document.getElementById('open').click()"),
    ("reset", "document.getElementById('reset').click()"),
    ("invert", "document.getElementById('inverted').click()"),
    ("thread", "document.querySelectorAll('#tracks button')[1].click()"),
    ("time", "{ const box = document.getElementById('from'); box.value = 5; box.onchange() }"),
    ("hide", "document.querySelector('[value=inlined]').click()"),
];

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
        let detail = format!("with inlined frames, made in {memory:.0} MB of memory");
        bench.report(&format!("{name}: MB of the page"), size as f64 / 1e6, Target::AtMost(8.0), &detail);
        bench.report(&format!("{name}: seconds to open the page"), times[1], Target::AtMost(1.0), "");
        let steps = STEPS.map(|(step, script)| {
            let timed = format!("{{ const began = performance.now(); {script}; document.body.offsetHeight; performance.now() - began }}");
            (browser.evaluate(&timed).as_f64().unwrap_or(f64::NAN), step)
        });
        let slowest = steps.iter().map(|step| step.0).max_by(f64::total_cmp).unwrap_or_default();
        let detail = steps.map(|(milliseconds, step)| format!("{step} {milliseconds:.0}")).join(", ");
        bench.report(&format!("{name}: ms for the slowest step"), slowest, Target::AtMost(100.0), &detail);

        if let Some(released) = std::env::var_os("FERF_RELEASED") {
            let line = ["flamegraph", "-o", &page, "-i", &path];
            let [then, now] = medians(
                5,
                [&|| seconds(&mut command(Path::new(&released), &line)), &|| seconds(&mut ferf(&line[..3]))],
            )?;
            let detail = format!("released {then:.3} s, now {now:.3} s");
            bench.report(
                &format!("{name}: time to write it, over the release"),
                now / then,
                Target::AtMost(2.0),
                &detail,
            );
        }
    }
    Ok(())
}
