//! Rotation, the caps, and reading the folder.

use std::fs;

use rustix::process::Signal;

use super::{Host, UNIT};
use crate::harness::{Event, Lab, MS, assert_near, calls, eventually, skip, weight};

fn of_thread<'a>(events: &'a [Event], name: &str) -> Vec<&'a Event> {
    events.iter().filter(|event| event.thread == name).collect()
}

fn number(host: &Host, command: &str, pointer: &str) -> u64 {
    host.lab.json(&format!("dawdle {command} --json")).pointer(pointer).and_then(|it| it.as_u64()).unwrap_or(0)
}

#[test]
fn files_stand_alone_and_add_up_to_the_folder() {
    let Some(host) = Host::new() else { return };
    let service = host.start("./stalling");
    let agent = host.agent("-F 99 --rotate-every 1s --label team=pay=ments");
    host.await_files("out", 3);
    service.signal(Signal::TERM);
    service.finish();
    agent.interrupt();

    let (files, all) = (host.files("out"), host.events("out"));
    let each = Vec::from_iter(files.iter().map(|file| host.events(file)));
    assert_eq!(weight(&all), weight(each.iter().flatten()));
    for (command, pointer) in
        [("stats", "/samples"), ("stats", "/duration_ns"), ("stats", "/unwinds"), ("requests", "/groups/0/count")]
    {
        let sum: u64 = files.iter().map(|file| number(&host, &format!("{command} {file}"), pointer)).sum();
        assert!(sum > 0 && sum == number(&host, &format!("{command} out"), pointer), "{pointer}");
    }
    for (file, events) in files.iter().zip(&each).take(3) {
        // A thread that waits throughout is in every file, from end to end, and with its names.
        let parked = of_thread(events, "indexer");
        assert_eq!(
            weight(parked.iter().copied()),
            number(&host, &format!("stats {file}"), "/duration_ns"),
            "{parked:?}"
        );
        assert!(calls(&parked[0].stack, &["indexer"]) && parked[0].end == "root", "{parked:?}");
    }
    // In the folder, the waits that were cut are whole again.
    assert_eq!(all.iter().filter(|event| event.thread == "indexer" && event.weight_ns > 200 * MS).count(), 1);
    let dozes = Vec::from_iter(of_thread(&all, "dozer").into_iter().filter(|event| event.weight_ns > 100 * MS));
    assert!(dozes.len() >= 3 && dozes.is_sorted_by(|a, b| a.time_ns + a.number("duration_ns") <= b.time_ns));
    assert!(
        dozes[1..dozes.len() - 1].iter().all(|doze| doze.weight_ns >= 700 * MS && doze.rest["open"] == false),
        "{dozes:?}"
    );

    let host_name = rustix::system::uname().nodename().to_string_lossy().into_owned();
    for labels in all.iter().map(|event| &event.rest["labels"]) {
        assert!(labels["cgroup"].as_str().unwrap().ends_with(UNIT), "{labels}");
        assert_eq!([&labels["host"], &labels["service"], &labels["team"]], [&host_name, "shop", "pay=ments"]);
    }
    assert!(host.lab.run("dawdle report out --by label").contains("team=pay=ments"));
    let middle = &files[1];
    for input in ["out", "out --since 1h", middle] {
        let formats = ["folded", "pprof", "firefox", "perfetto", "speedscope", "otlp", "html"];
        let exports = formats.map(|format| format!("dawdle export {input} --format {format} -o exported")).join(" && ");
        host.lab.run(&format!("{exports} && dawdle explain {input} && dawdle diff {middle} {input}"));
    }
    host.lab.run("dawdle name out");
    assert_eq!(weight(&host.events("out")), weight(&all));

    // Only the files in range are opened, and they are cut to it.
    let started: jiff::Timestamp =
        host.lab.json(&format!("dawdle stats {middle} --json"))["started"].as_str().unwrap().parse().unwrap();
    let [since, until] = [100, 1100].map(|ms| started + std::time::Duration::from_millis(ms));
    fs::write(host.lab.path(&files[0]), "no profile").unwrap();
    assert_near(
        "the range",
        weight(of_thread(&host.events(&format!("out --since {since} --until {until}")), "indexer")),
        1000 * MS,
        0.001,
    );
    assert_near(
        "one file's part",
        number(&host, &format!("stats {middle} --until {since}"), "/duration_ns"),
        100 * MS,
        0.02,
    );
    assert!(host.lab.attempt("dawdle report out").stderr.contains("is left out: it is not a dawdle profile"));
    assert!(host.lab.attempt("dawdle report out --until 2h").stderr.contains("has nothing in that time"));
}

