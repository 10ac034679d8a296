//! The metrics, and the least that the agent must be allowed.

use std::io::Write;

use super::Host;
use crate::harness::{calls, programs};

#[test]
fn metrics_are_served_past_clients_that_stall() {
    let Some(host) = Host::new() else { return };
    let _service = host.start("./stalling");
    let _agent = host.agent("");
    assert!(host.log().contains("http://127.0.0.1:"), "{}", host.log());
    let mut stalled = Vec::from_iter((0..100).map(|_| host.connect()));
    stalled.iter_mut().step_by(2).for_each(|client| _ = client.write(b"GET /met"));
    host.await_requests();

    let page = host.ask("GET /metrics?x=1");
    let (head, body) = page.split_once("\r\n\r\n").unwrap();
    assert!(head.starts_with("HTTP/1.1 200") && head.contains(&format!("Content-Length: {}", body.len())), "{head}");
    let manual = std::fs::read_to_string(programs().join("../../docs/reference/agent.md")).unwrap();
    for line in body.lines().filter(|line| !line.starts_with('#')) {
        let (name, value) = (line.split(['{', ' ']).next().unwrap(), line.rsplit(' ').next().unwrap());
        assert!(body.contains(&format!("# TYPE {name} ")) && value.parse::<f64>().is_ok(), "{line}");
        assert!(
            manual.contains(&format!("`{}`", name.trim_start_matches("dawdle_agent_"))),
            "{name} is not documented"
        );
    }
    let memory = ["process", "kernel"].map(|part| host.metric(&format!("memory_bytes{{part=\"{part}\"}}")));
    assert!(memory.iter().all(|&bytes| bytes > 1e6) && host.metric("cpu_seconds_total{part=\"process\"}") > 0.0);
    assert!(
        host.metric("events_total{kind=\"wait\"}") > 0.0 && host.metric("lost_total{cause=\"journal_corrupt\"}") == 0.0
    );
    for (request, status) in [("GET /healthz", 200), ("GET /", 404), ("POST /metrics", 405), ("\u{1}", 400)] {
        assert!(host.ask(request).starts_with(&format!("HTTP/1.1 {status}")), "{request}");
    }
    let port = host.connect().peer_addr().unwrap().port();
    let second =
        host.lab.attempt(&format!("dawdle agent --cgroup {} -o other --metrics {port}", host.cgroup.0.display()));
    assert!(second.status == Some(1) && second.stderr.contains("Choose another port"), "{}", second.stderr);
}

#[test]
fn the_units_capabilities_are_enough_for_another_users_service() {
    let Some(host) = Host::new() else { return };
    let unit = std::fs::read_to_string(programs().join("../../packaging/systemd/dawdle-agent.service")).unwrap();
    let listed = unit.lines().find_map(|line| line.strip_prefix("CapabilityBoundingSet=")).unwrap();
    let set = listed.to_lowercase().replace("cap_", "+").replace(' ', ",");
    let _service = host.start("setpriv --reuid=65534 --regid=65534 --clear-groups ./stalling");
    let agent = host.agent_in(&format!("setpriv --no-new-privs --inh-caps=-all --bounding-set=-all,{set}"), "");
    host.await_requests();
    agent.interrupt();
    let events = host.events("out");
    let parked = events.iter().find(|event| event.thread == "indexer").unwrap();
    assert!(calls(&parked.stack, &["indexer"]) && calls(&parked.kernel_stack, &["do_futex"]), "{parked:?}");
    assert!(events.iter().any(|event| event.rest["waker"]["kind"] == "timer"));
}
