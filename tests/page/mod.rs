//! The page in a real browser, and the command that opens it.

mod browser;
mod colours;
mod diff;
mod made_up;
mod opening;

use browser::{Browser, Point};
use dawdle_profile::*;
use made_up::{Script, blind_wait, sample};

use crate::harness::{Lab, MS};

/// As the page's scripts have them.
const GUTTER: f64 = 176.0;
const FRAME_HEIGHT: f64 = 19.0;
const LANE_HEIGHT: f64 = 17.0;
const PROFILE: &str = "profile.dawdle";

struct Visit {
    browser: Browser,
    lab: Lab,
}

impl Visit {
    fn new() -> Option<Visit> {
        Lab::without_root(&["chromium"]).map(|lab| Visit { browser: Browser::start(), lab })
    }

    fn of_shop() -> Option<Visit> {
        let mut visit = Visit::new()?;
        made_up::shop(&visit.lab.path(PROFILE), "");
        visit.open("export");
        Some(visit)
    }

    fn open(&mut self, command: &str) {
        self.lab.run(&format!("dawdle {command} -o page.html"));
        self.browser.open(&self.lab.path("page.html"));
    }

    /// A point of a track: a fraction of the way along its axis, and some pixels down.
    fn on_track(&mut self, track: &str, along: f64, down: f64) -> Point {
        let [x, y, width, _] = self.browser.bounds(&format!(".{track} canvas"), "");
        (x + GUTTER + along * (width - GUTTER), y + down)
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
        assert!(text.contains(words), "{selector} lacks {words:?}: {text:?}; {:?}", self.browser.incidents);
    }

    /// Running, waiting for a CPU, blocked and idle.
    fn totals(&mut self) -> String {
        self.browser.text(".total b")
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        assert!(std::thread::panicking() || self.browser.incidents.is_empty(), "{:?}", self.browser.incidents);
    }
}

#[test]
fn the_flame_graph_answers_to_clicks_switches_search_and_keys() {
    let Some(mut visit) = Visit::of_shop() else { return };
    assert_eq!(visit.totals(), "7.00 s 500 ms 1.50 s 4.00 s");
    let lock = visit.on_flame(0.95, 3);
    assert_eq!(
        visit.browser.hover(lock),
        "lock shop In all 2.00 s 22% Waiting for a CPU 500 ms 5.6% Blocked 1.50 s 17%"
    );
    assert_eq!(visit.column(0.05), "all > [no unwind info] > compiled");
    visit.browser.drag(&[lock]);
    assert_eq!(visit.column(0.05), "all > main > serve > lock > futex_wait > [waiting for a CPU]");
    visit.browser.press("ArrowUp ArrowDown ArrowDown ArrowDown ArrowLeft");
    visit.shows(".status", "[waiting for a CPU]: 500 ms");
    visit.browser.press("Escape ArrowDown ArrowDown ArrowDown");
    visit.shows(".status", "parse: 4.00 s · 44%");

    visit.browser.click_button("Wakers");
    visit.browser.click_button("Waits only");
    assert_eq!(
        visit.column(0.5),
        "all > main > serve > lock > futex_wait > [blocked] > [woken by worker-*] > unlock > serve > main"
    );
    visit.browser.click_button("Idle");
    visit.browser.click_button("User");
    assert_eq!(visit.column(0.5), "all > main > poll > [idle]");
    visit.browser.click_button("CPU only");
    visit.browser.click_button("Inverted");
    assert_eq!(visit.column(0.7), "all > rebuild > serve > main");

    visit.browser.press("/ R e B u Enter");
    visit.shows(".found", "27% matches");
    visit.shows(".status", "rebuild: 1.90 s");
    visit.browser.press("Escape / / ^ p a r | l d $ /");
    visit.shows(".found", "84% matches");
    visit.browser.press("Escape / / ( /");
    visit.shows(".found", "not a valid pattern");
}

#[test]
fn a_range_and_a_thread_filter_everything_as_the_flags_do() {
    let Some(mut visit) = Visit::of_shop() else { return };
    let waiting = visit.on_track("lanes", 0.45, 8.0);
    assert!(
        visit.browser.hover(waiting).contains("Blocked for 1.50 s for GET /cart main › serve › lock woken by worker-*")
    );
    visit.choose_range("lanes", 0.5, 0.7);
    let in_range = "500 ms 500 ms 500 ms 1.00 s";
    assert_eq!(visit.totals(), in_range);
    assert_eq!(visit.column(0.1), "all > main > serve > rebuild");
    visit.browser.click_button("Requests");
    visit.shows(".names", "GET /cart 1 2.00 s");

    // A drag within the chosen range of the top strip moves it.
    visit.choose_range("overview", 0.6, 0.9);
    assert_eq!(visit.totals(), "1.10 s 0 0 2.00 s");
    visit.shows(".request", "No request here");
    visit.browser.click_button("8.00 s to 10.00 s");
    let second = visit.on_track("lanes", -0.05, 1.5 * LANE_HEIGHT);
    visit.browser.drag(&[second]);
    assert_eq!(visit.totals(), "3.00 s 0 0 0");

    visit.open("export --from 5s --to 7s");
    assert_eq!(visit.totals(), in_range);
    visit.shows(".notices", "--from 5s --to 7s");
    // The culprit's events are left out, and still explain the request.
    visit.open("view --no-open --thread worker-1 --request cart");
    assert_eq!(visit.totals(), "4.00 s 500 ms 1.50 s 0");
    visit.browser.press("2");
    visit.shows(".cause", "POST /reindex #8 on worker-2 (12) running in main › serve › rebuild");
}

