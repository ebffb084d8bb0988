//! Drives a headless Chromium through its debugging pipe: JSON messages, each ended by a NUL.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

/// Only keeps a failure from hanging.
const PATIENCE: Duration = Duration::from_secs(120);

/// One tab, 1280 by 720 pixels.
pub struct Browser {
    child: Child,
    messages: Receiver<Value>,
    last_id: u64,
    session: Option<Value>,
    /// What pages have thrown or logged as errors, and the addresses on the network that they asked for.
    pub complaints: Vec<String>,
    _settings: tempfile::TempDir,
}

impl Browser {
    /// Starts `chromium`, with no way to reach the network.
    pub fn start(chromium: &Path) -> Browser {
        let settings = tempfile::tempdir().unwrap();
        let mut child = Command::new("sh")
            .args(["-c", r#"exec "$@" 3<&0 4>&1 >/dev/null 2>&1 </dev/null"#, "sh"])
            .arg(chromium)
            .args([
                "--headless",
                "--disable-gpu",
                "--disable-dev-shm-usage",
                "--no-first-run",
                "--remote-debugging-pipe",
            ])
            .args([
                "--disable-background-networking",
                "--disable-component-update",
                "--disable-sync",
                "--disable-quic",
            ])
            .arg("--host-resolver-rules=MAP * ~NOTFOUND")
            .arg(format!("--user-data-dir={}", settings.path().display()))
            .args(crate::is_root().then_some("--no-sandbox"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (pipe, (sender, messages)) = (BufReader::new(child.stdout.take().unwrap()), channel());
        std::thread::spawn(move || {
            let mut messages = pipe.split(0).map_while(|bytes| serde_json::from_slice(&bytes.ok()?).ok());
            messages.try_for_each(|message| sender.send(message))
        });
        let mut browser = Browser {
            child,
            messages,
            last_id: 0,
            session: None,
            complaints: Vec::new(),
            _settings: settings,
        };
        let target = browser.call("Target.createTarget", json!({ "url": "about:blank" }));
        let attached =
            browser.call("Target.attachToTarget", json!({ "targetId": target["targetId"], "flatten": true }));
        browser.session = Some(attached["sessionId"].clone());
        for domain in ["Page", "Runtime", "Log", "Network"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.resize(1280, 720);
        browser
    }

    fn send(&mut self, method: &str, parameters: Value) -> std::io::Result<()> {
        self.last_id += 1;
        let mut message = json!({ "id": self.last_id, "method": method, "params": parameters });
        if let Some(session) = &self.session {
            message["sessionId"] = session.clone();
        }
        self.child.stdin.as_mut().unwrap().write_all(format!("{message}\0").as_bytes())
    }

    fn receive(&mut self, is_awaited: impl Fn(&Value) -> bool) -> Value {
        loop {
            let message = self.messages.recv_timeout(PATIENCE).expect("the browser does not answer");
            let details = &message["params"];
            let is_complaint = match message["method"].as_str() {
                Some("Runtime.exceptionThrown") => true,
                Some("Log.entryAdded") => details["entry"]["level"] == "error",
                Some("Network.requestWillBeSent") => {
                    details["request"]["url"].as_str().is_some_and(|url| url.starts_with("http"))
                }
                _ => false,
            };
            self.complaints.extend(is_complaint.then(|| details.to_string()));
            if is_awaited(&message) {
                return message;
            }
        }
    }

    /// Calls a method of the DevTools protocol, and returns its result.
    pub fn call(&mut self, method: &str, parameters: Value) -> Value {
        self.send(method, parameters).expect("the browser has gone");
        let id = self.last_id;
        let mut reply = self.receive(|message| message["id"] == id);
        assert!(reply["error"].is_null(), "{method}: {reply}");
        reply["result"].take()
    }

    /// Returns once the file has loaded and `condition`, a JavaScript expression, holds in it.
    pub fn open(&mut self, file: &Path, condition: &str) {
        self.open_at(file, "", condition);
    }

    /// Like [`Browser::open`], with `fragment` at the end of the address.
    pub fn open_at(&mut self, file: &Path, fragment: &str, condition: &str) {
        // The query makes a second visit to a file a new page.
        let url = format!("file://{}?{}{fragment}", file.canonicalize().unwrap().display(), self.last_id);
        self.call("Page.navigate", json!({ "url": url }));
        let expression = format!(
            "document.URL === {} && document.readyState === 'complete' && Boolean({condition})",
            json!(url)
        );
        let began = Instant::now();
        loop {
            // While one page gives way to the next, the answer may be an error.
            self.send("Runtime.evaluate", json!({ "expression": expression })).expect("the browser has gone");
            let id = self.last_id;
            if self.receive(|message| message["id"] == id)["result"]["result"]["value"] == true {
                return;
            }
            assert!(
                began.elapsed() < PATIENCE,
                "{url}: waited in vain for {condition}: {:?}",
                self.complaints
            );
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    /// The value of a JavaScript expression, or of the promise that it gives.
    #[track_caller]
    pub fn evaluate(&mut self, expression: &str) -> Value {
        let parameters = json!({ "expression": expression, "returnByValue": true, "awaitPromise": true });
        let mut result = self.call("Runtime.evaluate", parameters);
        assert!(result["exceptionDetails"].is_null(), "{expression}: {}", result["exceptionDetails"]);
        result["result"]["value"].take()
    }

    /// Returns when the page as it now is has been drawn.
    pub fn settle(&mut self) {
        self.evaluate(
            "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(() => done())))",
        );
    }

    fn mouse(&mut self, action: &str, button: &str, [x, y]: [f64; 2]) {
        self.call(
            "Input.dispatchMouseEvent",
            json!({ "type": action, "x": x, "y": y, "button": button, "clickCount": 1 }),
        );
    }

    /// Moves the pointer.
    pub fn hover(&mut self, to: [f64; 2]) {
        self.mouse("mouseMoved", "none", to);
        self.settle();
    }

    /// With both places the same, it is a click.
    pub fn drag(&mut self, from: [f64; 2], to: [f64; 2]) {
        self.hover(from);
        self.mouse("mousePressed", "left", from);
        self.mouse("mouseMoved", "left", to);
        self.mouse("mouseReleased", "left", to);
        self.settle();
    }

    /// Two clicks in quick succession.
    pub fn double_click(&mut self, [x, y]: [f64; 2]) {
        for (count, action) in
            [(1, "mousePressed"), (1, "mouseReleased"), (2, "mousePressed"), (2, "mouseReleased")]
        {
            let event = json!({ "type": action, "x": x, "y": y, "button": "left", "clickCount": count });
            self.call("Input.dispatchMouseEvent", event);
            self.settle();
        }
    }

    /// A finger's touch.
    pub fn tap(&mut self, [x, y]: [f64; 2]) {
        self.call(
            "Input.dispatchTouchEvent",
            json!({ "type": "touchStart", "touchPoints": [{ "x": x, "y": y }] }),
        );
        self.call("Input.dispatchTouchEvent", json!({ "type": "touchEnd", "touchPoints": [] }));
        self.settle();
    }

    /// Returns once `condition`, a JavaScript expression, holds.
    pub fn wait_for(&mut self, condition: &str) {
        let began = Instant::now();
        while self.evaluate(&format!("Boolean({condition})")) != true {
            assert!(began.elapsed() < PATIENCE, "waited in vain for {condition}");
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    /// Gives the window this many pixels.
    pub fn resize(&mut self, width: u32, height: u32) {
        let size = json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false });
        self.call("Emulation.setDeviceMetricsOverride", size);
    }

    /// Presses a key, named as in a keyboard event: `a`, `Escape`.
    pub fn press(&mut self, key: &str) {
        let text = if key.len() == 1 { key } else { "" };
        self.call("Input.dispatchKeyEvent", json!({ "type": "keyDown", "key": key, "text": text }));
        self.call("Input.dispatchKeyEvent", json!({ "type": "keyUp", "key": key }));
        self.settle();
    }
}

impl Drop for Browser {
    /// Chromium ends, with its helpers, when its pipe closes.
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        let began = Instant::now();
        while matches!(self.child.try_wait(), Ok(None)) && began.elapsed() < Duration::from_secs(10) {
            std::thread::sleep(Duration::from_millis(10));
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
