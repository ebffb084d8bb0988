//! Each view of the page, and each way to steer it.

use ferf_testkit::app::*;
use ferf_testkit::scratch::Scratch;
use ferf_testkit::tab::{READY, Tab, by_id, frame, row};
use serde_json::json;

const WHOLE: &str = "all 100, app 100, main 60, worker 40, parse 40, load 20, work 35, [cut short] 5, malloc 30, \
                     sys_read 20, draw 35, memcpy 5, copy_page 20, malloc 25";

/// Few tests, because a browser is slow to start.
#[test]
fn the_views_share_one_selection() {
    let Some(mut tab) = Tab::start() else { return };
    let scratch = one_second().scratch();
    let parts = [
        zooms,
        searches,
        inverts,
        filters,
        hides,
        shows_a_function,
        remembers,
        resets,
        follows_keys,
        copies,
        points,
    ];
    for part in parts {
        tab.open(&scratch, "");
        part(&mut tab);
    }
    tab.open(&scratch, "");
    equals_the_report(&mut tab, &scratch);
    fits_a_phone_and_can_be_read(&mut tab);
    assert_eq!(tab.browser.complaints, [""; 0]);
}

#[test]
fn unusual_profiles_are_shown_truly() {
    let Some(mut tab) = Tab::start() else { return };
    opens_crowds(&mut tab);
    survives_a_slow_expression(&mut tab);
    compares(&mut tab);
    keeps_names_as_text(&mut tab);
    assert_eq!(tab.browser.complaints, [""; 0]);
    says_that_it_was_cut(&mut tab);
}

fn zooms(tab: &mut Tab) {
    assert_eq!(tab.graph(), WHOLE);
    assert_eq!(tab.text("summary"), "1 s of cpu-clock · 1,000 samples");
    assert!(tab.text("verdict").contains("malloc"), "{}", tab.text("verdict"));
    assert_eq!(tab.frames("#graph .cut"), "[cut short] 5");
    assert_eq!(tab.tip("parse"), "parse\n400 ms, 40.00%\nBy itself 100 ms, 10.00%\nuser · /app.so");
    let (user, kernel) = (tab.colour("parse"), tab.colour("sys_read"));
    assert!(user[0] > user[1] && kernel[1] > kernel[0], "{user:?} {kernel:?}");
    tab.click(&frame("parse"));
    assert!(tab.graph().ends_with("main 100, parse 100, malloc 75"), "{}", tab.graph());
    tab.click(&frame("all"));
    assert_eq!(tab.graph(), WHOLE);
}

fn searches(tab: &mut Tab) {
    assert_eq!(tab.search("malloc"), "Matched 55.00%");
    assert_eq!(tab.frames("#graph .match"), "malloc 30, malloc 25");
    assert_eq!(tab.search("^pa|oc$"), "Matched 65.00% (as a regular expression)");
    assert_eq!(tab.search("[cut short]"), "Matched 5.00%");
    assert_eq!(tab.search("[waiting]"), "Matched 0.00%");
    // Matches are listed, and each leads to its frame.
    tab.search("cp");
    assert_eq!(tab.table(), ["5.00% 5.00% memcpy"]);
    tab.click(&row("memcpy"));
    assert!(tab.graph().ends_with("memcpy 100"), "{}", tab.graph());
}

fn inverts(tab: &mut Tab) {
    tab.browser.press("i");
    assert!(tab.graph().starts_with("all 100, malloc 55, copy_page 20, "), "{}", tab.graph());
    tab.click(&frame("malloc"));
    assert!(
        tab.graph().starts_with("all 100, malloc 100, parse 55, draw 45, main 55, work 45"),
        "{}",
        tab.graph()
    );
}

