//! What the agent is to do. `docs/reference/agent.md` explains each setting.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use dawdle_backends::MakeFolder;
use dawdle_capture::Settings;

/// The log's target for a warning that is laid out on several lines.
pub const MULTILINE: &str = "dawdle_agent::multiline";

pub struct Config {
    /// Its frequency is the flight recorder's, if that is on.
    pub recording: Settings,
    pub reads_debug_info: bool,
    pub labels: Vec<(String, String)>,
    pub metrics: Option<SocketAddr>,

    pub output: PathBuf,
    pub make_folder: MakeFolder,
    /// That of the profiles in the folder.
    pub frequency: u32,
    pub rotate_every: Duration,
    pub max_size: u64,
    pub max_age: Duration,

    pub slower_than: Option<Duration>,
    pub flight_ignore: Vec<String>,
    pub flight_window: Duration,
    pub flight_pause: Duration,

    pub spool: PathBuf,
    pub spool_max_size: u64,
}
