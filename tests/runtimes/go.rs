//! Goroutines, in stripped programs.

use super::{assert_behind, assert_unmixed, has_frame, largest_part, record_server, slowest, time_in, versions};
use crate::harness::{Lab, MS};

#[test]
fn a_request_follows_its_goroutines_and_says_who_readied_them() {
    let Some(lab) = Lab::new(&["go", "curl"]) else { return };
    for go in versions("go", &["go1.26"]) {
        lab.run(&format!("CGO_ENABLED=0 {go} build -ldflags='-s -w' $PROGRAMS/go/shop.go"));
        // The first slow wait has the scheduler's probe placed, for which the kernel may make the recorder queue.
        record_server(
            &lab,
            "./shop PORT",
            &["/warm", "/recount /stock", "/order", "/ask", "/resize", "/first /second"],
        );
        assert_behind(&lab, ("/stock", "main.readStock"), ("/recount", "main.recount"));
        assert_unmixed(&lab, "main.");

        let order = largest_part(&lab, "/order");
        assert!(has_frame(&order, "main.order") && order["waited_on"]["kind"] == "channel", "{go}: {order}");
        // A guest has no `go` to ask.
        let program = std::fs::read(lab.path("shop")).unwrap();
        let version = &program[program.windows(14).rposition(|it| it == b"\xff Go buildinf:").unwrap() + 33..];
        let is_before_1_21 = [b"go1.18", b"go1.19", b"go1.20"].iter().any(|old| version.starts_with(*old));
        let is_cut = is_before_1_21 && cfg!(target_arch = "aarch64");
        let waker = &order["cause"];
        assert!(
            waker["end"] == if is_cut { "chain_ended" } else { "root" } && waker["name"].is_null(),
            "{go}: {order}"
        );
        assert!(is_cut || has_frame(waker, "main.shipOrders"), "{go}: {order}");
        let ask = largest_part(&lab, "/ask");
        assert!(has_frame(&ask, "main.askBackend") && ask["call"]["name"] == "GET /backend", "{go}: {ask}");
        assert_eq!(ask["call"]["parts"][0]["waited_on"]["kind"], "timer", "{go}: {ask}");

        let resize = slowest(&lab, "/resize");
        assert_eq!(time_in(&resize, "main.resize") > 50 * MS, !is_before_1_21, "{go}: {resize}");
        assert!(!lab.run("dawdle report").contains("event loop"), "{go}");
    }
}