fn filters(tab: &mut Tab) {
    tab.choose("threads", "worker (2 threads)");
    assert_eq!(tab.text("summary"), "400 ms of cpu-clock · 400 samples");
    tab.choose("threads", &format!("worker ({})", APP + 1));
    assert!(tab.graph().ends_with("worker 100, work 100, draw 100, malloc 100"), "{}", tab.graph());
    tab.choose("measure", "page-faults");
    assert!(tab.text("graph").contains("no samples"));
    tab.choose("threads", "All");
    assert_eq!(tab.text("summary"), "14 of page-faults · 2 samples");

    tab.choose("measure", "cpu-clock");
    let [from, to] = [0.45, 0.55].map(|along| tab.point("document.querySelector('#tracks canvas')", along));
    tab.browser.drag(from, to);
    assert!(tab.graph().ends_with("main 100, load 100, sys_read 100, copy_page 100"), "{}", tab.graph());
    assert!(tab.text("summary").contains(" · from 4"), "{}", tab.text("summary"));
    tab.browser.drag(from, from);
    assert_eq!(tab.graph(), WHOLE);
}

fn hides(tab: &mut Tab) {
    tab.click("document.querySelector('#folding summary')");
    tab.click("document.querySelector('[value=kernel]')");
    assert!(!tab.graph().contains("sys_read") && tab.table().contains(&"20.00% 20.00% load".to_owned()));
    tab.click("document.querySelector('[value=kernel]')");
    tab.choose("library", "app.so");
    assert!(tab.graph().contains("copy_page 20") && !tab.graph().contains("main"), "{}", tab.graph());
}

fn shows_a_function(tab: &mut Tab) {
    tab.click(&row("malloc"));
    tab.click(&by_id("open"));
    assert!(tab.frames("#callers .frame").starts_with("malloc 100, parse 55, draw 45, main 55, work 45"));
    assert_eq!(tab.frames("#callees .frame"), "malloc 100");
    tab.click(&row("main"));
    assert_eq!(
        tab.frames("#callees .frame"),
        "main 100, parse 67, load 33, malloc 50, sys_read 33, copy_page 33"
    );
}

fn remembers(tab: &mut Tab) {
    tab.click(&frame("parse"));
    let zoomed = tab.graph();
    tab.search("malloc");
    let (file, address) = (tab.file.clone(), tab.string("location.hash"));
    tab.browser.evaluate("history.back()");
    tab.browser.wait_for(&format!("{}.value === ''", by_id("search")));
    assert_eq!(tab.graph(), zoomed);
    tab.browser.evaluate("history.back()");
    tab.browser.wait_for("location.hash === ''");
    assert_eq!(tab.graph(), WHOLE);
    tab.browser.open_at(&file, &address, READY);
    assert_eq!((tab.graph(), tab.text("matched")), (zoomed, "Matched 55.00%".to_owned()));
}

fn resets(tab: &mut Tab) {
    tab.choose("threads", "worker (2 threads)");
    tab.browser.press("i");
    tab.click(&frame("malloc"));
    let zoomed = tab.graph();
    tab.search("draw");
    tab.browser.press("Escape");
    assert_eq!((tab.graph(), tab.text("matched")), (zoomed, String::new()));
    tab.click(&by_id("reset"));
    assert_eq!((tab.graph(), tab.string("location.hash")), (WHOLE.to_owned(), String::new()));
}

fn follows_keys(tab: &mut Tab) {
    tab.browser.evaluate(&format!("{}.focus()", by_id("graph")));
    ["ArrowDown", "ArrowDown", "ArrowRight", "ArrowDown"].into_iter().for_each(|key| tab.browser.press(key));
    assert_eq!(tab.text("chosen-name"), "work");
    assert!(tab.text("chosen-figures").starts_with("350 ms, 35.00%"));
    tab.browser.press("Enter");
    assert!(tab.graph().ends_with("work 100, draw 100, malloc 71"), "{}", tab.graph());
    tab.browser.press("Escape");
    tab.browser.evaluate(&format!("{}.focus()", by_id("from")));
    tab.browser.call("Input.insertText", json!({ "text": "0.7" }));
    tab.browser.evaluate("document.activeElement.blur()");
    assert!(!tab.graph().contains("main") && tab.graph().contains("draw"), "{}", tab.graph());
}

