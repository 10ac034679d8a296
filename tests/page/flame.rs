//! The flame graph, and the timeline that filters it.

use dawdle_profile::*;

use super::{
    made_up::{Script, blind_wait},
    *,
};

#[test]
fn the_flame_graph_answers_to_clicks_switches_search_and_keys() {
    in_browsers(|visit| {
        visit.open_shop();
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
    });
}

#[test]
fn a_range_and_a_thread_filter_everything_as_the_flags_do() {
    in_browsers(|visit| {
        visit.open_shop();
        visit.align_axis();
        let waiting = visit.on_track("lanes", 0.45, 8.0);
        assert!(
            visit
                .browser
                .hover(waiting)
                .contains("Blocked for 1.50 s for GET /cart main › serve › lock woken by worker-2 (12)")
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
        visit.browser.press("3");
        visit.shows(".cause", "POST /reindex #8 on worker-2 (12) running in main › serve › rebuild");
    });
}

#[test]
fn a_function_has_one_share_in_every_view_and_is_found_by_its_label() {
    in_browsers(|visit| {
        let mut script = Script::new(&visit.lab.path(PROFILE), "", true);
        let (one, two) = (script.thread(11, "worker-1"), script.thread(12, "worker-2"));
        script.run(one, 0..400, "main serve std::sync::Mutex<T>::lock std::sys::futex::spin", 0);
        script.run(two, 0..100, "main publish", 0);
        let stack = Some(script.stack("main publish"));
        let waker = Waker {
            kind: WakerKind::Thread,
            thread: Some(two),
            stack,
            kernel_stack: StackId::EMPTY,
            activity: Activity::None,
        };
        script.wait(one, 400, ["main serve take", "futex_wait"], 1, Wait { waker: Some(waker), ..blind_wait(500) });
        script.finish(1000, 0);
        visit.open("export");
        for (query, share) in [("Mutex::lock", "40% matches"), ("spin", "40% matches"), ("publish", "10% matches")] {
            for view in ["frames=key", "frames=user", "wakers=true", "inverted=true&wakers=true&group=thread"] {
                visit.go_to(&format!("page.html#tab=flame&search={query}&{view}"));
                visit.shows(".found", share);
            }
        }
        visit.go_to("page.html#tab=flame&show=waits&wakers=true&frames=user");
        let waker = visit.on_flame(0.5, 5);
        assert!(visit.browser.hover(waker).contains("By worker-2 (12) 500 ms"), "{}", visit.browser.hover(waker));
    });
}

#[test]
fn a_zoom_outlasts_a_change_of_view_and_never_hides_a_new_range() {
    in_browsers(|visit| {
        visit.open_shop();
        let lock = visit.on_flame(0.95, 3);
        visit.browser.drag(&[lock]);
        for switch in ["Wakers", "User", "Inverted", "Inverted"] {
            visit.browser.click_button(switch);
            let column = visit.column(0.02);
            assert!(column.contains("lock"), "{switch}: {column}");
        }
        // The focus is on a button.
        visit.browser.press("Escape");
        assert_eq!(visit.column(0.05), "all > [no unwind info] > compiled");

        let frame = visit.on_flame(0.05, 2);
        assert!(visit.browser.hover(frame).starts_with("compiled"));
        visit.browser.press("w");
        assert!(!visit.browser.text(".tooltip").contains("compiled"));
        visit.browser.press("a");

        visit.browser.drag(&[lock]);
        visit.choose_range("lanes", 0.1, 0.3);
        assert_eq!(visit.column(0.5), "all > main > serve > parse");
    });
}

#[test]
fn a_laptops_screen_has_the_undo_chip_and_the_names_in_sight() {
    in_browsers(|visit| {
        visit.open_shop();
        for width in [1100, 1200] {
            visit.browser.driver.resize(width, 700);
            visit.go_to("page.html#tab=requests&from=3.4125&to=5.6875&thread=11");
            let [chip, names] =
                [(".chip", " to "), (".names button", "GET /cart")].map(|(it, words)| visit.browser.bounds(it, words));
            let top = visit.browser.evaluate(&format!(
                "document.elementFromPoint({}, {}).closest('.chip') !== null",
                chip[0] + chip[2] - 4.0,
                chip[1] + chip[3] / 2.0
            ));
            assert!(top == true && names[1] + names[3] < 700.0, "{width}: {chip:?} {names:?}");
        }
    });
}
