//! What is fetched against what was sent.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    SECRET, Sender, begin,
    cluster::{Cluster, destination, free_addresses, lab},
    shop,
};
use crate::{
    exports::made_up,
    harness::{Lab, MS},
};

const SQL: &str = "x') OR 1=1; DROP TABLE dawdle.events --\\\t`\"{a}%é\u{1b}[2J";

/// What views make of these files, added up: times by each grouping and by stack, and counts.
pub fn totals(lab: &Lab, files: &[&str], filters: &str) -> BTreeMap<String, u64> {
    let mut totals = BTreeMap::<String, u64>::new();
    let mut add = |key: String, amount: &Value| *totals.entry(key).or_default() += amount.as_u64().unwrap();
    for file in files {
        for by in ["function", "line", "thread", "process", "level", "state", "request"] {
            for group in
                lab.json(&format!("dawdle report {file} {filters} --json --by {by}"))["groups"].as_array().unwrap()
            {
                for time in ["running_ns", "queued_ns", "blocked_ns", "idle_ns"] {
                    add(format!("{by} {} {time}", group["name"]), &group[time]);
                }
            }
        }
        for line in lab.run(&format!("dawdle export {file} {filters} --format jsonl")).lines() {
            let event: Value = serde_json::from_str(line).unwrap();
            let (waker, stacks) =
                (&event["waker"], json!([event["stack"], event["kernel_stack"], event["end"], event["inferred"]]));
            let woken_in = json!(waker["stack"].as_array().filter(|frames| !frames.is_empty()));
            add(format!("weight of {stacks} woken by {} in {woken_in}", waker["thread"]), &event["weight_ns"]);
            add(format!("count of {}", event["kind"]), &json!(1));
        }
    }
    totals.retain(|_, amount| *amount > 0);
    totals
}

fn times(lab: &Lab, arguments: &str) -> Vec<(String, u64)> {
    let report = lab.json(&format!("dawdle report --json {arguments}"));
    let row = |group: &Value| (group["name"].as_str().unwrap().into(), group["running_ns"].as_u64().unwrap() / MS);
    report["groups"].as_array().unwrap().iter().map(row).collect()
}

fn one_of_everything_comes_back(lab: &Lab, cluster: &Cluster<'_>, sender: &Sender) {
    made_up::shop(lab);
    lab.run("mv profile.dawdle old.dawdle");
    sender.send(&[lab.path("old.dawdle")]);
    cluster.fetch("--since 2023-11-14 --until 2023-11-16 --keep-label tenant,thread");
    assert_eq!(totals(lab, &["profile.dawdle"], ""), totals(lab, &["old.dawdle"], ""));
    // Two sums with one target are not two runs of a command.
    assert_eq!(lab.json("dawdle diff profile.dawdle profile.dawdle --json")["per"], "second");
    for filter in ["--request cart", "--label tenant=acme", "--idle only"] {
        let [fetched, local] =
            ["profile", "old"].map(|file| lab.json(&format!("dawdle report {file}.dawdle --json {filter}")));
        // A sum has no timeline on which to find a lock's holder.
        let rows = |report: &Value| {
            let row =
                |row: &Value| [&row["ns"], &row["stack"], &row["waited_on"], &row["cause"]["thread"]].map(Value::clone);
            Vec::from_iter(report["blocked"].as_array().unwrap().iter().map(row))
        };
        assert_eq!((&fetched["times"], rows(&fetched)), (&local["times"], rows(&local)), "{filter}");
        assert_eq!(
            [&fetched["stats"]["lost"], &fetched["stats"]["unnamed"]],
            [&local["stats"]["lost"], &local["stats"]["unnamed"]]
        );
    }
}

fn a_fleet_is_summed_and_chosen_from(lab: &Lab, cluster: &Cluster<'_>, sender: &Sender) {
    let files =
        [("a", 5, "1", 1000), ("b", 5, "1", 1000), ("a", 3, "2", 3000), ("b", 3, "2", 3000), ("c", 3, "2", 3000)];
    sender.send(&files.map(|(host, minutes, version, render_ms)| shop(lab, host, minutes, version, render_ms)));
    cluster.fetch("--service shop --since 4m");
    assert_eq!(
        totals(lab, &["profile.dawdle"], ""),
        totals(lab, &["a-3.dawdle", "b-3.dawdle", "c-3.dawdle"], "--label service=shop")
    );
    let groups = |file: &str| lab.json(&format!("dawdle requests --json {file}"))["groups"].clone();
    let (fetched, local) = (groups("profile.dawdle"), groups("a-3.dawdle --request cart"));
    assert_eq!((fetched.as_array().unwrap().len(), &fetched[0]["count"]), (1, &json!(300)));
    ["name", "p50_ns", "p99_ns", "max_ns"].iter().for_each(|key| assert_eq!(fetched[0][key], local[0][key]));

    cluster.fetch("--host a --host c --keep-label host");
    let expected = [("service=shop", 7153), ("host=a", 4302), ("host=c", 3151), ("service=cache", 300)];
    assert_eq!(times(lab, "--by label"), expected.map(|(name, ms)| (name.into(), ms)));

    cluster.fetch("--service shop --label version=1 -o before.dawdle");
    cluster.fetch("--service shop --label version=2 -o after.dawdle");
    let diff = lab.json("dawdle diff before.dawdle after.dawdle --json --threshold 1000%");
    assert_eq!(
        (&diff["per"], &diff["running"]["verdict"], &diff["blocked"]["verdict"]),
        (&json!("request"), &json!("more"), &json!("noise"))
    );
    assert_eq!((&diff["functions"][0]["name"], &diff["after"]["duration_ns"]), (&json!("escape"), &json!(10_000 * MS)));
    assert!(
        lab.run("dawdle diff before.dawdle after.dawdle --per second").contains("BEFORE sums 2 and AFTER 3 agents")
    );
    cluster.fetch("--host c");
    assert_eq!(lab.json("dawdle diff profile.dawdle profile.dawdle --json --request cart")["after"]["requests"], 100);
}