fn copies(tab: &mut Tab) {
    tab.click(&frame("sys_read"));
    let copy = "{ const clipboardData = new DataTransfer();
                  document.body.dispatchEvent(new ClipboardEvent('copy', { clipboardData, bubbles: true }));
                  clipboardData.getData('text/plain') }";
    assert_eq!(tab.string(copy), "sys_read");
}

fn points(tab: &mut Tab) {
    let point = tab.point(&frame("load"), 0.5);
    tab.browser.double_click(point);
    assert_eq!(tab.text("chosen-name"), "load");
    assert!(tab.tip("sys_read").starts_with("sys_read"));
    let wheel = json!({ "type": "mouseWheel", "x": point[0], "y": point[1], "deltaX": 0, "deltaY": 40 });
    tab.browser.call("Input.dispatchMouseEvent", wheel);
    tab.browser.wait_for(&format!("{}.hidden", by_id("tip")));
    let point = tab.point(&frame("copy_page"), 0.5);
    tab.browser.tap(point);
    tab.browser.wait_for(&format!("{}.innerText === 'copy_page'", by_id("chosen-name")));
    assert!(tab.text("chosen-figures").starts_with("200 ms, 20.00%"));
}

fn equals_the_report(tab: &mut Tab, scratch: &Scratch) {
    for (threads, options) in [("All", ""), ("worker (2 threads)", "--comms worker --percentage relative")] {
        tab.choose("threads", threads);
        let report =
            scratch.ferf(&format!("report {NAMES} --stdio -q -g none --children --sort sym {options}")).ok();
        let rows = report.split("\n\n\n").next().unwrap().lines().filter_map(|line| {
            let [total, own, _, name] = line.split_whitespace().collect::<Vec<_>>()[..] else { return None };
            (!name.starts_with("0x")).then(|| format!("{own} {total} {name}"))
        });
        let (rows, table) = (Vec::from_iter(rows), tab.table());
        assert!(rows.len() >= 4 && rows.iter().all(|row| table.contains(row)), "{rows:#?} {table:#?}");
    }
}

fn fits_a_phone_and_can_be_read(tab: &mut Tab) {
    // The least contrast, as WCAG defines it, of any text with the nearest background behind it.
    let contrast = r"{
      const parts = colour => colour.match(/[\d.]+/g).map(Number);
      const linear = part => (part /= 255) <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4;
      const light = ([r, g, b]) => 0.2126 * linear(r) + 0.7152 * linear(g) + 0.0722 * linear(b) + 0.05;
      const behind = box => { const own = parts(getComputedStyle(box).backgroundColor); return own[3] === 0 ? behind(box.parentElement) : own; };
      const hasText = box => box.offsetWidth && [...box.childNodes].some(node => node.data?.trim());
      const ratio = box => light(parts(getComputedStyle(box).color)) / light(behind(box));
      Math.min(...[...document.body.querySelectorAll('*')].filter(hasText).map(ratio).map(one => Math.max(one, 1 / one))) }";
    for scheme in ["light", "dark"] {
        let features = json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] });
        tab.browser.call("Emulation.setEmulatedMedia", features);
        let least = tab.browser.evaluate(contrast).as_f64().unwrap();
        assert!(least >= 4.5, "{scheme}: {least}");
    }
    tab.browser.resize(400, 800);
    tab.browser.settle();
    let widths =
        format!("[document.documentElement.scrollWidth <= 400, {}.clientWidth > 350]", by_id("graph"));
    assert_eq!(tab.browser.evaluate(&widths), json!([true, true]));
}

fn opens_crowds(tab: &mut Tab) {
    let mut script = Script::new(&[clock()]);
    for time in 0..1000 {
        script.sample(thread(0, time), &format!("main|small{time}"));
    }
    tab.open(&script.run(0, 1000..2000, "main|wide").scratch(), "");
    assert!(tab.graph().ends_with("main 100, wide 50, 1000 more 50"), "{}", tab.graph());
    assert!(tab.tip("1000 more").starts_with("1000 more frames\n1 s, 50.00%"));
    tab.click(&frame("1000 more"));
    assert!(tab.graph().ends_with("960 more 96"), "{}", tab.graph());
}

