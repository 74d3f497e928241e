//! Headless Chromium, driven over its debugging pipe.

use std::io::{BufRead, BufReader};
use std::process::{ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::tools::require;
use crate::world::{Running, World, until};

/// The command for a browser that can reach nothing but loopback.
pub const CHROMIUM: &str = "env DBUS_SYSTEM_BUS_ADDRESS=disabled: DBUS_SESSION_BUS_ADDRESS=disabled: \
    chromium --headless --disable-gpu --no-first-run --disable-quic \
    --disable-background-networking --disable-component-update --disable-sync \
    --host-resolver-rules='MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'";

pub struct Browser {
    process: Running,
    replies: BufReader<ChildStdout>,
    session: Value,
    calls: u64,
}

impl Browser {
    pub fn new(world: &World) -> Self {
        require("chromium");
        let script = &format!(
            "exec {CHROMIUM} --remote-debugging-pipe \
            --user-data-dir=$HOME/browser 3<&0 4>&1 >/dev/null"
        );
        let mut process =
            Running(world.command(&["bash", "-c", script]).stderr(Stdio::null()).spawn().unwrap());
        let replies = BufReader::new(process.0.stdout.take().unwrap());
        let mut browser = Self { process, replies, session: Value::Null, calls: 0 };
        let target =
            browser.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        let params = json!({"targetId": target, "flatten": true});
        browser.session = browser.call("Target.attachToTarget", params)["sessionId"].take();
        browser
    }

    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let mut message = json!({"id": self.calls, "method": method, "params": params});
        if !self.session.is_null() {
            message["sessionId"] = self.session.clone();
        }
        self.process.send(&format!("{message}\0"));
        loop {
            let mut bytes = Vec::new();
            assert!(self.replies.read_until(0, &mut bytes).unwrap() > 0, "chromium has gone");
            let mut reply: Value = serde_json::from_slice(&bytes[..bytes.len() - 1]).unwrap();
            if reply["id"] == self.calls {
                return reply["result"].take();
            }
        }
    }

    pub fn open(&mut self, url: &str) {
        self.call("Page.navigate", json!({"url": url}));
    }

    pub fn evaluate(&mut self, expression: &str) -> Value {
        let params = json!({"expression": expression, "returnByValue": true});
        self.call("Runtime.evaluate", params)["result"]["value"].take()
    }

    pub fn expect(&mut self, text: &str) {
        until(text, || {
            self.evaluate("document.body.innerText").as_str()?.contains(text).then_some(())
        });
    }

    /// Focuses the control with this text and presses Enter.
    pub fn press(&mut self, text: &str) {
        let focus = format!(
            "{{
                const controls = [...document.querySelectorAll('button, summary')];
                const control = controls.find(control => control.innerText.includes({}));
                control?.focus();
                control === document.activeElement;
            }}",
            json!(text)
        );
        until(text, || (self.evaluate(&focus) == true).then_some(()));
        self.call(
            "Input.dispatchKeyEvent",
            json!({"type": "keyDown", "key": "Enter", "windowsVirtualKeyCode": 13, "text": "\r"}),
        );
    }
}
