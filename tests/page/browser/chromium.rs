//! Headless Chromium, driven through its DevTools pipe.

use std::{
    io::{BufRead, BufReader, Write},
    os::unix::{fs::MetadataExt, process::CommandExt},
    process::{Child, Command, Stdio},
    sync::mpsc::{Receiver, channel},
};

use serde_json::{Value, json};

use super::{Driver, Mouse, PATIENCE, Point};

const FLAGS: &str = "--headless --remote-debugging-pipe --disable-gpu --disable-quic --no-first-run --disable-sync \
                     --disable-background-networking --disable-component-update";

pub struct Chromium {
    process: Child,
    messages: Receiver<Value>,
    session: Option<Value>,
    calls: u64,
    loads: u64,
    is_pressed: bool,
    incidents: Vec<String>,
    _home: tempfile::TempDir,
}

impl Chromium {
    pub fn start() -> Chromium {
        let home = tempfile::tempdir().unwrap();
        // It refuses to start as root with its sandbox.
        let sandbox = if home.path().metadata().unwrap().uid() == 0 { "--no-sandbox" } else { "" };
        let line =
            format!("exec chromium {FLAGS} {sandbox} --user-data-dir=\"$HOME\" 3<&0 4>&1 </dev/null >/dev/null 2>&1");
        let mut command = Command::new("sh");
        command.args(["-c", &line]).env("HOME", home.path()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.process_group(0).spawn().unwrap();
        let (pipe, (sender, messages)) = (BufReader::new(process.stdout.take().unwrap()), channel());
        std::thread::spawn(move || {
            pipe.split(0)
                .map_while(|text| serde_json::from_slice(&text.ok()?).ok())
                .try_for_each(|each| sender.send(each))
        });
        let mut it = Chromium {
            process,
            messages,
            session: None,
            calls: 0,
            loads: 0,
            is_pressed: false,
            incidents: Vec::new(),
            _home: home,
        };
        let target = it.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        it.session =
            Some(it.call("Target.attachToTarget", json!({"targetId": target, "flatten": true}))["sessionId"].take());
        for domain in ["Page", "Runtime", "Log", "Network"] {
            it.call(&format!("{domain}.enable"), json!({}));
        }
        it.call("Performance.enable", json!({"timeDomain": "threadTicks"}));
        it.call("Emulation.setFocusEmulationEnabled", json!({"enabled": true}));
        it
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let mut message = json!({"id": self.calls, "method": method, "params": params});
        if let Some(session) = &self.session {
            message["sessionId"] = session.clone();
        }
        self.process.stdin.as_mut().unwrap().write_all(format!("{message}\0").as_bytes()).unwrap();
        loop {
            let mut reply = self.receive();
            if reply["id"] == self.calls {
                assert!(reply["error"].is_null(), "{method}: {reply}");
                return reply["result"].take();
            }
        }
    }

    fn receive(&mut self) -> Value {
        let message = self.messages.recv_timeout(PATIENCE).expect("Chromium does not answer");
        let params = &message["params"];
        let is_incident = match message["method"].as_str().unwrap_or_default() {
            "Runtime.exceptionThrown" | "Page.javascriptDialogOpening" => true,
            "Log.entryAdded" => params["entry"]["level"] == "error",
            "Network.requestWillBeSent" => {
                let url = params["request"]["url"].as_str().unwrap();
                params["type"] != "Document" && !url.starts_with("data:")
            }
            _ => false,
        };
        self.loads += u64::from(message["method"] == "Page.loadEventFired");
        self.incidents.extend(is_incident.then(|| params.to_string()));
        message
    }
}

impl Drop for Chromium {
    fn drop(&mut self) {
        _ = Command::new("sh").args(["-c", &format!("kill -s KILL -- -{}", self.process.id())]).status();
        _ = self.process.wait();
    }
}

impl Driver for Chromium {
    fn load(&mut self, address: &str) {
        self.evaluate("0");
        let loads = self.loads;
        self.call("Page.navigate", json!({"url": address}));
        while self.loads == loads {
            self.receive();
        }
    }

    fn evaluate(&mut self, expression: &str) -> Value {
        let mut reply = self
            .call("Runtime.evaluate", json!({"expression": expression, "awaitPromise": true, "returnByValue": true}));
        assert!(reply["exceptionDetails"].is_null(), "{expression}: {reply}");
        reply["result"]["value"].take()
    }

    fn mouse(&mut self, action: Mouse, (x, y): Point) {
        let kind = match action {
            Mouse::Move => "mouseMoved",
            Mouse::Press => "mousePressed",
            Mouse::Release => "mouseReleased",
        };
        let button = if self.is_pressed || action != Mouse::Move { "left" } else { "none" };
        self.is_pressed = action == Mouse::Press || (self.is_pressed && action == Mouse::Move);
        let buttons = u8::from(self.is_pressed);
        let event = json!({"type": kind, "x": x, "y": y, "button": button, "buttons": buttons, "clickCount": 1});
        self.call("Input.dispatchMouseEvent", event);
    }

    fn key(&mut self, key: &str) {
        let text = if key.chars().count() == 1 { key } else { "" };
        self.call("Input.dispatchKeyEvent", json!({"type": "keyDown", "key": key, "text": text}));
        self.call("Input.dispatchKeyEvent", json!({"type": "keyUp", "key": key}));
    }

    fn resize(&mut self, width: u32, height: u32) {
        let screen = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", screen);
    }

    fn prefer_dark(&mut self, is_dark: bool) {
        let scheme = json!({"name": "prefers-color-scheme", "value": if is_dark { "dark" } else { "light" }});
        self.call("Emulation.setEmulatedMedia", json!({"features": [scheme]}));
    }

    fn cpu_seconds(&mut self) -> Option<f64> {
        let metrics = self.call("Performance.getMetrics", json!({}));
        metrics["metrics"].as_array()?.iter().find(|metric| metric["name"] == "TaskDuration")?["value"].as_f64()
    }

    fn take_incidents(&mut self) -> Vec<String> {
        std::mem::take(&mut self.incidents)
    }
}