#[test]
fn a_click_on_a_request_explains_it_and_losses_are_in_sight() {
    let Some(mut visit) = Visit::of_shop() else { return };
    visit.shows(".doubtful", "16% of stacks cut 3 records lost");
    let dot = visit.on_track("latency", 0.4, 8.0);
    assert!(visit.browser.hover(dot).starts_with("GET /cart #7: 2.00 s 75% blocked in main › serve › lock"));
    visit.browser.drag(&[dot]);
    visit.shows(
        ".waterfall",
        "1.50 s 75% worker-1 (11) blocked in main › serve › lock, waiting for a lock behind POST /reindex #8 on worker-2",
    );
    let [track, wait, queued, arrow] = [".part .track", ".part .blocked", ".part .queued", ".arrow"]
        .map(|selector| visit.browser.bounds(selector, ""));
    let woken = track[0] + 0.75 * track[2];
    assert!([wait[0] + wait[2], queued[0], arrow[0]].iter().all(|x| (x - woken).abs() < 2.0), "{track:?} {arrow:?}");
    visit.shows(".tail", "+1.50 s 77% blocked in main › serve › lock, waiting for a lock behind POST /reindex #8");
    visit.shows(".tail", "They have 50.0 ms less");
    visit.shows(".names", "GET /cart 81 49.9 ms 2.00 s 2.00 s");

    visit.browser.click_button("POST /reindex #8");
    visit.shows(".request", "POST /reindex #8 took 1.90 s");
    visit.browser.click_button("Zoom to it");
    visit.shows(".chip", "3.41 s to 5.69 s");
    visit.browser.press("0 n");
    visit.shows(".request", "took 50.0 ms");
    visit.browser.click_button("POST /reindex");
    assert_eq!(visit.totals(), "1.90 s 0 0 0");

    visit.browser.click_button("3 records lost");
    visit.shows(".trust-panel", "no frame pointer to follow 1,100 16%");
    visit.shows(".trust-panel", "ring_full 3");
}

#[test]
fn time_in_a_socket_and_an_idle_transaction_have_their_causes() {
    let Some(mut visit) = Visit::new() else { return };
    let mut script = Script::new(&visit.lab.path(PROFILE), "", true);
    let (one, two) = (script.thread(11, "one"), script.thread(12, "two"));
    script.request_with(1, "UPDATE stock", 12, 0..10, |request| Request { transaction_ns: Some(0), ..request });
    script.wait(two, 10, ["main read", ""], 0, blind_wait(990));
    script.run(one, 0..300, "main sort", 0);
    let waker = Waker {
        kind: WakerKind::Thread,
        thread: Some(two),
        stack: None,
        kernel_stack: StackId::EMPTY,
        activity: Activity::None,
    };
    script.wait(one, 300, ["main lock", ""], 2, Wait { waker: Some(waker), ..blind_wait(700) });
    script.request_with(2, "DELETE stock", 11, 0..1000, |mut request| {
        request.stints[0].from_ns += 300 * MS;
        Request { socket: Some(Socket { tid: 11, ns: 300 * MS }), ..request }
    });
    script.finish(1000, 0);
    visit.open("export");
    visit.browser.press("2");
    visit.shows(
        ".waterfall",
        "300 ms 30% no thread waiting in its socket to be read its thread was busy with one (11) running in main › sort",
    );
    visit.shows(".waterfall", "behind two (12) idle inside a transaction, after UPDATE stock");
}

