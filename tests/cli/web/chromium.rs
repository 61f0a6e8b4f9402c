//! Drives Chromium through its DevTools protocol, over a pipe.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};

use base64::Engine;
use serde_json::{Value, json};

use crate::sandbox::{PATIENCE, eventually};

const FLAGS: &str = "--headless --remote-debugging-pipe --disable-gpu --disable-quic \
    --no-first-run --disable-background-networking --disable-component-update --disable-sync \
    --disable-dev-shm-usage --hide-scrollbars --lang=en-GB";

/// One tab. The browser is `CHROMIUM`, or `chromium` on the PATH.
pub struct Chromium {
    process: Child,
    messages: Receiver<Value>,
    calls: u64,
    session: Option<Value>,
    /// What went to the console: errors, failed loads, breaches of the content policy.
    pub complaints: Vec<Value>,
    pub requests: Vec<String>,
    _profile: tempfile::TempDir,
}

impl Chromium {
    pub fn start() -> Self {
        let profile = tempfile::tempdir().unwrap();
        let mut process = Command::new("sh")
            .args([
                "-c",
                r#"exec "${CHROMIUM:-chromium}" "$@" 3<&0 4>&1 </dev/null >/dev/null"#,
                "sh",
            ])
            .args(FLAGS.split_whitespace())
            .arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
            .arg(format!("--user-data-dir={}", profile.path().display()))
            .args(rustix::process::geteuid().is_root().then_some("--no-sandbox"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let (sender, messages) = mpsc::channel();
        let pipe = BufReader::new(process.stdout.take().unwrap());
        std::thread::spawn(move || {
            let mut messages = pipe.split(0).map_while(|it| serde_json::from_slice(&it.ok()?).ok());
            messages.try_for_each(|message| sender.send(message))
        });
        let (complaints, requests) = Default::default();
        let mut browser = Self {
            process,
            messages,
            calls: 0,
            session: None,
            complaints,
            requests,
            _profile: profile,
        };
        let tab = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let attach = json!({"targetId": tab["targetId"], "flatten": true});
        browser.session = Some(browser.call("Target.attachToTarget", attach)["sessionId"].take());
        for domain in ["Log", "Network", "Runtime"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.call("Emulation.setFocusEmulationEnabled", json!({"enabled": true}));
        browser.resize(1280, 800);
        browser
    }

    fn try_call(&mut self, method: &str, params: Value) -> Result<Value, Value> {
        self.calls += 1;
        let mut call = json!({"id": self.calls, "method": method, "params": params});
        if let Some(session) = &self.session {
            call["sessionId"] = session.clone();
        }
        write!(self.process.stdin.as_mut().unwrap(), "{call}\0").expect("Chromium is running");
        loop {
            let mut message = self.messages.recv_timeout(PATIENCE).expect("Chromium answers");
            match message["method"].as_str() {
                Some("Log.entryAdded" | "Runtime.exceptionThrown" | "Runtime.consoleAPICalled") => {
                    self.complaints.push(message);
                }
                Some("Network.requestWillBeSent") => {
                    self.requests
                        .push(message["params"]["request"]["url"].as_str().unwrap().into());
                }
                None if message["error"].is_null() => return Ok(message["result"].take()),
                None => return Err(message),
                Some(_) => {}
            }
        }
    }

    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.try_call(method, params).unwrap()
    }

    #[track_caller]
    pub fn eval(&mut self, script: &str) -> Value {
        let mut reply =
            self.call("Runtime.evaluate", json!({"expression": script, "returnByValue": true}));
        assert!(reply["exceptionDetails"].is_null(), "{script}: {reply}");
        reply["result"]["value"].take()
    }

    /// It may throw meanwhile, or be cut short by a new page.
    #[track_caller]
    pub fn wait_for(&mut self, script: &str) {
        eventually(script, || {
            let reply = self.try_call("Runtime.evaluate", json!({"expression": script}));
            reply.is_ok_and(|reply| reply["result"]["value"] == true)
        });
    }

    #[track_caller]
    pub fn open(&mut self, url: &str) {
        self.eval("window.isOld = true");
        self.call("Page.navigate", json!({"url": url}));
        self.wait_for("!window.isOld && document.readyState == 'complete'");
    }

    pub fn press(&mut self, key: &str) {
        let (code, text) = match key {
            "Tab" => (9, ""),
            "Enter" => (13, "\r"),
            _ => (0, ""),
        };
        for kind in ["keyDown", "keyUp"] {
            let event =
                json!({"type": kind, "key": key, "windowsVirtualKeyCode": code, "text": text});
            self.call("Input.dispatchKeyEvent", event);
        }
    }

    /// Clicks `count` times in quick succession, with the mouse, where the element is at first.
    #[track_caller]
    pub fn click(&mut self, selector: &str, count: u32) {
        let middle = self.eval(&format!(
            "{{ const target = document.querySelector(`{selector}`);
               target.scrollIntoView({{block: 'center'}});
               const box = target.getBoundingClientRect();
               [box.x + box.width / 2, box.y + box.height / 2] }}"
        ));
        for click in 1..=count {
            for kind in ["mousePressed", "mouseReleased"] {
                let event = json!({"type": kind, "x": middle[0], "y": middle[1], "button": "left", "clickCount": click});
                self.call("Input.dispatchMouseEvent", event);
            }
        }
    }

    pub fn resize(&mut self, width: u64, height: u64) {
        let screen =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", screen);
    }

    /// `light` or `dark`.
    pub fn prefer(&mut self, scheme: &str) {
        let features = json!([{"name": "prefers-color-scheme", "value": scheme}]);
        self.call("Emulation.setEmulatedMedia", json!({"features": features}));
    }

    /// The page down to the end of the element that `selector` names, as a PNG.
    pub fn screenshot(&mut self, selector: &str) -> Vec<u8> {
        let clip = self.eval(&format!(
            "({{x: 0, y: 0, scale: 1, width: innerWidth,
               height: Math.round(document.querySelector('{selector}').getBoundingClientRect().bottom) + 15}})"
        ));
        let shot = self
            .call("Page.captureScreenshot", json!({"captureBeyondViewport": true, "clip": clip}));
        base64::prelude::BASE64_STANDARD.decode(shot["data"].as_str().unwrap()).unwrap()
    }
}

impl Drop for Chromium {
    fn drop(&mut self) {
        // It leaves, with all its processes, when the pipe closes.
        drop(self.process.stdin.take());
        while self.messages.recv_timeout(PATIENCE).is_ok() {}
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
