//! A real browser. Clicks and keys come as input from outside the page.

mod chromium;
mod firefox;

use std::time::Duration;

use serde_json::Value;

const PATIENCE: Duration = Duration::from_secs(180);
const SHOWN: &str = "new Promise(done => { const look = () => document.querySelector('header') || \
                     /cannot be shown/.test(document.body?.innerText) ? done() : setTimeout(look, 5); look() })";

pub type Point = (f64, f64);

#[derive(Clone, Copy, PartialEq)]
pub enum Mouse {
    Move,
    Press,
    Release,
}

pub trait Driver: Send {
    fn load(&mut self, address: &str);
    /// A promise is waited for.
    fn evaluate(&mut self, expression: &str) -> Value;
    fn mouse(&mut self, action: Mouse, point: Point);
    fn key(&mut self, key: &str);
    fn resize(&mut self, width: u32, height: u32);
    fn prefer_dark(&mut self, is_dark: bool);
    /// Exceptions and breaches of the page's policy. Chromium also tells of dialogs and fetches.
    fn take_incidents(&mut self) -> Vec<String>;
    /// What the page's thread has used since it was loaded.
    #[allow(dead_code, reason = "the benchmark uses it")]
    fn cpu_seconds(&mut self) -> Option<f64> {
        None
    }
}

pub struct Browser {
    pub driver: Box<dyn Driver>,
}

impl Browser {
    pub const PROGRAMS: [&str; 2] = ["chromium", "firefox-esr"];

    pub fn start(program: &str) -> Browser {
        let mut browser = match program {
            "chromium" => Browser { driver: Box::new(chromium::Chromium::start()) },
            _ => Browser { driver: Box::new(firefox::Firefox::start()) },
        };
        browser.reset();
        browser
    }

    pub fn reset(&mut self) {
        self.driver.resize(1400, 900);
        self.driver.mouse(Mouse::Move, (0.0, 0.0));
    }

    /// Loads it afresh, and returns once the page has been drawn.
    pub fn open(&mut self, address: &str) {
        assert_eq!(self.driver.take_incidents(), [""; 0]);
        self.driver.load("about:blank");
        self.driver.load(address);
        self.evaluate(SHOWN);
        self.settle();
    }

    pub fn evaluate(&mut self, expression: &str) -> Value {
        self.driver.evaluate(expression)
    }

    /// A change of layout is drawn a frame after the change of state that caused it.
    pub fn settle(&mut self) {
        self.evaluate("(async () => { for (let n = 0; n < 3; n++) await new Promise(requestAnimationFrame) })()");
    }

    /// What can be read in the elements that match, on one line.
    pub fn text(&mut self, selector: &str) -> String {
        let all = format!("[...document.querySelectorAll({selector:?})].filter(e => e.checkVisibility())");
        let text = self.evaluate(&format!("{all}.map(e => e.innerText).join(' ')"));
        Vec::from_iter(text.as_str().unwrap().split_whitespace()).join(" ")
    }

    /// Left, top, width and height of the first element that matches and has `words` in it.
    pub fn bounds(&mut self, selector: &str, words: &str) -> [f64; 4] {
        let found = format!(
            "[...document.querySelectorAll({selector:?})].find(e => e.checkVisibility() && e.innerText.includes({words:?}))"
        );
        let bounds = self.evaluate(&format!("(r => [r.x, r.y, r.width, r.height])({found}.getBoundingClientRect())"));
        serde_json::from_value(bounds).unwrap()
    }

    /// Returns the tooltip.
    pub fn hover(&mut self, point: Point) -> String {
        self.driver.mouse(Mouse::Move, point);
        self.settle();
        self.text(".tooltip")
    }

    /// Presses at the first point, and lets go at the last. One point makes a click.
    pub fn drag(&mut self, points: &[Point]) {
        self.driver.mouse(Mouse::Move, points[0]);
        self.driver.mouse(Mouse::Press, points[0]);
        for &point in &points[1..] {
            self.driver.mouse(Mouse::Move, point);
            self.settle();
        }
        self.driver.mouse(Mouse::Release, points[points.len() - 1]);
        self.settle();
    }

    pub fn click_button(&mut self, words: &str) {
        let [x, y, width, height] = self.bounds("button", words);
        self.drag(&[(x + width / 2.0, y + height / 2.0)]);
    }

    /// Characters, or names such as `Enter`, between spaces.
    pub fn press(&mut self, keys: &str) {
        for key in keys.split(' ') {
            self.driver.key(key);
            self.settle();
        }
    }
}
