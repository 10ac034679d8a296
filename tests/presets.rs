//! The presets on the distribution's own servers. `SERVER_PATH` puts other builds of them first.

use std::{
    io::{BufRead, BufReader, Read, Write},
    os::unix::{fs::PermissionsExt, net::UnixListener},
    path::PathBuf,
    process::Stdio,
    time::{Duration, Instant},
};

use serde_json::json;

use crate::{
    harness::{Lab, MS, NOBODY, Running, eventually, skip},
    probes::counts,
};

fn program(name: &str) -> Option<String> {
    let given = Vec::from_iter(std::env::split_paths(&std::env::var_os("SERVER_PATH").unwrap_or_default()));
    let versions =
        std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().map(|entry| entry.unwrap().path().join("bin"));
    let folders = given.into_iter().chain(versions.max()).chain(["/usr/bin", "/usr/sbin"].map(PathBuf::from));
    folders
        .map(|folder| folder.join(name))
        .find(|path| path.is_absolute() && path.exists())
        .map(|path| path.display().to_string())
        .or_else(|| skip(name))
}

/// The server with pgbench's tables, and what makes a command of a line for one of its tools.
fn start_postgres(lab: &Lab, settings: &str) -> Option<(Running, impl Fn(&str) -> String)> {
    let bin = program("postgres")?.trim_end_matches("postgres").to_owned();
    let tool = move |line: &str| {
        format!(
            "env PGHOST=$PWD PGDATABASE=postgres setpriv --reuid {NOBODY} --regid {NOBODY} --clear-groups {bin}{line}"
        )
    };
    lab.run(&tool("initdb --no-sync -A trust -D data"));
    let server =
        lab.spawn(&tool(&format!("postgres -D data -k $PWD -c listen_addresses= -c fsync=off {settings} 2> log")));
    eventually("PostgreSQL answers", || lab.attempt(&tool("pgbench -i -q")).status == Some(0));
    Some((server, tool))
}

#[test]
fn postgres_workers_and_replicas_make_no_requests() {
    let Some(lab) = Lab::new(&["setpriv"]) else { return };
    let settings = "-c autovacuum_naptime=1 -c parallel_setup_cost=0 -c min_parallel_table_scan_size=0";
    let Some((server, tool)) = start_postgres(&lab, settings) else { return };
    let recorder = lab.attach(&format!("--preset postgres --probe-budget 100 -p {}", server.pid()));
    let ask = |query: &str| lab.run(&tool(&format!("psql -At -c \"{query}\"")));
    let _replica = lab.spawn(&tool("pg_receivewal --no-sync -D $PWD"));
    eventually("it streams", || ask("SELECT state FROM pg_stat_replication").trim() == "streaming");
    assert!(ask("EXPLAIN ANALYZE SELECT sum(abalance) FROM pgbench_accounts").contains("Workers Launched: 2"));
    let vacuums = "SELECT sum(autovacuum_count) FROM pg_stat_user_tables";
    let before = ask(vacuums);
    ask("DELETE FROM pgbench_accounts WHERE aid < 30000");
    eventually("autovacuum has run", || ask(vacuums) != before);
    recorder.interrupt();

    let (counts, faults) = counts(&lab);
    assert!(
        counts["EXPLAIN ANALYZE SELECT sum(abalance) FROM pgbench_accounts"] == 1 && faults == json!({}),
        "{counts} {faults}"
    );
    let all = lab.run("dawdle requests --json --slowest 1000");
    assert!(!all.contains("autovacuum: ") && !all.contains("START_REPLICATION"), "{all}");
    server.signal(rustix::process::Signal::QUIT);
    server.finish();
}

