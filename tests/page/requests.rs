//! The diagnosis, and the explanations of requests.

use dawdle_profile::*;

use super::{
    made_up::{Script, blind_wait},
    *,
};
use crate::harness::MS;

#[test]
fn a_click_on_a_request_explains_it_and_losses_are_in_sight() {
    in_browsers(|visit| {
        visit.open_shop();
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
        assert!(
            [wait[0] + wait[2], queued[0], arrow[0]].iter().all(|x| (x - woken).abs() < 2.0),
            "{track:?} {arrow:?}"
        );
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
        visit.shows(".trust-panel", "were dropped, because the recorder fell behind");
        visit.shows(".trust-panel", "Record with a lower -F");
    });
}

#[test]
fn time_in_a_socket_and_an_idle_transaction_have_their_causes() {
    in_browsers(|visit| {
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
        visit.browser.press("3");
        visit.shows(
        ".waterfall",
        "300 ms 30% no thread waiting in its socket to be read its thread was busy with one (11) running in main › sort",
    );
        visit.shows(
            ".waterfall",
            "behind two (12) idle inside a transaction in its open transaction it had run UPDATE stock",
        );
    });
}

#[test]
fn the_page_opens_on_the_diagnosis() {
    in_browsers(|visit| {
        visit.open_shop();
        visit.go_to("page.html");
        visit.shows(".diagnosis-panel", "The slowest request, GET /cart #7, took 2.00 s");
        visit.shows(".diagnosis-panel", "behind POST /reindex #8 on worker-2 (12) running in main › serve › rebuild");
        visit.shows(".timeline", "A request was mostly running waiting for a CPU blocked on no thread");
    });
}

#[test]
fn the_table_of_names_sorts_searches_and_agrees_with_the_request_above_it() {
    in_browsers(|visit| {
        visit.open_shop();
        visit.browser.press("3");
        visit.browser.click_button("p50");
        assert_eq!(visit.browser.text(".names .link"), "POST /reindex GET /cart");
        visit.browser.click_button("Count");
        assert_eq!(visit.browser.text(".names .link"), "GET /cart POST /reindex");
        visit.go_to("page.html#tab=requests&names=reind&request=8");
        assert_eq!(visit.browser.text(".names .link"), "POST /reindex");
        visit.shows(".tail", "There is no other request of this name");

        visit.go_to("page.html#tab=requests&from=5.7&to=6.5");
        visit.shows(".request h2", "GET /cart #7 took 2.00 s");
        visit.shows(".names", "GET /cart 1 2.00 s 2.00 s 2.00 s");
        // The culprit ended before the range began.
        visit.browser.click_button("POST /reindex #8");
        visit.shows(".request h2", "POST /reindex #8");
    });
}
