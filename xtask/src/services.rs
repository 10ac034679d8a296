//! What reading sockets and Python's frames cost saturated servers.

use std::{
    fs,
    io::{BufRead, BufReader},
    net::{TcpListener, TcpStream},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread::sleep,
    time::Duration,
};

use anyhow::{Context, ensure};
use serde_json::Value;

use crate::tools::{Started, binary, chosen, find, is_root, median, output, shell};

#[derive(Clone, Copy, PartialEq, Debug, clap::ValueEnum)]
enum Server {
    Postgres,
    Redis,
    Nginx,
    Asyncio,
}

#[derive(clap::Args)]
pub struct Options {
    /// [default: all]
    #[arg(long)]
    server: Vec<Server>,
    #[arg(long, default_value_t = 9)]
    rounds: usize,
    /// The Python that is measured
    #[arg(long, default_value = "/usr/bin/python3")]
    python: PathBuf,
    /// The dawdle to measure [default: a tuned build]
    #[arg(long)]
    dawdle: Option<PathBuf>,
}

const AS_POSTGRES: &str = "setpriv --reuid postgres --regid postgres --clear-groups";
const NGINX: &str = "daemon off; pid pid; events {} http { access_log off; keepalive_requests 1000000000; \
                     server { listen 127.0.0.1:PORT; return 200 ok; } }";

impl Server {
    /// Lines of `sh`: the server, and a load that prints its rate. `$1` is the repository, and `$2` is Python.
    fn lines(self) -> [String; 2] {
        let wrk = "wrk -t1 -c16 -d2s http://127.0.0.1:PORT/items/7 | awk '/Requests.sec/ { print $2 }'";
        match self {
            Server::Postgres => [
                format!(
                    "bin=$(ls -d /usr/lib/postgresql/*/bin | tail -1); {AS_POSTGRES} $bin/initdb -N -A trust data; \
                     exec {AS_POSTGRES} $bin/postgres -F -D data -k . -h 127.0.0.1 -p PORT"
                ),
                "pgbench -h 127.0.0.1 -p PORT -U postgres -n -S -M prepared -c 4 -T 2 postgres | awk '/^tps/ { print $3 }'"
                    .into(),
            ],
            Server::Redis => [
                "exec redis-server --bind 127.0.0.1 --port PORT --save ''".into(),
                "redis-benchmark -p PORT -t get -n 200000 --csv | awk -F'\"' '/^\"GET/ { print $4 }'".into(),
            ],
            Server::Nginx => {
                [format!("echo '{NGINX}' > conf; exec /usr/sbin/nginx -e stderr -p . -c conf"), wrk.into()]
            }
            Server::Asyncio => ["exec \"$2\" \"$1/benches/overhead/server.py\" PORT".into(), wrk.into()],
        }
    }
}

pub fn run(root: &Path, options: &Options) -> anyhow::Result<()> {
    ensure!(is_root(), "this needs root");
    let dawdle = binary(root, options.dawdle.as_deref())?;
    println!(
        "| server | requests a second | `--no-payloads` | dawdle | sockets add | file | py-spy |\n|---|--:|--:|--:|--:|--:|--:|"
    );
    chosen(&options.server).iter().try_for_each(|&server| measure(server, root, &dawdle, options))?;
    let folder = tempfile::tempdir()?;
    let walk_ns = |depth: u32| -> anyhow::Result<f64> {
        let line =
            format!("\"$3\" record -q -F 5000 -- \"$2\" \"$1/benches/overhead/deep.py\" {depth}; \"$3\" stats --json");
        let stats: Value = serde_json::from_str(&shell(&line, folder.path(), &[root, &options.python, &dawdle])?)?;
        Ok(stats["overhead"]["interrupt_ns"].as_f64().context("no cost")?
            / stats["samples"].as_f64().context("no samples")?)
    };
    let mut added = (0..3).map(|_| Ok(walk_ns(50)? - walk_ns(0)?)).collect::<anyhow::Result<Vec<_>>>()?;
    println!("\n50 Python functions add {:.1} µs to a sample.", median(&mut added) / 1000.0);
    Ok(())
}

/// Each figure is the median of its rounds' ratios of time.
fn measure(server: Server, root: &Path, dawdle: &Path, options: &Options) -> anyhow::Result<()> {
    let (folder, port) = (tempfile::tempdir()?, TcpListener::bind("127.0.0.1:0")?.local_addr()?.port());
    fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o777))?;
    let [serve, load] = server.lines().map(|line| line.replace("PORT", &port.to_string()));
    let mut start = Command::new("sh");
    start.args(["-ec", &serve, "sh"]).arg(root).arg(&options.python).current_dir(folder.path());
    let process = Started(start.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?);
    let is_up = |_| TcpStream::connect(("127.0.0.1", port)).inspect_err(|_| sleep(Duration::from_millis(100))).is_ok();
    ensure!((0..100).any(is_up), "{server:?} did not start");
    if server == Server::Postgres {
        sleep(Duration::from_secs(1));
        output(Command::new("pgbench").args([
            "-iq",
            "-h",
            "127.0.0.1",
            "-U",
            "postgres",
            "-p",
            &port.to_string(),
            "postgres",
        ]))?;
    }
    let (pid, rate) =
        (process.0.id().to_string(), || anyhow::Ok(shell(&load, folder.path(), &[])?.trim().parse::<f64>()?));
    let recorded = |flags: &[&str]| {
        let mut command = Command::new(dawdle);
        let mut recorder = Started(
            command
                .args(["record", "-p", &pid])
                .args(flags)
                .current_dir(folder.path())
                .stderr(Stdio::piped())
                .spawn()?,
        );
        BufReader::new(recorder.0.stderr.as_mut().context("no pipe")?).read_line(&mut String::new())?;
        // The first walks fill the tables.
        rate().and_then(|_| rate())
    };
    let spied = || {
        let mut spy = find("py-spy", "py-spy")?;
        spy.args(["record", "-r", "999", "-o", "spied", "-p", &pid]).current_dir(folder.path());
        let _spy = Started(spy.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?);
        sleep(Duration::from_millis(300));
        rate()
    };
    let mut columns: [Vec<f64>; 5] = Default::default();
    for _ in 0..options.rounds {
        let (alone, without, with) = (rate()?, recorded(&["--no-payloads"])?, recorded(&[])?);
        let spy = if server == Server::Asyncio { spied().unwrap_or(f64::NAN) } else { f64::NAN };
        columns
            .iter_mut()
            .zip([alone, alone / without, alone / with, without / with, alone / spy])
            .for_each(|(column, value)| column.push(value));
    }
    let ([alone, without, with, added, spy], bytes) =
        (columns.map(|mut column| median(&mut column)), fs::metadata(folder.path().join("profile.dawdle"))?.len());
    let spy = if spy.is_nan() { String::new() } else { format!("{spy:.2}") };
    println!("| {server:?} | {alone:.0} | {without:.2} | {with:.2} | {added:.2} | {} kB | {spy} |", bytes / 1000);
    Ok(())
}