fn survives_a_slow_expression(tab: &mut Tab) {
    let names = format!("main|llvm::{}Pass|{}", "Loop".repeat(3), "a".repeat(60));
    tab.open(&Script::new(&[clock()]).run(0, 0..10, &names).scratch(), "");
    assert_eq!(tab.search(".*llvm.*Pass"), "Matched 100.00% (as a regular expression)");
    assert_eq!(tab.search("(a+)+b"), "Matched 0.00% (the regular expression takes too long)");
}

fn compares(tab: &mut Tab) {
    let before = one_second();
    let mut after = before.again();
    let scratch = after.run(0, 0..1800, "main|parse|malloc").run(1, 1800..2000, "work|draw").scratch();
    scratch.write("old.data", before.recording.file());
    tab.open(&scratch, "--diff old.data");
    assert_eq!(tab.text("summary"), "1 s before, 2 s after (+100.00%)");
    assert!(tab.tip("parse").contains("400 ms before, 1.8 s after (+350.00%)"));
    let (grown, shrunk) = (tab.colour("parse"), tab.colour("draw"));
    assert!(grown[0] > grown[2] && shrunk[2] > shrunk[0], "{grown:?} {shrunk:?}");
    let table = tab.table();
    assert!(table[0].ends_with(" malloc") && table[1].ends_with(" copy_page (vanished)"), "{table:#?}");
    tab.click(&by_id("shares"));
    assert!(tab.tip("parse").contains("800 ms (scaled) before, 1.8 s after (+125.00%)"));
    tab.click(&by_id("shares"));
    tab.click(&row("copy_page"));
    assert!(tab.tip("load").contains("200 ms before, 0 ns after (vanished)"));
}

fn keeps_names_as_text(tab: &mut Tab) {
    let (scratch, thread, last) = (hostile().scratch(), r#"<i>\xff"'</i>"#, r"bell\x07\x1b[2J");
    tab.open(&scratch, "--title <u>title</u>");
    let frames = [thread, HOSTILE[0], HOSTILE[1], last].map(|name| format!("{name} 100"));
    assert!(tab.graph().ends_with(&frames.join(", ")), "{}", tab.graph());
    assert!(tab.tip(HOSTILE[1]).starts_with(HOSTILE[1]));
    assert_eq!([tab.text("title"), tab.text("measure")], ["<u>title</u>", "<b>event</b>"]);
    let marked_up = "[document.title, document.querySelectorAll('img, u, b:not([id])').length]";
    assert_eq!(tab.browser.evaluate(marked_up), json!(["<u>title</u>", 0]));

    scratch.ferf(&format!("flamegraph {NAMES} --title <u>title</u> -o out.svg")).ok();
    tab.browser.open(&scratch.path("out.svg"), "true");
    let kinds = "[...new Set([...document.querySelectorAll('*')].map(one => one.localName))].sort()";
    assert_eq!(tab.browser.evaluate(kinds), json!(["g", "rect", "svg", "text", "title"]));
    let labels = tab.browser.evaluate("[...document.querySelectorAll('g text')].map(one => one.textContent)");
    assert_eq!(labels, json!(["all", thread, HOSTILE[0], HOSTILE[1], last]));
}

fn says_that_it_was_cut(tab: &mut Tab) {
    let scratch = one_second().scratch();
    tab.open(&scratch, "");
    let page = std::fs::read(&tab.file).unwrap();
    for kept in [1000, page.len() / 10, page.len() / 2, page.len() - 40] {
        scratch.write("cut.html", &page[..kept]);
        tab.browser.open(&scratch.path("cut.html"), "true");
        tab.browser.settle();
        assert!(tab.text("summary").contains("cut short"), "{kept}: {}", tab.text("summary"));
    }
}
