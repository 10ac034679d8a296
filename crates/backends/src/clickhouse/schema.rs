//! The tables. A row that is sent twice has the same key and goes to the same shard, where `FINAL` or a merge makes one
//! of the two.

use super::wire::Identifier;

/// Its name and type, and what it holds.
type Column = (&'static str, &'static str);

pub struct Table {
    pub name: &'static str,
    about: &'static str,
    /// In the order in which rows have them.
    columns: &'static [&'static [Column]],
    /// Those of them that an earlier release's table lacks.
    added: &'static [Column],
    key: &'static str,
    shard_by: &'static str,
}

const STARTED: Column = ("started DateTime('UTC')", "when the agent began the profile that the row came in");
const ORIGIN: &[Column] = &[STARTED, ("profile UInt64", "that profile's id"), ("host String", "")];
const OWNER: &[Column] = &[
    ("number UInt32", "tells a profile's rows apart"),
    ("service String", "the label `service`, or else the process's name"),
    ("labels Array(String)", "each as key=value"),
];
const OWNED_KEY: &str = "(service, started, profile, number)";

pub const PROFILES: Table = Table {
    name: "profiles",
    about: "One row for each file of an agent. It is inserted last, so all of the file's other rows are there",
    columns: &[
        ORIGIN,
        &[
            ("start_ns UInt64", "since 1970, like every time_ns"),
            ("duration_ns UInt64", ""),
            ("target String", ""),
            ("kernel String", ""),
            ("engine String", ""),
            ("period_ns UInt64", "between samples"),
            ("has_waits UInt8", ""),
            ("services Array(String)", ""),
            ("service_events Array(UInt64)", "how many events each has"),
            ("lost UInt64", "records, of any service"),
            ("counters Array(String)", "losses by cause, and the agent's cost"),
            ("counter_values Array(UInt64)", ""),
            ("notes Array(String)", "what the agent could not see"),
            ("is_whole UInt8", "0 if the agent was killed, or the file damaged"),
        ],
    ],
    added: &[],
    key: "(started, profile)",
    shard_by: "profile",
};

pub const EVENTS: Table = Table {
    name: "events",
    about: "Samples and waits",
    columns: &[
        ORIGIN,
        OWNER,
        &[
            ("time_ns UInt64", ""),
            ("weight_ns UInt64", "the time that it stands for: sum this"),
            ("pid UInt32", ""),
            ("tid UInt32", ""),
            ("process String", ""),
            ("thread String", ""),
            ("stack UInt64", "an id in stacks, or 0 for no frames"),
            ("stack_end String", "root, or why the stack is cut"),
            ("is_inferred UInt8", ""),
            ("kernel_stack UInt64", ""),
            ("activity String", "an id, a trace id, unknown, or empty"),
            ("request String", "the request's name"),
            ("level String", "of a sample; empty for a wait"),
            ("state String", "of a wait, as is the rest; empty for a sample"),
            ("duration_ns UInt64", ""),
            ("queued_ns UInt64", "the part of weight_ns that was spent waiting for a CPU"),
            ("knows_queued UInt8", ""),
            ("is_idle UInt8", "the rest was a wait for work"),
            ("is_open UInt8", "it outlasted its profile"),
            ("queued_behind String", "the thread that had the CPU"),
            ("waker String", "thread, kernel, timer, irq, unknown, or empty"),
            ("waker_process String", ""),
            ("waker_thread String", ""),
            ("waker_request String", ""),
            ("waker_stack UInt64", ""),
            ("waker_stack_end String", "empty if its stack is not known"),
            ("waker_kernel_stack UInt64", ""),
        ],
    ],
    added: &[],
    key: OWNED_KEY,
    shard_by: "profile",
};

const REQUEST_LINKS: &[Column] = &[
    ("id UInt64", "unique among its agent's requests"),
    ("parent UInt64", "the id of the request on that host whose call it served, or 0"),
    ("status String", "its protocol's"),
    ("trace_id String", "from a W3C traceparent"),
];

pub const REQUESTS: Table = Table {
    name: "requests",
    about: "Those that the agent kept of each name's slowest tenth, and those that were not done",
    columns: &[
        ORIGIN,
        OWNER,
        &[
            ("name String", ""),
            ("time_ns UInt64", "its start"),
            ("latency_ns UInt64", ""),
            ("outcome String", "done, abandoned, open or lost"),
            ("pid UInt32", ""),
            ("activity String", "with profile, pid and its time, this finds its events"),
        ],
        REQUEST_LINKS,
    ],
    added: REQUEST_LINKS,
    key: OWNED_KEY,
    shard_by: "profile",
};