#[test]
fn thinned_files_keep_the_totals_while_the_tables_are_renewed() {
    let Some(host) = Host::new() else { return };
    let service = host.start("./stalling maze");
    let agent = host.agent("-F 50 --flight-frequency 499");
    host.await_requests();
    // The maze fills the tables within their least age, and meanwhile requests and waits are open.
    service.signal(Signal::USR2);
    std::thread::sleep(std::time::Duration::from_millis(6500));
    service.signal(Signal::USR2);
    let done = host.metric("requests_total");
    eventually("the requests go on", || host.metric("requests_total") > done + 10.0);
    let captured = host.metric("events_total{kind=\"wait\"}");
    agent.interrupt();

    let (events, length_ns) = (host.events("out"), number(&host, "stats out", "/duration_ns"));
    let wandering = Vec::from_iter(events.iter().filter(|event| calls(&event.stack, &["wanderer", "turn"])));
    assert!((events.len() as f64) < captured / 2.0, "{} of {captured}", events.len());
    assert_near("the wanderer's time", weight(wandering), length_ns, 0.2);
    let explained = host.lab.json("dawdle explain out --request cart --slowest 1 --json");
    let (request, part) = (&explained["requests"][0], &explained["requests"][0]["parts"][0]);
    assert!(request["outcome"] == "done" && part["ns"].as_u64().unwrap() > 6000 * MS, "{request}");
    assert!(
        part["stack"].to_string().contains("show_cart") && part["cause"].to_string().contains("rebuild_index"),
        "{part}"
    );
}

#[test]
fn a_killed_agents_folder_is_carried_on_within_the_caps() {
    let Some(host) = Host::new() else { return };
    let _service = host.start("./stalling");
    let agent = host.agent("");
    let second = host.lab.attempt(&format!("dawdle agent --cgroup {} -o out --metrics off", host.cgroup.0.display()));
    assert!(second.status == Some(1) && second.stderr.contains("another agent is writing to out"), "{}", second.stderr);
    eventually("something is written", || host.lab.attempt("dawdle stats out").status == Some(0));
    // A file that is being written is no damage.
    assert!(!host.events("out").is_empty());
    drop(agent);
    let left = host.lab.run("ls out/*_open_*");
    assert!(host.lab.attempt(&format!("dawdle report {left}")).stdout.contains("threads"));

    let (tag, now) = (left.trim().rsplit('_').next().unwrap(), jiff::Timestamp::now());
    let plant = |folder: &str, minutes_ago: u64, tag: &str, kb: usize| {
        let start = now - std::time::Duration::from_secs(60 * minutes_ago);
        let name = format!("{folder}/{}_1000ms_{tag}", start.strftime("%Y%m%dT%H%M%S%.3fZ"));
        fs::write(host.lab.path(&name), vec![0; kb * 1000]).unwrap();
        name
    };
    let other_tag = if tag.starts_with('0') { "100000.dawdle" } else { "000000.dawdle" };
    let gone = [
        plant("out", 90, tag, 1),
        plant("out/flight", 90, tag, 1),
        plant("out", 9, tag, 300),
        plant("out/flight", 9, tag, 200),
    ];
    let kept = [
        plant("out", 90, other_tag, 900),
        plant("out", 90, "copy.dawdle", 1),
        plant("out", 8, tag, 500),
        plant("out/flight", 8, tag, 200),
    ];
    host.agent("--max-size 1MB --max-age 1h").interrupt();
    assert!(gone.iter().all(|name| !host.lab.path(name).exists()), "{:?}", host.files("out"));
    kept.iter().for_each(|name| fs::remove_file(host.lab.path(name)).unwrap());

    let files = host.files("out");
    assert_eq!((files.len(), host.lab.run("ls out").contains("open")), (2, false), "{files:?}");
    assert!(!host.events(&files[0]).is_empty());
    let stats = host.lab.json("dawdle stats out --json");
    assert!(stats["complete"] == true && stats["notes"].to_string().contains("is in no file"), "{stats}");
}

