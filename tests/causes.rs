//! What a wait was on and who was behind it, as the kernel's evidence shows. The rules have their own tests on made-up
//! timelines.

use std::{fs, path::PathBuf};

use serde_json::Value;

use crate::harness::{Lab, MS, assert_near, skip};

fn lab(tools: &[&str]) -> Option<Lab> {
    Lab::new(&[&["gcc"], tools].concat()).inspect(|lab| lab.build("held_up.c", ""))
}

/// A tenth of a CPU, for the group that is inside it, in whichever version of cgroups has the controller.
struct Limited(PathBuf);

impl Limited {
    fn new(name: &str) -> Option<Limited> {
        let (root, file, quota) = match fs::exists("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") {
            Ok(true) => ("/sys/fs/cgroup/cpu", "cpu.cfs_quota_us", "10000"),
            _ if fs::write("/sys/fs/cgroup/cgroup.subtree_control", "+cpu").is_ok() => {
                ("/sys/fs/cgroup", "cpu.max", "10000 100000")
            }
            _ => return skip("the cpu controller of cgroups"),
        };
        let group = Limited(format!("{root}/dawdle-{name}-{}", std::process::id()).into());
        fs::create_dir_all(group.0.join("inner")).unwrap();
        fs::write(group.0.join(file), quota).unwrap();
        Some(group)
    }

    fn launch(&self) -> String {
        format!("sh -c 'echo $$ > {}/inner/cgroup.procs; exec taskset -c 0 ./held_up quota'", self.0.display())
    }
}

impl Drop for Limited {
    fn drop(&mut self) {
        [self.0.join("inner"), self.0.clone()].iter().for_each(|folder| _ = fs::remove_dir(folder));
    }
}

fn ns(of: &Value, key: &str) -> u64 {
    of[key].as_u64().unwrap()
}

#[test]
fn throttling_names_the_cgroup_with_the_quota_and_never_a_neighbour() {
    let Some((lab, group)) = lab(&["taskset", "chrt"]).and_then(|lab| Some((lab, Limited::new("quota")?))) else {
        return;
    };
    let _neighbour = lab.spawn("taskset -c 0 chrt --idle 0 sh -c 'while :; do :; done'");
    lab.record(&format!("-- {}", group.launch()));
    let name = format!("/{}", group.0.file_name().unwrap().display());
    let part = lab.explained("--command")[0]["parts"][0].clone();
    assert!(part["kind"] == "queued" && part["cause"]["kind"] == "quota" && ns(&part, "ns") > 500 * MS, "{part}");
    assert!(
        part["cause"]["cgroup"].as_str().unwrap().ends_with(&name) && ns(&part["cause"], "quota_ns") == 10 * MS,
        "{part}"
    );
    let report = lab.json("dawdle report --json");
    assert_near("the report's", ns(&report["throttled"][0], "ns"), ns(&part, "ns"), 0.05);
    assert!(report["findings"][0].as_str().unwrap().contains("(10.0 ms in each 100 ms)"), "{report}");
    assert!(lab.run("dawdle export --format folded").contains(&format!("{name}]")));

    lab.record(&format!("--engine perf -- {}", group.launch()));
    let text = lab.run("dawdle report -n 5");
    assert!(
        text.replace('\n', " ").contains("was throttled by its CPU quota") && !text.contains("while the CPU ran"),
        "{text}"
    );
}

#[test]
fn a_loop_that_waits_for_its_own_call_is_not_idle() {
    let Some(lab) = lab(&[]) else { return };
    let recording = lab.record("-- ./held_up answer");
    let mut polls = recording.sleeps(&["main", "epoll_wait"]);
    polls.retain(|wait| wait.weight_ns > 100 * MS);
    let told =
        Vec::from_iter(polls.iter().map(|wait| (wait.rest["idle"] == true, wait.rest["waited_on"]["kind"].as_str())));
    assert_eq!(told, [(false, Some("peer")), (true, None)]);
}

#[test]
fn a_files_lock_is_named_with_its_holder() {
    let Some(lab) = lab(&[]) else { return };
    lab.record("-- ./held_up file");
    let stall = lab.json("dawdle report --json")["stalls"][0]["part"].clone();
    assert!(
        stall["waited_on"]["kind"] == "file_lock"
            && stall["waited_on"]["name"].as_str().unwrap().ends_with("/stock.db"),
        "{stall}"
    );
    assert!(stall["cause"]["stack"].to_string().contains("render"), "{stall}");
}

#[test]
fn a_report_opens_with_a_loop_that_did_not_turn_or_with_nothing() {
    let Some(lab) = lab(&[]) else { return };
    lab.record("-- ./held_up loop");
    let text = lab.run("dawdle report");
    assert!(
        text.lines().nth(1).unwrap().starts_with("The event loop of held_up did not turn for")
            && text.contains("render"),
        "{text}"
    );
    assert!(lab.run("dawdle report --to 15ms").contains("Nothing stands out"));
}

#[test]
fn a_commands_critical_path_tells_runs_apart_by_their_files_and_has_no_secret() {
    let Some(lab) = Lab::new(&[]) else { return };
    for (name, seconds) in [("first", "0.4"), ("second", "0.2"), ("beside", "0.3")] {
        fs::write(lab.path(&format!("{name}.sh")), format!("sleep {seconds}; true\n")).unwrap();
    }
    fs::write(
        lab.path("build"),
        "sh beside.sh & sh first.sh hunter2; sh second.sh; mkfifo pipe$$; bash third.sh pipe$$; wait\n",
    )
    .unwrap();
    fs::write(lab.path("third.sh"), "read -t 0.3 <> $1; true\n").unwrap();
    for engine in ["bpf", "perf"] {
        lab.record(&format!("--engine {engine} -- sh build"));
        let command = lab.explained("").remove(0);
        let parts = command["parts"].as_array().unwrap();
        assert!(
            parts.iter().map(|part| ns(part, "ns")).sum::<u64>().abs_diff(ns(&command, "latency_ns")) < 100,
            "{command}"
        );
        let long = parts.iter().filter(|part| part["kind"] == "wait" && ns(part, "ns") > 150 * MS);
        let (sleeps, others): (Vec<_>, Vec<_>) = long.partition(|part| part["command"] == "sleep");
        assert_eq!(
            Vec::from_iter(sleeps.iter().map(|part| (ns(part, "ns") + 10 * MS) / (100 * MS))),
            [4, 2],
            "{engine}: {command}"
        );
        assert!(
            others[0]["command"].as_str().is_some_and(|it| it.starts_with("bash ") && it.contains("/third.sh")),
            "{command}"
        );
        assert!(!command.to_string().contains("hunter2"));
    }
}
