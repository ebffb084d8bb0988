//! The page, in a real browser, worked with the mouse and the keyboard.

use ferf_testkit::browser::Browser;
use serde_json::json;

use crate::recordings::*;
use crate::run::Scratch;

struct Page(Browser);

impl Page {
    fn open(&mut self, scratch: &Scratch, options: &str) {
        scratch.ferf(&format!("flamegraph {NAMES} {options}")).ok();
        self.0.open(&scratch.path("flamegraph.html"), "document.body.dataset.state");
        self.0.settle();
    }

    fn text(&mut self, id: &str) -> String {
        self.0.evaluate(&format!("document.getElementById('{id}').innerText")).as_str().unwrap().to_owned()
    }

    /// The frames that `selector` finds, each as its name and its percentage of the width.
    fn frames(&mut self, selector: &str) -> String {
        let describe =
            "box => `${box.textContent} ${Math.round(100 * box.offsetWidth / box.parentNode.offsetWidth)}`";
        let frames = self
            .0
            .evaluate(&format!("[...document.querySelectorAll('{selector}')].map({describe}).join(', ')"));
        frames.as_str().unwrap().to_owned()
    }

    fn frame(name: &str) -> String {
        format!("[...document.querySelectorAll('.frame')].find(box => box.textContent === {})", json!(name))
    }

    /// A point of an element, this far along it.
    fn point(&mut self, element: &str, along: f64) -> [f64; 2] {
        let point = format!(
            "(({{ x, y, width }}) => [x + width * {along}, y + 6])({element}.getBoundingClientRect())"
        );
        serde_json::from_value(self.0.evaluate(&point)).unwrap()
    }

    fn click(&mut self, element: &str) {
        let point = self.point(element, 0.5);
        self.0.drag(point, point);
    }

    fn tip(&mut self, name: &str) -> String {
        let point = self.point(&Page::frame(name), 0.5);
        self.0.hover(point);
        self.text("tip")
    }

    fn colour(&mut self, name: &str) -> [u8; 3] {
        let colour = format!("{}.style.backgroundColor.match(/\\d+/g).map(Number)", Page::frame(name));
        serde_json::from_value(self.0.evaluate(&colour)).unwrap()
    }

    fn choose(&mut self, id: &str, label: &str) {
        self.0.evaluate(&format!(
            "{{ const list = document.getElementById('{id}');
                [...list.options].find(option => option.text.trim() === '{label}').selected = true;
                list.dispatchEvent(new Event('change')); }}"
        ));
    }
}

fn by_id(id: &str) -> String {
    format!("document.getElementById('{id}')")
}

/// One test, because a browser is slow to start.
#[test]
fn the_page_works_in_a_browser() {
    let Some(chromium) = ferf_testkit::tool("chromium") else { return };
    let mut page = Page(Browser::start(&chromium));
    let scratch = one_second().scratch();
    for part in [zooms, searches, inverts, filters] {
        page.open(&scratch, "");
        part(&mut page);
    }
    crowds_narrow_frames(&mut page);
    compares(&mut page);
    keeps_names_as_text(&mut page);
    assert_eq!(page.0.complaints, [""; 0]);
}

fn zooms(page: &mut Page) {
    let whole = "all 100, app 60, worker 40, main 60, [cut short] 5, work 35, load 20, parse 40, memcpy 5, \
                 draw 35, sys_read 20, malloc 30, malloc 25, copy_page 20";
    assert_eq!(page.frames(".frame"), whole);
    assert_eq!(page.text("summary"), "1 s · 1,000 samples");
    assert_eq!(page.frames(".cut"), "[cut short] 5");
    assert_eq!(page.tip("parse"), "parse\n400 ms, 40.00%\nBy itself 100 ms, 10.00%\nuser · /app.so");
    assert!(page.tip("sys_read").ends_with("kernel · [kernel.kallsyms]"));
    let (user, kernel) = (page.colour("parse"), page.colour("sys_read"));
    assert!(user[0] > user[1] && kernel[1] > kernel[0], "{user:?} {kernel:?}");

    page.click(&Page::frame("parse"));
    assert_eq!(page.frames(".frame"), "all 100, app 100, main 100, parse 100, malloc 75");
    page.click(&Page::frame("app"));
    assert_eq!(page.frames(".outer"), "all 100");
    page.0.press("Escape");
    assert_eq!(page.frames(".frame"), whole);
}

