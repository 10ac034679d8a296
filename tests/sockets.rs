//! The time that a request lies in its socket before it is read.

use std::{
    io::{BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    time::{Duration, Instant},
};

use serde_json::Value;

use crate::harness::{Lab, MS, assert_near, eventually, kernel_is_at_least, skip};

fn lab(tools: &[&str]) -> Option<Lab> {
    if kernel_is_at_least(6, 3) { Lab::new(tools) } else { skip("Linux 6.3") }
}

fn latency(request: &Value) -> u64 {
    request["latency_ns"].as_u64().unwrap()
}

#[test]
fn a_request_starts_when_its_bytes_arrive_and_no_other_does() {
    let Some(lab) = lab(&["gcc"]) else { return };
    lab.build_with_library("served.c", "");
    for family in ["tcp", "unix"] {
        let recording = lab.record(&format!("-- ./served {family}"));
        let light = lab.explained("--request light").remove(0);
        assert_near(family, latency(&light), recording.truth("seen"), 0.1);
        let parts = light["parts"].as_array().unwrap();
        assert!(parts.iter().map(|part| part["ns"].as_u64().unwrap()).sum::<u64>().abs_diff(latency(&light)) < 10);
        let (part, cause) = (&parts[0], &parts[0]["cause"]);
        assert!(part["kind"] == "socket" && part["exact"] == true && cause["name"] == "heavy", "{light}");
        assert!(cause["stack"].to_string().contains("scan_everything"), "{cause}");
        assert!(lab.run("dawdle explain --activity 2").contains("in its socket to be read"));
        for id in 3..=7 {
            let request = lab.explained(&format!("--activity {id}")).remove(0);
            assert!(latency(&request) < 90 * MS, "{family}: {request}");
        }
    }
    lab.record("--no-socket-time -- ./served unix");
    assert!(latency(&lab.explained("--request light")[0]) < 90 * MS);
    lab.record("--engine perf -- ./served unix");
    assert!(lab.run("dawdle stats").contains("lay in their sockets"));
}

#[test]
fn a_get_behind_keys_has_the_latency_that_its_client_saw() {
    let Some(lab) = lab(&["redis-server"]) else { return };
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let server =
        lab.spawn(&format!("redis-server --bind 127.0.0.1 --port {port} --save '' --enable-debug-command local"));
    eventually("Redis listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    let [mut slow, mut quick] = [(); 2].map(|()| BufReader::new(TcpStream::connect(("127.0.0.1", port)).unwrap()));
    let send = |client: &mut BufReader<TcpStream>, line: &str| {
        client.get_mut().write_all(format!("{line}\r\n").as_bytes()).unwrap()
    };
    let receive = |client: &mut BufReader<TcpStream>| assert!(client.read_line(&mut String::new()).unwrap() > 0);
    send(&mut slow, "DEBUG POPULATE 2000000");
    receive(&mut slow);

    let recorder = lab.attach(&format!("--preset redis -p {}", server.pid()));
    send(&mut quick, "PING");
    receive(&mut quick);
    send(&mut slow, "KEYS *a*b*c*");
    std::thread::sleep(Duration::from_millis(20));
    let sent = Instant::now();
    send(&mut quick, "GET absent");
    receive(&mut quick);
    let seen = sent.elapsed().as_nanos() as u64;
    recorder.interrupt();

    let get = lab.explained("--request GET").remove(0);
    assert!(seen > 50 * MS, "KEYS was over after {seen} ns");
    assert_near("GET", latency(&get), seen, 0.1);
    assert!(get["parts"][0]["kind"] == "socket" && get["parts"][0]["cause"]["name"] == "KEYS", "{get}");
}

#[test]
fn reads_cost_no_records_in_a_process_that_has_no_requests() {
    let Some(lab) = lab(&["gcc"]) else { return };
    lab.build_with_library("served.c", "");
    lab.build("backlog.c", "");
    let recording = lab.record("-F 99 --no-payloads -- sh -c './served unix && ./backlog'");
    // A record for each would come to 19 MB.
    let bytes = recording.stats["overhead"]["record_bytes"].as_u64().unwrap();
    assert!(bytes < 5_000_000, "{bytes}");
    assert_eq!(lab.explained("--request light")[0]["parts"][0]["kind"], "socket");
}
