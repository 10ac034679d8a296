//! The distribution's own Redis and PostgreSQL: stripped, and without frame pointers.

use crate::harness::{Lab, NOBODY, Recording, calls, eventually, kernel_is_at_least, skip, weight};

fn assert_nearly_all_whole(recording: &Recording) {
    for kind in ["cpu", "wait"] {
        let mut events = recording.of(kind, &[]);
        // An older kernel has let go of an exiting process's memory before it tells of the exit.
        events.retain(|event| kernel_is_at_least(6, 16) || event.end != "stack_gone");
        let cut: Vec<_> = events.iter().filter(|event| event.end != "root").collect();
        assert!(
            events.len() > 100 && cut.len() <= events.len() / 1000,
            "{} of {} cut: {:?}",
            cut.len(),
            events.len(),
            cut.first()
        );
    }
    assert!(
        recording.stats["lost"].as_object().unwrap().values().all(|count| count == 0),
        "{}",
        recording.stats["lost"]
    );
}

#[test]
fn redis_under_its_benchmark() {
    let Some(lab) = Lab::new(&["redis-server", "redis-benchmark", "redis-cli"]) else { return };
    let server = lab.spawn("redis-server --port 0 --unixsocket socket --save '' --logfile log");
    eventually("Redis answers", || lab.attempt("redis-cli -s socket ping").stdout.contains("PONG"));
    for flag in ["", "--check-walker"] {
        let recorder = lab.attach(&format!("{flag} -p {}", server.pid()));
        lab.run("redis-benchmark -s socket -c 4 -n 40000 -t set,get,lpush,zadd -q");
        recorder.interrupt();
        if flag.is_empty() {
            assert_nearly_all_whole(&lab.read());
        }
    }
    let recording = lab.read();
    recording.assert_walkers_agree();
    assert!(!recording.of("cpu", &["main", "aeMain", "processCommand"]).is_empty());
    let waits = recording.sleeps(&["aeMain"]);
    assert!(waits.iter().all(|wait| wait.rest["idle"] == true));
    // A waker outside the target has a name and no stack.
    assert!(
        waits
            .iter()
            .any(|wait| wait.rest["waker"]["thread"] == "redis-benchmark" && wait.rest["waker"]["end"].is_null())
    );
}

#[test]
fn postgres_under_pgbench() {
    let Some(lab) = Lab::new(&["setpriv"]) else { return };
    let versions =
        std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().map(|entry| entry.unwrap().path().join("bin"));
    let Some(bin) = versions.filter(|bin| bin.join("postgres").exists()).max().or_else(|| skip("postgresql")) else {
        return;
    };
    let tool =
        |line: &str| format!("setpriv --reuid {NOBODY} --regid {NOBODY} --clear-groups {}/{line}", bin.display());
    lab.run(&tool("initdb --no-sync -A trust -D data"));
    let server = lab.spawn(&tool("postgres -D data -k $PWD -c listen_addresses= 2> log"));
    eventually("PostgreSQL answers", || lab.attempt(&tool("pgbench -h $PWD -i -q postgres")).status == Some(0));

    let recorder = lab.attach(&format!("-p {}", server.pid()));
    lab.run(&tool("pgbench -h $PWD -c 6 -T 3 postgres"));
    recorder.interrupt();
    let recording = lab.read();
    assert_nearly_all_whole(&recording);

    // Locks and clients are waited for in the same epoll_wait.
    let on_locks = recording.sleeps(&["PostgresMain", "ProcSleep"]);
    assert!(!on_locks.is_empty() && on_locks.iter().all(|wait| wait.rest["idle"] == false));
    let between = [&["secure_read"][..], &["CheckpointerMain", "WaitLatch"]].map(|chain| recording.sleeps(chain));
    assert!(between.iter().all(|waits| !waits.is_empty() && waits.iter().all(|wait| wait.rest["idle"] == true)));
    let by_commit = on_locks.iter().copied().filter(|wait| {
        calls(
            &serde_json::from_value::<Vec<String>>(wait.rest["waker"]["stack"].clone()).unwrap_or_default(),
            &["CommitTransactionCommand"],
        )
    });
    assert!(weight(by_commit) > weight(on_locks.iter().copied()) / 10);
    let report = lab.run("dawdle report");
    assert!(report.contains("waiting for a row lock") && report.contains("behind postgres"), "{report}");

    server.signal(rustix::process::Signal::QUIT);
    server.finish();
}
