//! The page in real browsers, and the command that opens it.

mod browser;
mod colours;
mod diff;
mod flame;
mod made_up;
mod opening;
mod requests;
mod sharing;
mod trust;

use std::sync::Mutex;

use browser::{Browser, Point};

use crate::harness::Lab;

/// As the page's scripts have them.
const GUTTER: f64 = 176.0;
const FRAME_HEIGHT: f64 = 19.0;
const LANE_HEIGHT: f64 = 17.0;
const PROFILE: &str = "profile.dawdle";

struct Visit {
    browser: Browser,
    lab: Lab,
}

/// Runs the test once in each browser.
fn in_browsers(test: impl Fn(&mut Visit)) {
    /// Firefox takes seconds to start, so tests pass it on.
    static SPARE: Mutex<Vec<Browser>> = Mutex::new(Vec::new());
    for program in Browser::PROGRAMS {
        let Some(lab) = Lab::without_root(&[program]) else { continue };
        println!("in {program}:");
        let is_shared = program != "chromium";
        let spare = SPARE.lock().unwrap().pop_if(|_| is_shared);
        let mut visit = Visit { browser: spare.unwrap_or_else(|| Browser::start(program)), lab };
        test(&mut visit);
        assert_eq!(visit.browser.driver.take_incidents(), [""; 0]);
        if is_shared {
            visit.browser.reset();
            SPARE.lock().unwrap().push(visit.browser);
        }
    }
}

impl Visit {
    fn open_shop(&mut self) {
        made_up::shop(&self.lab.path(PROFILE), "");
        self.open("export");
    }

    /// Makes the page, and leaves it on the flame graph.
    fn open(&mut self, command: &str) {
        self.lab.run(&format!("dawdle {command} -o page.html"));
        self.go_to("page.html#tab=flame");
    }

    fn go_to(&mut self, page: &str) {
        self.browser.open(&format!("file://{}", self.lab.path(page).display()));
    }

    /// A point of a track: a fraction of the way along its axis, and some pixels down.
    fn on_track(&mut self, track: &str, along: f64, down: f64) -> Point {
        let [x, y, width, _] = self.browser.bounds(&format!(".{track} canvas"), "");
        ((x + GUTTER + along * (width - GUTTER)).round(), y + down)
    }

    /// Firefox's pointer is always on a whole pixel, so each hundredth of the axis is made to be on one.
    fn align_axis(&mut self) {
        let [.., width, _] = self.browser.bounds(".lanes canvas", "");
        self.browser.driver.resize(1400 - (width - GUTTER) as u32 % 100, 900);
        self.browser.settle();
    }

    fn choose_range(&mut self, track: &str, from: f64, to: f64) {
        let points = [from, (from + to) / 2.0, to].map(|along| self.on_track(track, along, 8.0));
        self.browser.drag(&points);
    }

    fn on_flame(&mut self, along: f64, depth: u32) -> Point {
        let [x, y, width, _] = self.browser.bounds(".flame canvas", "");
        (x + along * width, y + (f64::from(depth) + 0.5) * FRAME_HEIGHT)
    }

    /// The names in the tooltips, from the root down.
    fn column(&mut self, along: f64) -> String {
        let name = |depth| {
            let point = self.on_flame(along, depth);
            (!self.browser.hover(point).is_empty()).then(|| self.browser.text(".tooltip .name"))
        };
        Vec::from_iter((0..20).map_while(name)).join(" > ")
    }

    #[track_caller]
    fn shows(&mut self, selector: &str, words: &str) {
        let text = self.browser.text(selector);
        assert!(
            text.contains(words),
            "{selector} lacks {words:?}: {text:?}; {:?}",
            self.browser.driver.take_incidents()
        );
    }

    /// Running, waiting for a CPU, blocked and idle.
    fn totals(&mut self) -> String {
        self.browser.text(".total b")
    }
}