#[test]
fn a_full_disk_is_survived_and_counted() {
    let Some(host) = Host::new() else { return };
    let mount = "mkdir -p out && mount -t tmpfs -o size=256k tmpfs out";
    if host.lab.attempt(&format!("unshare -m sh -c '{mount}'")).status != Some(0) {
        return skip("mount namespaces").unwrap_or_default();
    }
    let _service = host.start("./stalling");
    let wrapper = format!("unshare -m sh -c '{mount} && ! cat /dev/zero 2> /dev/null > out/filler && exec \"$@\"' sh");
    let agent = host.agent_in(&wrapper, "--rotate-every 1s");
    eventually("writes fail", || host.metric("write_errors_total") >= 2.0);
    assert!(
        host.metric("unwritten_bytes_total") > 0.0 && host.metric("writing") == 0.0 && host.metric("recording") == 1.0
    );
    assert_eq!(host.log().matches("no space left on device. Free some space").count(), 1, "{}", host.log());
    let out = format!("/proc/{}/cwd/out", agent.pid());
    fs::remove_file(format!("{out}/filler")).unwrap();
    eventually("files are written again", || host.metric("writing") == 1.0);
    assert!(!host.events(&out).is_empty());
    agent.interrupt();
}

#[test]
fn a_cgroup_that_is_made_anew_is_recorded_again() {
    let Some(host) = Host::new() else { return };
    let agent = host.agent("--service till");
    host.cgroup.remove();
    eventually("the agent waits", || host.log().contains("waiting for it"));
    assert_eq!(host.metric("recording"), 0.0);
    fs::create_dir_all(host.cgroup.0.join(UNIT)).unwrap();
    let _service = host.start("./stalling");
    host.await_requests();
    agent.interrupt();
    assert!(!host.events("out --label service=till").is_empty());
}

#[test]
fn a_killed_agents_file_has_the_requests_that_hang() {
    let Some(host) = Host::new() else { return };
    let service = host.start("./stalling");
    let agent = host.agent("");
    host.await_requests();
    service.signal(Signal::USR2);
    let has_hang = || host.lab.attempt("dawdle requests out").stdout.contains("never ended");
    eventually("the hang is in the open file", has_hang);
    drop(agent);
    assert!(has_hang());
}

#[test]
fn a_folder_that_is_swapped_for_a_link_is_not_followed() {
    let Some(host) = Host::new() else { return };
    let _service = host.start("./stalling");
    let agent = host.agent("--rotate-every 1s --otlp-url http://127.0.0.1:1");
    host.await_files("out", 1);
    host.lab.run(&format!("mkdir private; mv out moved; ln -s private out; chown -h {} out", crate::harness::NOBODY));
    agent.signal(Signal::USR1);
    host.await_files("moved/flight", 1);
    host.await_files("moved/spool/otlp", host.files("moved").len() + 1);

    host.lab.run("rm -r moved");
    eventually("the link is refused", || host.log().contains("a link that another user made"));
    assert_eq!(host.lab.run("ls -A private"), "");
    host.lab.run("rm out");
    host.await_files("out", 1);
    host.await_files("out/spool/otlp", 1);
}

#[test]
fn an_agent_that_records_everything_does_not_count_its_own_sleep_as_blocked() {
    let Some(lab) = Lab::new(&["unshare"]) else { return };
    let script = "dawdle agent -a -o out --metrics off --rotate-every 1s & for i in $(seq 300); do sleep 0.01; done; kill $!; wait";
    lab.run(&format!("unshare --mount --pid --fork --mount-proc sh -c '{script}'"));
    let blocked = lab.run("dawdle export out --format folded --process dawdle");
    assert!(blocked.contains("[idle]") && !blocked.contains("poll;[blocked]"), "{blocked}");
    let (stats, events) =
        (lab.json("dawdle stats out --json"), lab.json_lines::<Event>("dawdle export out --format jsonl"));
    let orphans = events.iter().filter(|event| ["orphaned", "stack_gone"].contains(&event.end.as_str()));
    assert_eq!(stats["deferred"]["orphaned"], orphans.count());
}