fn searches(page: &mut Page) {
    let mut search = |text: &str| {
        page.0.press("Escape");
        page.click(&by_id("title"));
        format!("/{text}").chars().for_each(|key| page.0.press(&key.to_string()));
        (page.frames(".match"), page.text("matched"))
    };
    assert_eq!(search("malloc"), ("malloc 30, malloc 25".into(), "Matched 55.00%".into()));
    assert_eq!(search("^pa|oc$").1, "Matched 65.00%");
    assert_eq!(search("[cut").1, "Matched 5.00%");
}

fn inverts(page: &mut Page) {
    page.0.press("i");
    assert!(
        page.frames(".frame").starts_with("all 100, malloc 55, copy_page 20, parse 10, draw 10, memcpy 5, ")
    );
    page.click(&Page::frame("malloc"));
    let callers = "all 100, malloc 100, parse 54, draw 45, main 54, work 45, app 54, worker 45";
    assert_eq!(page.frames(".frame").replace("55", "54"), callers);
}

fn filters(page: &mut Page) {
    page.choose("thread", "worker (2 threads)");
    assert_eq!(page.text("summary"), "400 ms · 400 samples");
    page.choose("thread", &format!("worker {}", APP + 1));
    assert_eq!(page.frames(".frame"), "all 100, worker 100, work 100, draw 100, malloc 100");
    page.choose("series", "page-faults");
    assert!(page.text("graph").contains("no samples"));
    page.choose("thread", "All");
    assert_eq!(page.text("summary"), "14 · 2 samples");

    page.choose("series", "cpu-clock");
    let [from, to] = [0.45, 0.55].map(|along| page.point(&by_id("strip"), along));
    page.0.drag(from, to);
    assert_eq!(page.frames(".frame"), "all 100, app 100, main 100, load 100, sys_read 100, copy_page 100");
    assert!(page.text("summary").contains("from 448.79 ms to 553.65 ms"), "{}", page.text("summary"));
    page.click(&by_id("strip"));
    assert_eq!(page.text("summary"), "1 s · 1,000 samples");
}

fn crowds_narrow_frames(page: &mut Page) {
    let mut script = Script::new(&[clock()]);
    for time in 0..1000 {
        script.sample(thread(0, time), &format!("main|small{time}"));
    }
    page.open(&script.run(0, 1000..2000, "main|wide").scratch(), "");
    assert_eq!(page.frames(".frame, .crowd"), "1000 more 50, all 100, app 100, main 100, wide 50");
}

fn compares(page: &mut Page) {
    let before = one_second();
    let mut after = before.again();
    let scratch = after.run(0, 0..1800, "main|parse|malloc").run(1, 1800..2000, "work|draw").scratch();
    scratch.write("old.data", before.recording.file());
    page.open(&scratch, "--diff old.data");
    assert_eq!(page.text("summary"), "1 s before, 2 s after (+100.00%) · 2,000 samples");
    assert!(page.tip("parse").contains("400 ms before, 1.8 s after (+350.00%)"));
    let (grown, shrunk) = (page.colour("parse"), page.colour("draw"));
    assert!(grown[0] > grown[2] && shrunk[2] > shrunk[0], "{grown:?} {shrunk:?}");
    page.click(&by_id("shares"));
    assert!(page.tip("parse").contains("(+125.00%)"));
    page.click(&by_id("baseline"));
    assert!(page.tip("load").contains("200 ms before, 0 ns after"));
}

fn keeps_names_as_text(page: &mut Page) {
    let (scratch, thread, last) = (hostile().scratch(), r#"<i>\xff"'</i>"#, r"bell\x07\x1b[2J");
    page.open(&scratch, "--title <u>title</u>");
    let frames = ["all", thread, HOSTILE[0], HOSTILE[1], last].map(|name| format!("{name} 100"));
    assert_eq!(page.frames(".frame"), frames.join(", "));
    assert!(page.tip(HOSTILE[1]).starts_with(HOSTILE[1]));
    assert_eq!([page.text("title"), page.text("series")], ["<u>title</u>", "<b>event</b>"]);
    assert_eq!(
        page.0.evaluate("[document.title, document.querySelectorAll('img, b, u').length]"),
        json!(["<u>title</u>", 0])
    );

    scratch.ferf(&format!("flamegraph {NAMES} --title <u>title</u> -o out.svg")).ok();
    page.0.open(&scratch.path("out.svg"), "true");
    let kinds =
        page.0.evaluate("[...new Set([...document.querySelectorAll('*')].map(one => one.localName))].sort()");
    assert_eq!(kinds, json!(["g", "rect", "svg", "text", "title"]));
    let labels = page.0.evaluate("[...document.querySelectorAll('g text')].map(one => one.textContent)");
    assert_eq!(labels, json!(["all", thread, HOSTILE[0], HOSTILE[1], last]));
}
