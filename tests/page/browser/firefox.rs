//! Headless Firefox, driven through Marionette: WebDriver's commands as JSON, each after its length and a colon.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use super::{Driver, Mouse, PATIENCE, Point};

/// It outlives a test, so it ends itself when its standard input does.
const LINE: &str = "setsid firefox-esr --headless --marionette --remote-allow-system-access --no-remote --profile \"$HOME\" \
                    >/dev/null 2>&1 & read -r _; kill -s KILL -- -$!; wait; rm -rf \"$HOME\"";
const PREFERENCES: &str = r#"user_pref("marionette.port", 0); user_pref("network.dns.disabled", true);"#;
const LISTEN: &str = "(window.incidents = [], ['error', 'unhandledrejection', 'securitypolicyviolation'].forEach(kind => \
                      addEventListener(kind, e => window.incidents.push(`${kind} ${e.message ?? e.reason}`))))";

pub struct Firefox {
    stream: BufReader<TcpStream>,
    _process: Child,
}

impl Firefox {
    #[allow(clippy::zombie_processes, reason = "it ends with this process")]
    pub fn start() -> Firefox {
        let home = tempfile::tempdir().unwrap().keep();
        fs::write(home.join("user.js"), PREFERENCES).unwrap();
        let (port_file, began) = (home.join("MarionetteActivePort"), Instant::now());
        let process = Command::new("sh").args(["-c", LINE]).env("HOME", home).stdin(Stdio::piped()).spawn().unwrap();
        let port: u16 = loop {
            if let Some(port) = fs::read_to_string(&port_file).ok().and_then(|text| text.trim().parse().ok()) {
                break port;
            }
            assert!(began.elapsed() < PATIENCE, "Firefox does not start");
            std::thread::sleep(Duration::from_millis(20));
        };
        let stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_nodelay(true).unwrap();
        let mut it = Firefox { stream: BufReader::new(stream), _process: process };
        it.receive();
        it.call("WebDriver:NewSession", json!({"timeouts": {"script": PATIENCE.as_millis() as u64}}));
        it
    }

    fn receive(&mut self) -> Value {
        let mut length = Vec::new();
        self.stream.read_until(b':', &mut length).expect("Firefox does not answer");
        let length = String::from_utf8(length).unwrap().trim_end_matches(':').parse().expect("Firefox has ended");
        serde_json::from_reader((&mut self.stream).take(length)).unwrap()
    }

    fn call(&mut self, command: &str, parameters: Value) -> Value {
        let message = json!([0, 1, command, parameters]).to_string();
        self.stream.get_mut().write_all(format!("{}:{message}", message.len()).as_bytes()).unwrap();
        let mut reply = self.receive();
        assert!(reply[2].is_null(), "{message}: {reply}");
        reply[3].get_mut("value").map(Value::take).unwrap_or_default()
    }

    fn act(&mut self, device: &str, actions: Value) {
        self.call("WebDriver:PerformActions", json!({"actions": [{"type": device, "id": device, "actions": actions}]}));
    }
}

impl Driver for Firefox {
    fn load(&mut self, address: &str) {
        self.call("WebDriver:Navigate", json!({"url": address}));
        self.evaluate(LISTEN);
    }

    fn evaluate(&mut self, expression: &str) -> Value {
        self.call("WebDriver:ExecuteScript", json!({"script": format!("return {expression}"), "args": []}))
    }

    fn mouse(&mut self, action: Mouse, (x, y): Point) {
        let action = match action {
            Mouse::Move => json!({"type": "pointerMove", "x": x, "y": y}),
            Mouse::Press => json!({"type": "pointerDown", "button": 0}),
            Mouse::Release => json!({"type": "pointerUp", "button": 0}),
        };
        self.act("pointer", json!([action]));
    }

    fn key(&mut self, key: &str) {
        let value = match key {
            "Enter" => "\u{e007}",
            "Escape" => "\u{e00c}",
            "ArrowLeft" => "\u{e012}",
            "ArrowUp" => "\u{e013}",
            "ArrowRight" => "\u{e014}",
            "ArrowDown" => "\u{e015}",
            character => character,
        };
        self.act("key", json!([{"type": "keyDown", "value": value}, {"type": "keyUp", "value": value}]));
    }

    fn resize(&mut self, width: u32, height: u32) {
        let bars = self.evaluate("window.outerHeight - window.innerHeight").as_f64().unwrap().max(0.0) as u32;
        self.call("WebDriver:SetWindowRect", json!({"width": width, "height": height + bars}));
    }

    fn prefer_dark(&mut self, is_dark: bool) {
        self.call("Marionette:SetContext", json!({"value": "chrome"}));
        let setting = "layout.css.prefers-color-scheme.content-override";
        self.evaluate(&format!("Services.prefs.setIntPref({setting:?}, {})", u8::from(!is_dark)));
        self.call("Marionette:SetContext", json!({"value": "content"}));
    }

    fn take_incidents(&mut self) -> Vec<String> {
        serde_json::from_value(self.evaluate("(window.incidents ?? []).splice(0)")).unwrap()
    }
}
