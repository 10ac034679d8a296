//! What the presets cost their servers, beside a recording without probes.

use std::{
    fs,
    io::{BufRead, BufReader},
    os::unix::fs::PermissionsExt,
    path::Path,
    process::{Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use serde_json::Value;

use crate::tools::{Started, is_root, median, output};

const ROUNDS: usize = 3;
const POSTGRES: &str = "export PATH=$(ls -d /usr/lib/postgresql/*/bin | tail -n 1):$PATH PGHOST=$PWD PGUSER=u \
                        PGDATABASE=postgres; as='setpriv --reuid=65534 --regid=65534 --clear-groups';";
const START_POSTGRES: &str = "[ -d data ] || $as initdb --no-sync -A trust -U u -D data > /dev/null; \
                              exec $as postgres -D data -k $PWD -c listen_addresses= -c fsync=off 2> log";
const START_REDIS: &str = "exec redis-server --port 0 --unixsocket socket --save '' --logfile log";
const COLUMNS: &str = "| load | flags | its time | server's CPU time | recorder's, beside the server's | ns a hit | \
                       not probed |\n|---|---|--:|--:|--:|--:|--:|";

/// The preset, and the commands that start the server, that succeed once it is ready, and that are timed.
const WORKLOADS: [[&str; 4]; 4] = [
    ["postgres", START_POSTGRES, "pgbench -i -q -s 4", "pgbench -n -M prepared -c 4 -t 1000"],
    ["postgres", START_POSTGRES, "pgbench -i -q -s 4", "pgbench -n -M prepared -S -c 4 -t 10000"],
    ["redis", START_REDIS, "redis-cli -s socket ping", "redis-benchmark -s socket -t get -n 200000"],
    ["redis", START_REDIS, "redis-cli -s socket ping", "redis-benchmark -s socket -t get -n 3000000 -P 32"],
];

/// With that of the children which have exited.
fn cpu_seconds(pid: u32) -> anyhow::Result<f64> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace().skip(11).take(4);
    Ok(fields.map(|ticks| ticks.parse::<f64>()).sum::<Result<f64, _>>()? / 100.0)
}

pub fn run(root: &Path) -> anyhow::Result<()> {
    ensure!(is_root(), "this needs root");
    let (dawdle, scratch) = (crate::tools::binary(root, None)?, tempfile::tempdir()?);
    fs::set_permissions(&scratch, PermissionsExt::from_mode(0o777))?;
    let shell = |line: &str| {
        let mut command = Command::new("sh");
        command.args(["-c", &format!("{POSTGRES} {line}")]).env("DAWDLE", &dawdle).current_dir(&scratch);
        command
    };
    println!("{COLUMNS}");
    for [preset, start, prepare, load] in WORKLOADS {
        let server = Started(shell(start).spawn()?);
        let is_ready = |_| output(&mut shell(prepare)).inspect_err(|_| sleep(Duration::from_millis(200))).is_ok();
        ensure!((0..300).any(is_ready), "{preset} did not start");
        let timed = || {
            let (began, cpu) = (Instant::now(), cpu_seconds(server.0.id())?);
            output(&mut shell(load))?;
            let elapsed = began.elapsed().as_secs_f64();
            sleep(Duration::from_millis(100));
            anyhow::Ok([elapsed, cpu_seconds(server.0.id())? - cpu])
        };
        let ways = [String::new(), format!("--preset {preset}"), format!("--preset {preset} --probe-budget 100")];
        let mut rows = [const { [const { Vec::new() }; 5] }; 3];
        for _ in 0..ROUNDS {
            let bare = timed()?;
            for (flags, row) in ways.iter().zip(&mut rows) {
                let record = format!("exec \"$DAWDLE\" record --no-payloads {flags} -p {}", server.0.id());
                let mut recorder = Started(shell(&record).stderr(Stdio::piped()).spawn()?);
                BufReader::new(recorder.0.stderr.as_mut().context("no pipe")?).read_line(&mut String::new())?;
                let [elapsed, cpu] = timed()?;
                drop(recorder);
                let stats: Value = serde_json::from_str(&output(&mut shell("\"$DAWDLE\" stats --json"))?)?;
                let number = |at: &str| stats.pointer(at).and_then(Value::as_f64).unwrap_or(0.0);
                let figures = [
                    elapsed / bare[0],
                    cpu / bare[1],
                    (number("/overhead/recorder_ns") - number("/overhead/setup_ns")) / 1e9 / bare[1],
                    number("/probes/cost_ns") / number("/probes/hits").max(1.0),
                    100.0 * number("/probes/skipped_ns") / number("/duration_ns"),
                ];
                row.iter_mut().zip(figures).for_each(|(column, figure)| column.push(figure));
            }
        }
        for (flags, row) in ways.iter().zip(&mut rows) {
            let [time, cpu, own, hit, skipped] = row.each_mut().map(|column| median(column));
            println!("| `{load}` | {flags} | {time:.2} | {cpu:.2} | {own:.2} | {hit:.0} | {skipped:.0}% |");
        }
    }
    Ok(())
}