fn the_manuals_queries_answer(cluster: &Cluster<'_>) {
    let manual = include_str!("../../docs/reference/backends.md");
    let queries = manual.split("```sql\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let answers = Vec::from_iter(queries.filter(|query| query.starts_with("SELECT")).map(|query| cluster.ask(query)));
    let expected =
        ["a\t200\t", "\t400\tGET /cart\t", "1995\tio\t\tmain > serve > fsync\n", "a\t4\nb\t4\nc\t3\n", "c\t0\t0\t"];
    assert_eq!(answers.len(), expected.len());
    answers.iter().zip(expected).for_each(|(answer, words)| assert!(answer.contains(words), "{words:?} in {answer}"));
}

fn names_stay_data(lab: &Lab, cluster: &Cluster<'_>, sender: &Sender) {
    let mut profile = begin(lab, "sql.dawdle", SQL, 90, &[("service", SQL), ("k'\\", SQL)]);
    profile.on_thread(1, 2, SQL).request(SQL, 1, 0, MS, 1).events(&SQL.replace(' ', "_"), [0], None);
    profile.finish();
    sender.send(&[lab.path("sql.dawdle")]);
    std::fs::write(lab.path("name"), SQL).unwrap();
    let choice = r#"--service "$(cat name)" --host "$(cat name)" --label "k'\\=$(cat name)" --keep-label "k'\\""#;
    let said = lab.attempt(&format!("dawdle fetch {} --since 2h {choice}", cluster.flags(0))).stderr;
    assert!(said.contains("wrote profile.dawdle") && !said.contains('\u{1b}'), "{said}");
    assert_eq!(totals(lab, &["profile.dawdle"], ""), totals(lab, &["sql.dawdle"], ""));
    assert_eq!(times(lab, "--by label"), times(lab, "--by label sql.dawdle"));
}

fn shared_names_are_shared_out(lab: &Lab, cluster: &Cluster<'_>, sender: &Sender) {
    let mut profile = begin(lab, "shared.dawdle", "d", 200, &[("service", "one")]);
    profile.request("GET /health", 1, 0, MS, 30).events("main", [0], None);
    profile.on_thread(2, 2, "two").labelled(&[("service", "two")]).request("GET /health", 1, 0, 9 * MS, 10).events(
        "main",
        [0],
        None,
    );
    profile.finish();
    sender.send(&[lab.path("shared.dawdle")]);
    for (choice, count, is_estimate) in [("--service two", 10, true), ("--host d", 40, false)] {
        cluster.fetch(&format!("--since 4h {choice}"));
        assert_eq!(lab.json("dawdle requests --json")["groups"][0]["count"], count);
        assert_eq!(lab.run("dawdle requests").contains("estimates"), is_estimate);
    }
}

fn all_of_the_sql(lab: &Lab, cluster: &Cluster<'_>) {
    let sender = Sender::start(lab, vec![destination(lab, cluster.address(0))], u64::MAX);
    one_of_everything_comes_back(lab, cluster, &sender);
    a_fleet_is_summed_and_chosen_from(lab, cluster, &sender);
    // Sent again, as after a lost reply.
    sender.send(&["a-3.dawdle", "b-5.dawdle"].map(|file| lab.path(file)));
    the_manuals_queries_answer(cluster);
    names_stay_data(lab, cluster, &sender);
    shared_names_are_shared_out(lab, cluster, &sender);
    assert_eq!((sender.log(), sender.health().sent_profiles), (String::new(), 10));
}

#[test]
fn two_shards_give_back_what_was_sent() {
    let Some(lab) = lab() else { return };
    let cluster = Cluster::start(&lab, 2).with_tables();
    all_of_the_sql(&lab, &cluster);
    assert_ne!(
        cluster.ask("SELECT uniqExact(id) FROM dawdle.frames_local"),
        cluster.ask("SELECT uniqExact(id) FROM dawdle.frames")
    );
}

#[test]
fn the_tables_of_the_first_release_are_migrated_with_their_rows() {
    let Some(lab) = lab() else { return };
    let cluster = Cluster::start(&lab, 1).with_tables();
    let sender = Sender::start(&lab, vec![destination(&lab, cluster.address(0))], u64::MAX);
    sender.send(&[shop(&lab, "a", 5, "1", 1000)]);
    for (table, columns) in [("requests", "id parent status trace_id"), ("frames", "language")] {
        for (suffix, column) in ["", "_local"].iter().flat_map(|suffix| columns.split(' ').map(move |it| (suffix, it)))
        {
            cluster.ask(&format!("ALTER TABLE dawdle.{table}{suffix} DROP COLUMN {column}"));
        }
    }
    assert!(lab.attempt(&format!("dawdle fetch {}", cluster.flags(0))).stderr.contains("dawdle schema --apply"));
    let cluster = cluster.with_tables().with_tables();
    sender.send(&[shop(&lab, "b", 5, "1", 1000)]);
    cluster.fetch("");
    assert_eq!(totals(&lab, &["profile.dawdle"], ""), totals(&lab, &["a-5.dawdle", "b-5.dawdle"], ""));
    assert_eq!(
        cluster.ask("SELECT host, max(id) > 0 FROM dawdle.requests GROUP BY host ORDER BY host"),
        "a\t0\nb\t1\n"
    );
}

#[test]
#[ignore = "needs CHDB_PYTHON, a Python that has chdb"]
fn todays_engine_gives_back_what_was_sent() {
    let lab = Lab::without_root(&["curl"]).unwrap();
    let cluster = Cluster::embedded(&lab, &std::env::var("CHDB_PYTHON").unwrap()).with_tables();
    all_of_the_sql(&lab, &cluster);
    let manual = include_str!("../../docs/reference/backends.md");
    let retention = manual.lines().find(|line| line.starts_with("ALTER TABLE")).unwrap();
    cluster.ask(&retention.replace(".events ", ".events_local "));
}

#[test]
fn views_refuse_what_a_sum_cannot_tell_and_gaps_are_told() {
    let Some(lab) = lab() else { return };
    let cluster = Cluster::start(&lab, 1);
    let fails = |line: &str, words: &str| {
        let done = lab.attempt(line);
        assert!(done.status != Some(0) && done.stderr.contains(words), "{line}: {}", done.stderr);
        assert!(!done.stderr.contains(SECRET), "{}", done.stderr);
    };
    let (fetch, address, [nobody]) =
        (format!("dawdle fetch {}", cluster.flags(0)), cluster.address(0), free_addresses());
    fails(&fetch, "dawdle schema --apply");
    // Without a cluster, and as a person would paste it.
    lab.run("dawdle schema").split(";\n").filter(|sql| !sql.is_empty()).for_each(|sql| _ = cluster.ask(sql));
    fails(&fetch, "no profile yet");
    Sender::start(&lab, vec![destination(&lab, address)], u64::MAX).send(&[shop(&lab, "a", 5, "1", 10)]);
    fails(&format!("{fetch} --since 1m"), "its newest ends at 20");
    fails(&format!("{fetch} --service shp"), "cache, shop");
    fails(&format!("{fetch} --label version=3"), "those labels");
    fails(
        &format!("DAWDLE_CLICKHOUSE_PASSWORD=not-{SECRET} dawdle fetch --clickhouse-url http://{address}"),
        "Check the user",
    );
    fails(&format!("dawdle fetch --clickhouse-url http://default:{SECRET}@{address}"), "has a login");
    fails(&format!("DAWDLE_CLICKHOUSE_URL=http://{address}/?password={SECRET} dawdle fetch"), "DAWDLE_CLICKHOUSE_URL");
    fails(&format!("dawdle fetch --clickhouse-url http://{nobody}"), "no reply from");
    assert!(!lab.path("profile.dawdle").exists());

    lab.run(&format!("DAWDLE_CLICKHOUSE_URL=http://{address} DAWDLE_CLICKHOUSE_PASSWORD={SECRET} dawdle fetch --clickhouse-user reader"));
    for command in ["report", "requests", "stats"] {
        let words =
            Vec::from_iter(lab.run(&format!("dawdle {command}")).split_whitespace().map(String::from)).join(" ");
        assert!(words.contains("no timeline") && !words.contains("never ended"), "{words}");
    }
    for asked in [
        "explain",
        "report --from 1s",
        "report --since 1h",
        "report --pid 1",
        "report --by activity",
        "requests --thread app",
        "diff profile.dawdle profile.dawdle --process app",
        "export -o x.pftrace",
    ] {
        fails(&format!("dawdle {asked}"), "a fetched profile is a sum");
    }
    assert!(lab.attempt("dawdle export --format jsonl").stderr.contains("made up"));

    for (table, words) in [("frames", "lacks 6 of the stacks"), ("events", "sent 182 events, and the server has 0")] {
        cluster.ask(&format!("TRUNCATE TABLE dawdle.{table}"));
        assert!(lab.attempt(&fetch).stderr.contains(words));
        assert!(lab.attempt("dawdle report").stderr.contains(words));
    }
}
