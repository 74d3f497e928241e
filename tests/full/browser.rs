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

pub struct Tab(Value);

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
        browser.new_tab();
        browser
    }

    /// Opens an empty tab and goes there. Returns the one that it has left.
    pub fn new_tab(&mut self) -> Tab {
        let left = Tab(self.session.take());
        let target =
            self.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        let params = json!({"targetId": target, "flatten": true});
        self.session = self.call("Target.attachToTarget", params)["sessionId"].take();
        left
    }

    /// Goes to a tab, and leaves the present one in its place.
    pub fn swap(&mut self, tab: &mut Tab) {
        std::mem::swap(&mut self.session, &mut tab.0);
        self.call("Page.bringToFront", json!({}));
    }

    pub fn reload(&mut self) {
        self.evaluate("window.isOld = true; location.reload()");
        self.expect_true("!window.isOld");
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

    pub fn resize(&mut self, width: u32, height: u32) {
        let size =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", size);
    }

    /// The visible text of the elements that match a CSS selector.
    pub fn text_of(&mut self, selector: &str) -> String {
        let texts = format!("{}.map(element => element.innerText).join('\\n')", visible(selector));
        self.evaluate(&texts).as_str().unwrap_or_default().to_owned()
    }

    pub fn expect(&mut self, text: &str) {
        self.expect_in("body", text);
    }

    pub fn expect_in(&mut self, selector: &str, text: &str) {
        until(text, || self.text_of(selector).contains(text).then_some(()));
    }

    pub fn expect_count(&mut self, selector: &str, count: usize) {
        self.expect_true(&format!("{}.length === {count}", visible(selector)));
    }

    pub fn expect_true(&mut self, expression: &str) {
        until(expression, || (self.evaluate(expression) == true).then_some(()));
    }

    /// Focuses the first control that has this text, once it can be used.
    pub fn focus(&mut self, within: &str, text: &str) {
        let controls = visible(&format!("{within} :is(a, button, summary, label)"));
        self.expect_true(&format!(
            "{{
                const control = {controls}.find(control => control.innerText.includes({}));
                const target = control?.control ?? control;
                target?.focus();
                target === document.activeElement && !target.ariaDisabled && !target.ariaBusy;
            }}",
            json!(text)
        ));
    }

    /// Uses the first control that has this text, by the keyboard.
    pub fn press(&mut self, within: &str, text: &str) {
        self.focus(within, text);
        let is_checkbox = self.evaluate("document.activeElement.type") == "checkbox";
        self.key(if is_checkbox { ' ' } else { '\r' });
    }

    /// Uses it by the mouse, with so many clicks.
    pub fn click(&mut self, within: &str, text: &str, clicks: u32) {
        self.focus(within, text);
        let place = self.evaluate("document.activeElement.getBoundingClientRect().toJSON()");
        let inside = |edge: &str| place[edge].as_f64().unwrap() + 8.0;
        for count in 1..=clicks {
            for kind in ["mousePressed", "mouseReleased"] {
                let mut event = json!({"type": kind, "button": "left", "clickCount": count});
                event["x"] = inside("left").into();
                event["y"] = inside("top").into();
                self.call("Input.dispatchMouseEvent", event);
            }
        }
    }

    pub fn key(&mut self, character: char) {
        let name = match character {
            '\r' => "Enter".into(),
            '\t' => "Tab".into(),
            '\x1b' => "Escape".into(),
            _ => character.to_string(),
        };
        let code = character.to_ascii_uppercase() as u32;
        let mut event = json!({"key": name, "windowsVirtualKeyCode": code, "text": character});
        for kind in ["keyDown", "keyUp"] {
            event["type"] = kind.into();
            self.call("Input.dispatchKeyEvent", event.clone());
        }
    }

    /// Replaces the text of a field.
    pub fn fill(&mut self, selector: &str, text: &str) {
        let field = format!("{}[0]", visible(selector));
        self.expect_true(&format!("{field}.focus(), {field}.select(), true"));
        self.call("Input.insertText", json!({"text": text}));
    }
}

/// A script for the array of the visible elements that match a CSS selector.
pub fn visible(selector: &str) -> String {
    format!(
        "[...document.querySelectorAll({})].filter(element => element.checkVisibility())",
        json!(selector)
    )
}

impl Drop for Browser {
    fn drop(&mut self) {
        if std::thread::panicking() && self.process.0.try_wait().is_ok_and(|end| end.is_none()) {
            eprintln!("The page says:\n{:.6000}", self.text_of("body"));
        }
    }
}
