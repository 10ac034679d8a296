//! Goroutines, in stripped programs.

use super::{assert_behind, assert_unmixed, has_frame, largest_part, record_server, slowest, time_in, versions};
use crate::harness::{Lab, MS};

#[test]
fn a_request_follows_its_goroutines_and_says_who_readied_them() {
    let Some(lab) = Lab::new(&["go", "curl"]) else { return };
    for go in versions("go", &["go1.26"]) {
        lab.run(&format!("CGO_ENABLED=0 {go} build -ldflags='-s -w' $PROGRAMS/go/shop.go"));
        record_server(&lab, "./shop PORT", &["/recount /stock", "/order", "/ask", "/resize", "/first /second"]);
        assert_behind(&lab, ("/stock", "main.readStock"), ("/recount", "main.recount"));
        assert_unmixed(&lab, "main.");

        let order = largest_part(&lab, "/order");
        assert!(has_frame(&order, "main.order") && order["waited_on"]["kind"] == "channel", "{go}: {order}");
        assert!(has_frame(&order["cause"], "main.shipOrders") && order["cause"]["name"].is_null(), "{go}: {order}");
        let ask = largest_part(&lab, "/ask");
        assert!(has_frame(&ask, "main.askBackend") && ask["call"]["name"] == "GET /backend", "{go}: {ask}");
        assert_eq!(ask["call"]["parts"][0]["waited_on"]["kind"], "timer", "{go}: {ask}");

        let (resize, version) = (slowest(&lab, "/resize"), lab.run(&format!("{go} version")));
        let knows_parents = !["go1.18", "go1.19", "go1.20"].iter().any(|old| version.contains(old));
        assert_eq!(time_in(&resize, "main.resize") > 50 * MS, knows_parents, "{go}: {resize}");
        assert!(!lab.run("dawdle report").contains("event loop"), "{go}");
    }
}
