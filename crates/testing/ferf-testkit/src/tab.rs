//! A page in a real browser, worked with the mouse and the keyboard.

use std::path::PathBuf;

use crate::browser::Browser;
use crate::scratch::Scratch;
use serde_json::json;

use crate::app::NAMES;

pub const READY: &str = "document.body.dataset.state";

pub struct Tab {
    pub browser: Browser,
    pub file: PathBuf,
}

pub fn by_id(id: &str) -> String {
    format!("document.getElementById('{id}')")
}

/// The first frame of the flame graph with this label.
pub fn frame(label: &str) -> String {
    format!(
        "[...document.querySelectorAll('#graph .frame')].find(box => box.textContent === {})",
        json!(label)
    )
}

/// The row of the table of functions whose name starts so.
pub fn row(name: &str) -> String {
    let rows = "[...document.querySelectorAll('#functions tbody button')]";
    format!("{rows}.find(button => button.title.startsWith({}))", json!(name))
}

impl Tab {
    pub fn start() -> Option<Tab> {
        Some(Tab { browser: Browser::start(&crate::tool("chromium")?), file: PathBuf::new() })
    }

    /// Draws a made-up recording, and opens the page.
    pub fn open(&mut self, scratch: &Scratch, options: &str) {
        scratch.ferf(&format!("flamegraph {NAMES} {options}")).ok();
        self.show(scratch.path("flamegraph.html"));
    }

    pub fn show(&mut self, file: PathBuf) {
        self.browser.open(&file, READY);
        self.browser.settle();
        self.file = file;
    }

    pub fn string(&mut self, expression: &str) -> String {
        self.browser.evaluate(expression).as_str().unwrap().to_owned()
    }

    pub fn text(&mut self, id: &str) -> String {
        self.string(&format!("{}.innerText", by_id(id)))
    }

    /// The frames that `selector` finds, each as its label and its percentage of the width.
    pub fn frames(&mut self, selector: &str) -> String {
        let describe = "box => `${box.textContent} ${Math.round(100 * (box.offsetWidth + 1) / box.parentNode.clientWidth)}`";
        self.string(&format!("[...document.querySelectorAll('{selector}')].map({describe}).join(', ')"))
    }

    pub fn graph(&mut self) -> String {
        self.frames("#graph .frame")
    }

    /// The rows of the table of functions, with a space between cells.
    pub fn table(&mut self) -> Vec<String> {
        let rows = "[...document.querySelectorAll('#functions tbody tr')]";
        let cells = "row => [...row.cells].map(cell => cell.textContent).join(' ')";
        serde_json::from_value(self.browser.evaluate(&format!("{rows}.map({cells})"))).unwrap()
    }

    /// A point of an element, this far along it.
    pub fn point(&mut self, element: &str, along: f64) -> [f64; 2] {
        let point = format!(
            "(({{ x, y, width }}) => [x + width * {along}, y + 6])({element}.getBoundingClientRect())"
        );
        serde_json::from_value(self.browser.evaluate(&point)).unwrap()
    }

    pub fn click(&mut self, element: &str) {
        let point = self.point(element, 0.5);
        self.browser.drag(point, point);
    }

    pub fn tip(&mut self, label: &str) -> String {
        let point = self.point(&frame(label), 0.5);
        self.browser.hover(point);
        self.text("tip")
    }

    pub fn colour(&mut self, label: &str) -> [u8; 3] {
        let colour = format!("{}.style.backgroundColor.match(/\\d+/g).map(Number)", frame(label));
        serde_json::from_value(self.browser.evaluate(&colour)).unwrap()
    }

    /// Picks the first option of a list that starts with `label`.
    pub fn choose(&mut self, id: &str, label: &str) {
        self.browser.evaluate(&format!(
            "{{ const list = {};
                [...list.options].find(option => option.text.trim().startsWith('{label}')).selected = true;
                list.dispatchEvent(new Event('change')); }}",
            by_id(id)
        ));
    }

    /// Replaces the search, and returns what the page says of the matches.
    pub fn search(&mut self, text: &str) -> String {
        self.browser.evaluate("document.activeElement.blur()");
        self.browser.press("/");
        self.browser.press("Escape");
        self.browser.call("Input.insertText", json!({ "text": text }));
        self.browser.wait_for(&format!("!{}.innerText.includes('searching')", by_id("matched")));
        self.text("matched")
    }
}
