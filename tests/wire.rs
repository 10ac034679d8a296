//! Requests and calls from the bytes on sockets, with no flag. The protocols have their own tests on made-up traffic.

use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Lab, MS, Running, eventually, kernel_is_at_least};

const CURL: &str = "curl --noproxy '*' -sk -o /dev/null";
const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";

fn serve(lab: &Lab, arguments: &str) -> (Running, String) {
    let (server, port) = lab.greeted_by(&format!("python3 $PROGRAMS/tiers.py {arguments}"));
    (server, port.trim().into())
}

/// By name and then by program, the count and the errors.
fn groups(lab: &Lab) -> Value {
    let all = lab.json("dawdle requests --json");
    let mut found = json!({});
    for group in all["groups"].as_array().unwrap() {
        found[group["name"].as_str().unwrap()] = json!([group["count"], group["errors"]]);
    }
    found
}

#[test]
fn a_request_is_followed_into_the_next_tier_and_on_to_a_locks_holder() {
    let Some(lab) = Lab::new(&["python3", "curl"]) else { return };
    let ((back, _), (front, port)) = (serve(&lab, "back"), serve(&lab, "0 back"));
    let recorder = lab.attach(&format!("-p {},{}", front.pid(), back.pid()));
    let url = format!("http://127.0.0.1:{port}");
    let hog = lab.spawn(&format!("{CURL} {url}/hog"));
    std::thread::sleep(Duration::from_millis(150));
    lab.run(&format!(
        "{CURL} -H 'traceparent: 00-{TRACE}-b7ad6b7169203331-01' -H 'Cookie: hunter2' '{url}/items/7?key=hunter2'"
    ));
    hog.finish();
    lab.run(&format!("{CURL} {url}/many; {CURL} {url}/broken; {CURL} {url}/file"));
    recorder.interrupt();

    // Both tiers are one program, and so have each group together.
    let expected = json!({"GET /hog": [2, 0], "GET /items/{id}": [2, 0], "GET /many": [301, 0], "GET /broken": [2, 2], "GET /file": [2, 0]});
    assert_eq!(groups(&lab), expected);
    let [request] = &lab.explained(&format!("--trace {TRACE}"))[..] else { panic!() };
    assert!(request["source"] == "socket" && request["status"] == "200" && request["pid"] == front.pid(), "{request}");
    let part = &request["parts"][0];
    assert!(part["call"]["name"] == "GET /items/{id}" && part["call"]["peer"] == "back", "{part}");
    // Before Linux 6.3 a call may be seen only after its server has read it, and then the waker leads there.
    let in_back = if part["call"]["pid"] == back.pid() || kernel_is_at_least(6, 3) {
        &part["call"]["parts"][0]
    } else {
        &part["cause"]
    };
    assert!(in_back["waited_on"]["kind"] == "lock" && in_back["cause"]["name"] == "GET /hog", "{part}");
    let many = lab.explained("--request /many --slowest 1").remove(0);
    let calls =
        Vec::from_iter(many["parts"].as_array().unwrap().iter().filter_map(|part| part["call"]["count"].as_u64()));
    assert_eq!(calls, [300], "{many}");
    assert!(
        !lab.run("dawdle export --format jsonl; dawdle explain --slowest 9 --json; dawdle stats").contains("hunter2")
    );

    let recorder = lab.attach(&format!("--no-payloads -p {}", front.pid()));
    lab.run(&format!("{CURL} {url}/items/7"));
    recorder.interrupt();
    assert_eq!(groups(&lab), json!({}));
}

#[test]
fn children_that_are_gone_before_the_recorder_gets_to_them_are_one_program() {
    let Some(lab) = Lab::new(&["python3", "curl", "pgrep"]) else { return };
    let script = "from http.server import *; import socketserver; \
        server = socketserver.ForkingTCPServer((\"127.0.0.1\", 0), SimpleHTTPRequestHandler); \
        print(server.server_address[1], flush=True); server.serve_forever(0.01)";
    let (server, port) = lab.greeted_by(&format!("python3 -c '{script}'"));
    let recorder = lab.attach(&format!("-p {}", server.pid()));
    recorder.signal(Signal::STOP);
    lab.run(&format!("{CURL} 'http://127.0.0.1:{port}/?[1-9]' > /dev/null"));
    eventually("the children are gone", || lab.attempt(&format!("pgrep -P {}", server.pid())).status == Some(1));
    recorder.signal(Signal::CONT);
    recorder.interrupt();
    let groups = lab.json("dawdle requests --json")["groups"].take();
    assert!(groups[0]["count"] == 9 && groups[0]["process"] == "python3", "{groups}");
}

/// The first requests are named by their port, until the probes are in place.
fn assert_tls_is_read(lab: &Lab, server: &Running, port: &str) {
    let recorder = lab.attach(&format!("--probe-budget 100 -p {}", server.pid()));
    eventually("the probes are in place", || {
        lab.run(&format!("{CURL} https://127.0.0.1:{port}/warm"));
        lab.attempt("dawdle requests").stdout.contains("GET /warm")
    });
    lab.run(&format!("{CURL} 'https://127.0.0.1:{port}/items/[1-40]?key=hunter2' > /dev/null"));
    recorder.interrupt();
    let groups = groups(lab);
    assert!(
        groups["GET /items/{id}"] == json!([40, 0]) && groups[format!("TLS on port {port}")][0].as_u64() > Some(0),
        "{groups}"
    );
    assert!(lab.explained("--request /items --slowest 1")[0]["latency_ns"].as_u64() < Some(500 * MS));
}

fn with_certificate(tool: &str) -> Option<Lab> {
    let lab = Lab::new(&["openssl", "curl", tool])?;
    lab.run("openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key -out certificate 2> /dev/null; cat key certificate > both.pem");
    Some(lab)
}

#[test]
fn tls_through_openssl_is_read_once_it_is_seen() {
    let Some(lab) = with_certificate("python3") else { return };
    let (server, port) = serve(&lab, "0 --tls both.pem");
    assert_tls_is_read(&lab, &server, &port);
}

#[test]
fn http2_through_gos_tls_is_read_once_it_is_seen() {
    let Some(lab) = with_certificate("go") else { return };
    lab.run("go build -ldflags='-s -w' -o tls_server $PROGRAMS/tls_server.go");
    let (server, port) = lab.greeted_by("./tls_server");
    assert_tls_is_read(&lab, &server, port.trim());
}

#[test]
fn a_read_that_is_inside_openssl_at_the_start_is_named() {
    let Some(lab) = with_certificate("python3") else { return };
    let (server, port) = serve(&lab, "0 --tls both.pem");
    let client = format!(
        "import http.client as h, os, ssl, time\n\
         c = h.HTTPSConnection('127.0.0.1', {port}, context=ssl._create_unverified_context())\n\
         for path in ['/before', '/during']:\n \
         c.request('GET', path); c.getresponse().read(); print(flush=True)\n \
         while not os.path.exists('go'): time.sleep(0.01)"
    );
    std::fs::write(lab.path("client.py"), client).unwrap();
    let (client, _) = lab.greeted_by("python3 client.py");
    eventually("the server reads", || {
        lab.run(&format!("cat /proc/{}/task/*/syscall", server.pid())).lines().any(|line| line.starts_with("0 "))
    });
    let recorder = lab.attach(&format!("-p {}", server.pid()));
    lab.run("touch go");
    client.finish();
    recorder.interrupt();
    assert_eq!(groups(&lab), json!({"GET /during": [1, 0]}));
}
