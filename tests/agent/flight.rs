//! The flight recorder.

use rustix::process::Signal;
use serde_json::Value;

use super::Host;
use crate::harness::{MS, eventually, weight};

const FLIGHTS: &str = "out/flight";

fn slowest(host: &Host, file: &str, name: &str) -> Value {
    host.lab.json(&format!("dawdle explain {file} --request {name} --slowest 1 --json"))["requests"][0].take()
}

fn assert_blames_the_index(request: &Value) {
    let part = &request["parts"][0];
    assert!(request["outcome"] == "done" && request["latency_ns"].as_u64().unwrap() > 200 * MS, "{request}");
    assert!(part["kind"] == "wait" && part["stack"].to_string().contains("show_cart"), "{part}");
    assert!(["rebuild_index", "POST /reindex"].iter().all(|name| part["cause"].to_string().contains(name)), "{part}");
}

#[test]
fn a_stall_is_saved_once_and_explained() {
    let Some(host) = Host::new() else { return };
    let service = host.start("./stalling");
    let agent = host.agent("--slower-than 200ms --flight-ignore reindex");
    host.await_requests();
    service.signal(Signal::USR1);
    let file = &host.await_files(FLIGHTS, 1)[0];
    assert_blames_the_index(&slowest(&host, file, "cart"));
    assert!(host.lab.run(&format!("dawdle report {file}")).contains("saved this because GET /cart #"));

    service.signal(Signal::USR1);
    eventually("the second stall is passed over", || host.metric("flights_skipped_total{cause=\"slow\"}") > 0.0);
    // A signal has a pause of its own.
    agent.signal(Signal::USR1);
    host.await_files(FLIGHTS, 2);
    agent.signal(Signal::USR1);
    eventually("the second signal is put off", || host.log().contains("nothing is saved for SIGUSR1"));
    assert_eq!(
        ["slow", "signal"].map(|cause| host.metric(&format!("flights_saved_total{{cause=\"{cause}\"}}"))),
        [1.0; 2]
    );
    agent.interrupt();

    // No moment counts twice: not beside the profiles, nor where two flights overlap. The third is for the signal that
    // was put off.
    assert_eq!(host.files(FLIGHTS).len(), 3);
    for folder in ["out", FLIGHTS] {
        let length_ns = host.lab.json(&format!("dawdle stats {folder} --json"))["duration_ns"].as_u64().unwrap();
        let main = host.events(&format!("{folder} --thread {}", service.pid()));
        assert!(weight(&main).abs_diff(length_ns) < 200 * MS, "{folder}: {main:?} in {length_ns}");
        let requests = host.lab.json(&format!("dawdle requests {folder} --request reindex --json"));
        assert_eq!(requests["groups"][0]["count"], 2, "{folder}: {requests}");
    }
}

#[test]
fn a_request_that_is_stuck_is_saved_and_again_at_its_end() {
    let Some(host) = Host::new() else { return };
    let service = host.start("./stalling");
    let _agent = host.agent("--slower-than 500ms --flight-window 4s --flight-ignore reindex");
    host.await_requests();
    service.signal(Signal::USR2);
    let stuck = slowest(&host, &host.await_files(FLIGHTS, 1)[0], "cart");
    assert!(stuck["outcome"] == "open" && stuck["parts"][0]["stack"].to_string().contains("show_cart"), "{stuck}");
    service.signal(Signal::USR2);
    assert_blames_the_index(&slowest(&host, &host.await_files(FLIGHTS, 2)[1], "cart"));
}

#[test]
fn a_hang_in_the_pause_after_a_blip_is_saved() {
    let Some(host) = Host::new() else { return };
    let service = host.start("./stalling");
    let _agent = host.agent("--slower-than 200ms --flight-window 4s --flight-pause 1h --flight-ignore reindex");
    host.await_requests();
    service.signal(Signal::USR1);
    host.await_files(FLIGHTS, 1);
    service.signal(Signal::USR2);
    let stuck = slowest(&host, &host.await_files(FLIGHTS, 2)[1], "cart");
    assert!(stuck["outcome"] == "open" && stuck["parts"][0]["stack"].to_string().contains("show_cart"), "{stuck}");
}

#[test]
fn probes_make_the_requests_of_a_plain_program() {
    let Some(host) = Host::new() else { return };
    host.lab.build("stalling.c", "-DPLAIN");
    let service = host.start("./stalling");
    let _agent = host.agent("--request 'serve name str(arg0)' --probe-budget 100 --slower-than 200ms");
    host.await_requests();
    service.signal(Signal::USR1);
    assert_blames_the_index(&slowest(&host, &host.await_files(FLIGHTS, 1)[0], "cart"));
}
