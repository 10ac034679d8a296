//! Runtimes' frames and tasks, against their own accounts. `cargo xtask runtimes` runs these on every version.

mod go;
mod java;
mod node;
mod python;
mod python_services;

use std::{
    env, fs,
    io::{self, Write},
    net::{TcpListener, TcpStream},
    thread::sleep,
    time::Duration,
};

use serde_json::{Value, json};

use crate::harness::{Lab, MS, Running, eventually, libraries, skip};

/// The system's program, and those that `scripts/test` has installed; or all that the xtask has, of the same family.
fn versions(system: &str, usual: &[&str]) -> Vec<String> {
    if crate::guest::exchange().is_some() {
        return vec![system.into()];
    }
    let program = system.rsplit('/').next().unwrap();
    let Some(folder) = libraries().ancestors().map(|it| it.join("runtimes")).find(|it| it.exists()) else {
        return skip("runtimes from micromamba").unwrap_or(vec![system.into()]);
    };
    let family = usual[0].trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    let all = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let names = match env::var_os("DAWDLE_EVERY_VERSION") {
        Some(_) => Vec::from_iter(all.filter(|name| name.starts_with(family))),
        None => usual.iter().map(|&name| name.into()).collect(),
    };
    let installed = names.iter().filter_map(|name| {
        let path = folder.join(name).join("bin").join(program);
        if path.exists() { Some(path.display().to_string()) } else { skip(&format!("{name} from micromamba")) }
    });
    [system.into()].into_iter().chain(installed).collect()
}

/// The program prints when it slept, and its frames then. `is_its` picks those that its own account has.
fn assert_places(lab: &Lab, arguments: &str, count: usize, is_its: fn(&str, &Value) -> bool) {
    let truth: Vec<Value> = serde_json::from_str(&lab.record(arguments).stdout).unwrap();
    let waits = lab.json_lines::<Value>("dawdle export --format jsonl --lines --kind wait");
    assert_eq!(truth.len(), count);
    for place in truth {
        let frames = |wait: &Value| {
            let all = wait["stack"].as_array().unwrap().iter().zip(wait["frames"].as_array().unwrap());
            let its = all.filter(|(name, frame)| is_its(name.as_str().unwrap(), frame));
            let mut frames = Vec::from_iter(its.map(|(name, frame)| json!([name, frame["line"]])));
            frames.truncate(frames.iter().rposition(|frame| frame[0].as_str().unwrap().ends_with("pause"))?);
            Some((json!(frames), wait["end"].clone()))
        };
        let during = place["from"].as_u64()..place["to"].as_u64();
        let long = waits
            .iter()
            .filter(|it| it["duration_ns"].as_u64() > Some(50 * MS) && during.contains(&it["time_ns"].as_u64()));
        assert_eq!(long.filter_map(frames).next(), Some((place["frames"].clone(), json!("root"))), "{arguments}");
    }
}

const CURL: &str = "curl --noproxy '*' -sf --max-time 20";

/// Starts the line with its `PORT`, and gives its address once it answers.
fn serve(lab: &Lab, line: &str) -> (Running, String) {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let (server, url) = (lab.spawn(&line.replace("PORT", &port.to_string())), format!("http://127.0.0.1:{port}"));
    eventually("it answers", || lab.attempt(&format!("{CURL} {url}/items/1")).status == Some(0));
    (server, url)
}

/// Asks for each group of paths in the midst of a client's quick requests. Those of a group overlap.
fn record_server(lab: &Lab, line: &str, groups: &[&str]) {
    let (server, url) = serve(lab, line);
    let _client = lab.spawn(&format!("{CURL} --rate 200/s '{url}/items/[1-100000]'"));
    let recorder = lab.attach(&format!("-p {}", server.pid()));
    for group in groups {
        sleep(Duration::from_millis(300));
        // Clients that had to be started could overtake each other.
        let ask = |path| {
            let mut stream = TcpStream::connect(url.trim_start_matches("http://")).unwrap();
            stream.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
            stream
                .write_all(format!("GET {path} HTTP/1.1\r\nHost: shop\r\nConnection: close\r\n\r\n").as_bytes())
                .unwrap();
            sleep(Duration::from_millis(100));
            stream
        };
        for stream in Vec::from_iter(group.split(' ').map(ask)) {
            let answer = io::read_to_string(stream).unwrap();
            assert!(answer.contains(" 200"), "{line}: {answer}");
        }
    }
    recorder.interrupt();
}

fn slowest(lab: &Lab, name: &str) -> Value {
    lab.explained(&format!("--request {name} --slowest 1")).remove(0)
}

fn largest_part(lab: &Lab, name: &str) -> Value {
    slowest(lab, name)["parts"][0].take()
}

fn has_frame(part: &Value, function: &str) -> bool {
    part["stack"].as_array().is_some_and(|stack| stack.iter().any(|name| name == function))
}

/// Of the request's time, so much is in the function.
fn time_in(request: &Value, function: &str) -> u64 {
    let parts = request["parts"].as_array().unwrap().iter();
    parts.filter(|part| has_frame(part, function)).map(|part| part["ns"].as_u64().unwrap()).sum()
}

/// The request waited in one function for the other request, which was in the other.
fn assert_behind(lab: &Lab, (victim, waiting): (&str, &str), (holder, holding): (&str, &str)) {
    let part = largest_part(lab, victim);
    assert!(has_frame(&part, waiting) && part["waited_on"]["kind"] == "lock", "{part}");
    assert!(part["cause"]["name"] == format!("GET {holder}") && has_frame(&part["cause"], holding), "{part}");
}

/// `/first` and `/second` take turns on the same threads, each in a function of its own.
fn assert_unmixed(lab: &Lab, prefix: &str) {
    for (own, other) in [("first", "second"), ("second", "first")] {
        let request = slowest(lab, &format!("/{own}"));
        assert!(time_in(&request, &format!("{prefix}{own}")) > 50 * MS, "{request}");
        assert_eq!(time_in(&request, &format!("{prefix}{other}")), 0, "{request}");
    }
}

#[test]
fn a_runtime_that_is_not_read_says_so_and_what_would_help() {
    let Some(lab) = Lab::new(&["ruby"]) else { return };
    lab.record("-- ruby --disable-gems -e 'sleep 0.1'");
    let report = lab.run("dawdle report").replace('\n', " ");
    assert!(report.contains("Ruby frames are missing") && report.contains("rbspy"), "{report}");
}