pub const LATENCIES: Table = Table {
    name: "latencies",
    about: "Histograms of all requests that were done",
    columns: &[
        ORIGIN,
        OWNER,
        &[
            ("name String", ""),
            ("buckets_ns Array(UInt64)", "each is within 0.4% of the latencies in it"),
            ("counts Array(UInt64)", ""),
            ("max_ns UInt64", ""),
            ("shared_with String", "own_service or other_services, if a sample had to tell whose requests were whose"),
        ],
    ],
    added: &[],
    key: OWNED_KEY,
    shard_by: "profile",
};

pub const STACKS: Table = Table {
    name: "stacks",
    about: "Each stack, once for each day on which it was seen",
    columns: &[&[
        STARTED,
        ("id UInt64", "a hash of its frames, and so the same on every host"),
        ("frames Array(UInt64)", "ids in frames, root first"),
        ("functions Array(String)", "for queries: the innermost 128, root first, each cut at 256 bytes"),
    ]],
    added: &[],
    key: "id",
    shard_by: "id",
};

const LANGUAGE: &[Column] = &[("language String", "python, java or javascript; native or empty for the rest")];

pub const FRAMES: Table = Table {
    name: "frames",
    about: "Each frame, likewise",
    columns: &[
        &[
            STARTED,
            ("id UInt64", ""),
            ("module String", "the file's path"),
            ("module_kind String", "elf, kernel, jit or other"),
            ("build_id String", "in hex"),
            ("debug_package String", ""),
            ("has_debug_info UInt8", ""),
            ("problem String", "why the file could not be read"),
            ("address UInt64", ""),
            ("function_start UInt64", "0 where unknown"),
            ("functions Array(String)", "with those inlined here, outermost first"),
            ("files Array(String)", ""),
            ("lines Array(UInt32)", ""),
        ],
        LANGUAGE,
    ],
    added: LANGUAGE,
    key: "id",
    shard_by: "id",
};

const TABLES: [Table; 6] = [PROFILES, EVENTS, REQUESTS, LATENCIES, STACKS, FRAMES];

fn definition(&(column, about): &Column) -> String {
    if about.is_empty() { column.into() } else { format!("{column} COMMENT '{}'", about.replace('\'', "\\'")) }
}

impl Table {
    fn columns(&self) -> impl Iterator<Item = &'static Column> + use<> {
        self.columns.iter().copied().flatten()
    }

    /// It names the columns, so that a table may have more.
    pub fn insert(&self, database: &Identifier) -> String {
        let names = Vec::from_iter(self.columns().filter_map(|(column, _)| column.split(' ').next()));
        format!("INSERT INTO {database}.{} ({}) FORMAT RowBinary", self.name, names.join(","))
    }

    fn statements(&self, database: &Identifier, cluster: Option<&Identifier>) -> Vec<String> {
        let Table { name, about, key, shard_by, .. } = self;
        let columns = Vec::from_iter(self.columns().map(|column| format!("    {}", definition(column)))).join(",\n");
        let local = if cluster.is_some() { format!("{name}_local") } else { name.to_string() };
        let stored = format!(
            "/* {about}. */\nCREATE TABLE IF NOT EXISTS {database}.{local} (\n{columns}\n) \
             ENGINE = ReplacingMergeTree PARTITION BY toDate(started) ORDER BY {key}"
        );
        let spread = cluster.map(|cluster| {
            format!(
                "CREATE TABLE IF NOT EXISTS {database}.{name} AS {database}.{local}\n\
                 ENGINE = Distributed({cluster}, {database}, {local}, {shard_by})"
            )
        });
        [stored].into_iter().chain(spread).collect()
    }
}

/// The statements that create the database and its tables. With a cluster, each of its servers needs them.
pub fn schema(database: &Identifier, cluster: Option<&Identifier>) -> Vec<String> {
    let tables = TABLES.iter().flat_map(|table| table.statements(database, cluster));
    [format!("CREATE DATABASE IF NOT EXISTS {database}")].into_iter().chain(tables).collect()
}

/// For each column that a table may lack, a query that counts it and the statement that adds it. Release 18.16 has no
/// `IF NOT EXISTS` for columns.
pub fn migrations(database: &Identifier, is_cluster: bool) -> Vec<(String, String)> {
    let suffixes = &["_local", ""][usize::from(!is_cluster)..];
    let tables = TABLES
        .iter()
        .flat_map(|table| suffixes.iter().map(move |suffix| (format!("{}{suffix}", table.name), table.added)));
    let of_column = |table: &str, column: &Column| {
        let (place, name) = (database.as_literal(), column.0.split(' ').next().unwrap_or_default());
        let query = format!(
            "SELECT count() FROM system.columns WHERE database = {place} AND table = '{table}' AND name = '{name}'"
        );
        (query, format!("ALTER TABLE {database}.{table} ADD COLUMN {}", definition(column)))
    };
    tables.flat_map(|(table, added)| added.iter().map(move |column| of_column(&table, column))).collect()
}
