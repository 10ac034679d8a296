//! What the page says of its own limits, and what it makes of hostile input.

use dawdle_profile::*;

use super::{
    made_up::{Script, blind_wait, sample},
    *,
};

#[test]
fn hostile_names_stay_text() {
    const HOSTILE: &str = "</script><img src=x onerror=alert(1)><!--\"'\\\n\u{202e}";
    const SPELLED: &str = "</script><img src=x onerror=alert(1)><!--\"'\\\\n\\u{202e}";
    in_browsers(|visit| {
        made_up::shop(&visit.lab.path(PROFILE), HOSTILE);
        visit.open("export --function '<img'");
        let points = [visit.on_flame(0.5, 3), visit.on_track("lanes", 0.45, 8.0), visit.on_track("latency", 0.4, 8.0)];
        for point in points {
            assert!(visit.browser.hover(point).contains(SPELLED));
        }
        for (key, selector) in [
            ("2", "h1"),
            ("1", ".diagnosis-panel"),
            ("3", ".waterfall"),
            ("3", ".tail"),
            ("3", ".names"),
            ("4", ".trust-panel"),
        ] {
            visit.browser.press(key);
            visit.shows(selector, SPELLED);
        }
        assert_eq!(visit.browser.evaluate("document.querySelectorAll('img').length"), 0);
        assert!(!std::fs::read_to_string(visit.lab.path("page.html")).unwrap().contains("<img"));
    });
}

#[test]
fn what_a_recording_could_not_see_is_said() {
    in_browsers(|visit| {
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
        let (thread, stack, faults) =
            (script.thread(11, "shop"), script.stack("main touch"), script.string("page-faults"));
        script.run(thread, 0..200, "main compute", 0);
        (0..500)
            .for_each(|at| script.writer.counted_sample(&Event { weight_ns: 7, ..sample(thread, at, stack) }, faults));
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
        visit.go_to("cut.html");
        visit.shows("body", "This page cannot be shown");
        visit.browser.driver.take_incidents();
    });
}

#[test]
fn a_busy_server_is_thinned_to_fit_and_its_sums_hold() {
    in_browsers(|visit| {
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
    });
}

#[test]
fn a_sum_has_no_timeline_and_says_so() {
    in_browsers(|visit| {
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
    });
}

#[test]
fn a_hole_in_the_file_is_marked_and_not_taken_for_idleness() {
    in_browsers(|visit| {
        let path = visit.lab.path(PROFILE);
        let mut script = Script::new(&path, "", true);
        let (thread, mut sizes) = (script.thread(11, "shop"), Vec::new());
        for second in 0..6 {
            script.run(thread, second * 1000..(second + 1) * 1000, "main compute", 0);
            script.checkpoint((second + 1) * 1000);
            sizes.push(path.metadata().unwrap().len() as usize);
        }
        script.finish(6000, 0);
        let mut bytes = std::fs::read(&path).unwrap();
        bytes[(sizes[2] + sizes[3]) / 2] ^= 0xff;
        std::fs::write(&path, bytes).unwrap();
        visit.open("export");
        visit.shows(".doubtful", "Part of the file is missing");
        assert!(!visit.browser.text(".badge").contains("Nothing lost"));
        let hole = visit.on_track("marks", 3.5 / 6.0, 7.0);
        assert!(visit.browser.hover(hole).contains("for 1.00 s from 3"), "{}", visit.browser.hover(hole));
    });
}