#[test]
fn postgres_updates_behind_a_row_lock_lead_to_its_holder() {
    let Some(lab) = Lab::new(&["setpriv"]) else { return };
    let Some((server, tool)) = start_postgres(&lab, "") else { return };

    let recorder = lab.attach(&format!("--preset postgres --probe-budget 100 -p {}", server.pid()));
    let mut session = lab.command(&format!("exec {}", tool("psql -qAt 2> /dev/null")));
    let mut holder = Running(session.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
    let mut typed = holder.0.stdin.take().unwrap();
    writeln!(typed, "BEGIN;\nUPDATE pgbench_branches SET filler = 'hunter2';\nSELECT pg_backend_pid();").unwrap();
    let backend: u64 =
        BufReader::new(holder.0.stdout.take().unwrap()).lines().next().unwrap().unwrap().parse().unwrap();
    let bench = lab.spawn(&tool("pgbench -n -M prepared -c 4 -t 50"));
    let waiters = "psql -At -c \"SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock'\"";
    eventually("all four wait", || lab.run(&tool(waiters)).trim() == "4");
    std::thread::sleep(Duration::from_secs(1));
    writeln!(typed, "COMMIT;\nSELECT 1 / 0;").unwrap();
    drop(typed);
    assert_eq!(bench.finish().0, Some(0));
    holder.0.wait().unwrap();
    recorder.interrupt();

    let (counts, faults) = counts(&lab);
    assert_eq!(
        counts["UPDATE pgbench_branches SET bbalance = bbalance + ? WHERE bid = ?"]
            .as_u64()
            .map(|count| count - 200 <= 4),
        Some(true),
        "{counts}"
    );
    assert!(counts["SELECT ? / ?"] == 1 && faults.get("abandoned").is_none(), "{counts} {faults}");
    assert!(!counts.to_string().contains("hunter2"));
    let stuck = lab.explained("--slower-than 1s");
    assert_eq!(stuck.len(), 4);
    for request in stuck {
        let mut chain = std::iter::successors(Some(&request["parts"][0]["cause"]), |cause| cause.get("cause"));
        let holder = chain.find(|cause| cause["pid"] == backend).unwrap_or_else(|| panic!("{request}"));
        assert!(
            request["name"].as_str().unwrap().starts_with("UPDATE") && holder["in_transaction"] == true,
            "{request}"
        );
        assert!(holder["earlier"][1]["name"] == "UPDATE pgbench_branches SET filler = ?", "{holder}");
        assert!(holder["released_by"]["name"] == "COMMIT", "{holder}");
    }
    assert!(lab.run("dawdle explain").contains("idle inside a transaction"));
    let profile = dawdle_profile::Profile::read(&std::fs::read(lab.path("profile.dawdle")).unwrap()[..]).unwrap();
    let of_holder = profile.requests.in_order().into_iter().filter(|request| u64::from(request.pid) == backend);
    let inside = Vec::from_iter(of_holder.map(|request| request.transaction_ns.is_some()));
    assert_eq!(inside, [true, true, true, false, false]);

    server.signal(rustix::process::Signal::QUIT);
    server.finish();
}

fn start_redis(lab: &Lab, redis: &str) -> Running {
    let server = lab.spawn(&format!("{redis} --port 0 --unixsocket socket --save '' --logfile log"));
    eventually("Redis answers", || lab.attempt("redis-cli -s socket ping").stdout.contains("PONG"));
    server
}

#[test]
fn redis_commands_are_counted_by_name() {
    let (Some(lab), Some(redis)) = (Lab::new(&["redis-cli", "redis-benchmark"]), program("redis-server")) else {
        return;
    };
    let server = start_redis(&lab, &redis);
    let recorder = lab.attach(&format!("--preset redis --probe-budget 100 -p {}", server.pid()));
    lab.run("redis-cli -s socket -r 300 set key secret; redis-cli -s socket -r 200 GET key");
    lab.run("redis-cli -s socket eval \"for i = 1, 20000 do redis.call('set', i, i) end\" 0; redis-cli -s socket object encoding key");
    recorder.interrupt();
    assert_eq!(counts(&lab), (json!({"SET": 300, "GET": 200, "EVAL": 1, "OBJECT": 1}), json!({})));
    let script = &lab.explained("--request EVAL")[0];
    assert!(script["parts"].as_array().unwrap().iter().any(|part| part["kind"] == "cpu"), "{script}");

    let _load = lab.spawn("redis-cli -s socket -r -1 -i 0.001 get key > /dev/null");
    let listed = lab.json(&format!("dawdle probes -p {} -d 0.5 --json", server.pid()));
    let hits = |name: &str| {
        listed["probes"].as_array().unwrap().iter().find(|row| row["probe"] == name).unwrap()["hits"].as_u64()
    };
    assert!(listed["preset"] == "redis" && hits("call") > Some(0), "{listed}");
}

#[test]
fn a_redis_command_that_blocks_counts_once() {
    let (Some(lab), Some(redis)) = (Lab::new(&["redis-cli"]), program("redis-server")) else { return };
    let server = start_redis(&lab, &redis);
    let recorder = lab.attach(&format!("--preset redis --probe-budget 100 -p {}", server.pid()));
    lab.run("redis-cli -s socket -r 5 ping");
    let waiters = [(); 5].map(|()| lab.spawn("redis-cli -s socket blpop jobs 0"));
    eventually("all five wait", || lab.run("redis-cli -s socket info clients").contains("blocked_clients:5"));
    lab.run("redis-cli -s socket rpush jobs a b c d e f; redis-cli -s socket blpop jobs 0");
    assert!(waiters.into_iter().all(|waiter| waiter.finish().0 == Some(0)));
    lab.run("redis-cli -s socket brpop jobs 0.01; redis-cli -s socket -r 3 get key");
    recorder.interrupt();
    let (counts, faults) = counts(&lab);
    assert_eq!(
        ["BLPOP", "RPUSH", "BRPOP", "GET"].map(|name| counts[name].as_u64()),
        [6, 1, 1, 3].map(Some),
        "{counts}"
    );
    assert_eq!(faults, json!({}));
}

#[test]
fn nginx_keeps_interleaved_requests_apart() {
    let (Some(lab), Some(nginx)) = (Lab::new(&["curl"]), program("nginx")) else { return };
    let here = lab.path("").display().to_string();
    let folders =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path {here};")).concat();
    let configuration = format!(
        "daemon off; user nobody nogroup; pid {here}pid; events {{}} http {{ access_log off; {folders} server {{ listen unix:{here}socket;
         location /slow {{ proxy_pass http://unix:{here}upstream; }} location / {{ return 200 ok; }} }} }}"
    );
    std::fs::write(lab.path("nginx.conf"), configuration).unwrap();
    let upstream = UnixListener::bind(lab.path("upstream")).unwrap();
    std::fs::set_permissions(lab.path("upstream"), PermissionsExt::from_mode(0o777)).unwrap();
    let server = lab.spawn(&format!("{nginx} -e stderr -p $PWD -c $PWD/nginx.conf"));
    eventually("nginx answers", || {
        lab.attempt("curl --noproxy '*' -s --unix-socket socket http://shop/").stdout == "ok"
    });

    let recorder = lab.attach(&format!("--preset nginx -p {}", server.pid()));
    let began = Instant::now();
    let slow = lab.spawn("curl --noproxy '*' -s --unix-socket socket 'http://shop/slow/8812?token=secret'");
    let (mut connection, accepted) = (upstream.accept().unwrap().0, Instant::now());
    assert!(connection.read(&mut [0; 4096]).unwrap() > 0);
    lab.run("curl --noproxy '*' -s --unix-socket socket 'http://shop/users/[1-100]'");
    std::thread::sleep(Duration::from_millis(500));
    let least = accepted.elapsed().as_nanos() as u64;
    connection.write_all(b"HTTP/1.0 200 OK\r\nContent-Length: 4\r\n\r\nlate").unwrap();
    assert_eq!(slow.finish().0, Some(0));
    lab.run("curl --noproxy '*' -s --unix-socket socket http://shop/");
    let most = began.elapsed().as_nanos() as u64;
    recorder.interrupt();

    let (counts, _) = counts(&lab);
    assert!(counts["GET /users/{id}"] == 100 && counts["GET /slow/{id}"] == 1, "{counts}");
    let request = &lab.explained("--request /slow")[0];
    assert!((least..most).contains(&request["latency_ns"].as_u64().unwrap()), "{request}: {least} to {most}");
    let parts = request["parts"].as_array().unwrap().iter();
    let parked: u64 = parts.filter(|part| part["kind"] == "unscheduled").map(|part| part["ns"].as_u64().unwrap()).sum();
    assert!(parked >= 450 * MS, "{request}");
    // The worker's waits for work are nobody's.
    assert!(lab.read().sleeps(&["ngx_process_events_and_timers"]).iter().all(|wait| wait.rest["activity"].is_null()));
}