#[test]
fn hostile_names_stay_text() {
    const HOSTILE: &str = "</script><img src=x onerror=alert(1)><!--\"'\\\n\u{202e}";
    const SPELLED: &str = "</script><img src=x onerror=alert(1)><!--\"'\\\\n\\u{202e}";
    let Some(mut visit) = Visit::new() else { return };
    made_up::shop(&visit.lab.path(PROFILE), HOSTILE);
    visit.open("export --function '<img'");
    let points = [visit.on_flame(0.5, 3), visit.on_track("lanes", 0.45, 8.0), visit.on_track("latency", 0.4, 8.0)];
    for point in points {
        assert!(visit.browser.hover(point).contains(SPELLED));
    }
    for (key, selector) in [("1", "h1"), ("2", ".waterfall"), ("2", ".tail"), ("2", ".names"), ("3", ".trust-panel")] {
        visit.browser.press(key);
        visit.shows(selector, SPELLED);
    }
    assert_eq!(visit.browser.evaluate("document.querySelectorAll('img').length"), 0);
    assert!(!std::fs::read_to_string(visit.lab.path("page.html")).unwrap().contains("<img"));
}

#[test]
fn what_a_recording_could_not_see_is_said() {
    let Some(mut visit) = Visit::new() else { return };
    let path = visit.lab.path(PROFILE);
    let mut script = Script::new(&path, "", true);
    let thread = script.thread(11, "shop");
    script.wait(thread, 0, ["main read", ""], 0, blind_wait(300));
    let waker = Waker {
        kind: WakerKind::Unknown,
        thread: None,
        stack: None,
        kernel_stack: StackId::EMPTY,
        activity: Activity::None,
    };
    let kind = Kind::Wait(Wait { waker: Some(waker), ..blind_wait(1) });
    script.writer.event(&Event { kind, ..sample(thread, 500, UserStack::empty(End::NotSampled)) });
    script.finish(1000, 0);
    visit.open("export");
    visit.shows(".notices", "does not say who ended a wait, nor how long a woken thread waited for a CPU");
    visit.shows(".badge", "All stacks whole 50% without a stack");
    visit.shows("button:disabled", "Requests Wakers");
    assert_eq!(visit.column(0.5), "all > main > read > [blocked]");

    let mut script = Script::new(&path, "", false);
    let (thread, stack, faults) = (script.thread(11, "shop"), script.stack("main touch"), script.string("page-faults"));
    script.run(thread, 0..200, "main compute", 0);
    (0..500).for_each(|at| script.writer.counted_sample(&Event { weight_ns: 7, ..sample(thread, at, stack) }, faults));
    script.finish(1000, 0);
    visit.open("export");
    visit.shows(".notices", "no waits: it shows only running. It also has samples of page-faults");
    assert_eq!(visit.totals(), "200 ms");
    visit.open("export --event page-faults");
    visit.shows(".notices", "Widths count page-faults, and not time");
    assert_eq!(visit.totals(), "3.50 k page-faults");
    visit.open("export --from 5s");
    visit.shows(".notices", "no samples or waits");

    visit.lab.run("head -c -2 profile.dawdle > cut.dawdle");
    visit.open("export cut.dawdle");
    visit.shows(".notices", "not whole");
    visit.lab.run("head -c -100 page.html > cut.html");
    visit.browser.open(&visit.lab.path("cut.html"));
    visit.shows("body", "This page cannot be shown");
    visit.browser.incidents.clear();
}

#[test]
fn a_busy_server_is_thinned_to_fit_and_its_sums_hold() {
    let Some(mut visit) = Visit::new() else { return };
    made_up::busy(&visit.lab.path(PROFILE), 6000);
    visit.open("export");
    assert!(visit.lab.path("page.html").metadata().unwrap().len() < 5_000_000);
    visit.shows(".notices", "of 384,000 events");
    assert_eq!(visit.totals(), "384 s 0 0 0");
    visit.browser.press("/ t e n t h");
    let found = visit.browser.text(".found");
    assert!(["9.8% matches", "9.9% matches", "10% matches"].contains(&&*found), "{found}");
    visit.choose_range("overview", 0.25, 0.5);
    assert!(["95.9 s", "96.0 s", "96.1 s"].contains(&&visit.totals()[..6]));
}

#[test]
fn a_sum_has_no_timeline_and_says_so() {
    let Some(mut visit) = Visit::new() else { return };
    let (mut script, mut counters) = (Script::new(&visit.lab.path(PROFILE), "", true), Counters::default());
    let thread = script.thread(1, "shop");
    script.run(thread, 0..200, "main compute", 1);
    script.request(1, "GET /cart", 1, 0..1000);
    script.writer.note("it has no timeline", false);
    counters.set(counter::SUMMED_AGENTS, 3);
    script.writer.checkpoint(0, &counters);
    script.finish(1000, 0);
    visit.open("export");
    visit.shows(".notices", "it has no timeline");
    visit.shows("button:disabled", "Requests");
    assert_eq!(visit.browser.evaluate("document.querySelectorAll('.timeline').length"), 0);
    assert_eq!((visit.column(0.5), visit.totals()), ("all > main > compute".into(), "200 ms 0 0 0".into()));
}
