//! ClickHouse servers of a test's own.

use std::{
    fs,
    net::{SocketAddr, TcpListener},
    path::Path,
    sync::atomic::{AtomicU8, Ordering::Relaxed},
};

use dawdle_backends::{ClickHouse, Destination};

use super::SECRET;
use crate::harness::{Lab, Running, eventually, skip};

const SERVER: &str = "/usr/sbin/clickhouse-server";

pub struct Cluster<'a> {
    lab: &'a Lab,
    /// Each shard's HTTP address, and the line that starts it.
    shards: Vec<(SocketAddr, String)>,
    running: Vec<Option<Running>>,
}

pub fn lab() -> Option<Lab> {
    if Path::new(SERVER).exists() { Lab::without_root(&["curl"]) } else { skip("clickhouse-server") }
}

/// On a loopback address that nothing else uses, so that the ports stay free while a server is down.
pub fn free_addresses<const N: usize>() -> [SocketAddr; N] {
    static NEXT: AtomicU8 = AtomicU8::new(2);
    let [low, high, ..] = std::process::id().to_le_bytes();
    let host = [127, high, low, NEXT.fetch_add(1, Relaxed)];
    [(); N].map(|()| TcpListener::bind(SocketAddr::from((host, 0))).unwrap()).map(|taken| taken.local_addr().unwrap())
}

impl<'a> Cluster<'a> {
    /// One or two shards, named `fleet`, without tables. The user `default` has the password in the file `password`.
    pub fn start(lab: &'a Lab, shards: usize) -> Cluster<'a> {
        let [first, first_native, second, second_native] = free_addresses();
        let addresses = &[(first, first_native), (second, second_native)][..shards];
        let shard = |(_, native): &(_, SocketAddr)| {
            let (host, port) = (native.ip(), native.port());
            format!(
                "<shard><replica><host>{host}</host><port>{port}</port><password>{SECRET}</password></replica></shard>"
            )
        };
        let fleet = String::from_iter(addresses.iter().map(shard));
        let configure = |(number, (http, native)): (usize, &(SocketAddr, SocketAddr))| {
            let (host, http_port, native_port) = (http.ip(), http.port(), native.port());
            let config = format!(
                "<yandex><logger><level>warning</level><log>shard{number}.log</log></logger><path>shard{number}/</path>\
                 <listen_host>{host}</listen_host><http_port>{http_port}</http_port><tcp_port>{native_port}</tcp_port>\
                 <mark_cache_size>5368709120</mark_cache_size><timezone>Asia/Tokyo</timezone>\
                 <remote_servers><fleet>{fleet}</fleet></remote_servers>\
                 <users_config>shard{number}.xml</users_config><quotas><default/></quotas>\
                 <profiles><default><connect_timeout_with_failover_ms>5000</connect_timeout_with_failover_ms></default>\
                 <reader><readonly>1</readonly></reader></profiles><users>{}{}</users></yandex>",
                user("default"),
                user("reader")
            );
            fs::write(lab.path(&format!("shard{number}.xml")), config).unwrap();
            (*http, format!("{SERVER} --config-file=shard{number}.xml >shard{number}.out 2>&1"))
        };
        Cluster::of(lab, addresses.iter().enumerate().map(configure).collect())
    }

    /// Today's engine, as one shard. `python` has chdb.
    pub fn embedded(lab: &'a Lab, python: &str) -> Cluster<'a> {
        let [http] = free_addresses();
        let line = format!("{python} $PROGRAMS/../backends/embedded.py {} {} >shard0.out 2>&1", http.ip(), http.port());
        Cluster::of(lab, vec![(http, line)])
    }

    fn of(lab: &'a Lab, shards: Vec<(SocketAddr, String)>) -> Cluster<'a> {
        fs::write(lab.path("password"), format!("{SECRET}\n")).unwrap();
        let mut cluster = Cluster { lab, running: shards.iter().map(|_| None).collect(), shards };
        cluster.revive();
        cluster
    }

    pub fn kill(&mut self, shard: usize) {
        self.running[shard] = None;
    }

    /// Starts those that are down.
    pub fn revive(&mut self) {
        for ((_, line), running) in self.shards.iter().zip(&mut self.running) {
            running.get_or_insert_with(|| self.lab.spawn(line));
        }
        for (address, _) in &self.shards {
            eventually("ClickHouse answers", || {
                self.lab.attempt(&format!("curl -s --noproxy '*' {address}")).stdout == "Ok.\n"
            });
        }
    }

    pub fn with_tables(self) -> Self {
        for shard in 0..self.shards.len() {
            self.lab.run(&format!("dawdle schema --apply --cluster fleet {}", self.flags(shard)));
        }
        self
    }

    pub fn address(&self, shard: usize) -> SocketAddr {
        self.shards[shard].0
    }

    pub fn flags(&self, shard: usize) -> String {
        format!("--clickhouse-url http://{} --clickhouse-password-file password", self.address(shard))
    }

    /// The first shard's answer, with tabs between the columns.
    pub fn ask(&self, query: &str) -> String {
        fs::write(self.lab.path("query"), query).unwrap();
        let curl = format!(
            "curl -s --noproxy '*' --fail-with-body -u default:{SECRET} --data-binary @query {}",
            self.address(0)
        );
        let done = self.lab.attempt(&curl);
        assert_eq!(done.status, Some(0), "{query}: {}", done.stdout);
        done.stdout
    }

    pub fn fetch(&self, arguments: &str) {
        self.lab.run(&format!("dawdle fetch {} {arguments}", self.flags(0)));
    }
}

fn user(name: &str) -> String {
    format!(
        "<{name}><password>{SECRET}</password><networks><ip>127.0.0.0/8</ip></networks><profile>{name}</profile>\
         <quota>default</quota></{name}>"
    )
}

pub fn destination(lab: &Lab, address: SocketAddr) -> Destination {
    let (endpoint, database) = (format!("http://{address}").parse().unwrap(), "dawdle".parse().unwrap());
    Destination::ClickHouse(ClickHouse::new(&endpoint, database, "default", Some(&lab.path("password")), None).unwrap())
}
