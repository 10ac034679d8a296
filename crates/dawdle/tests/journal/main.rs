//! Calls the library and reads its journal back.
#![cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]

mod futures;
mod linking;
mod processes;
mod reader;
mod records;
mod threads;
#[cfg(feature = "tower")]
mod tower_layer;
#[cfg(feature = "tracing")]
mod tracing_layer;

use std::{any::type_name_of_val, env, process::Command};

/// What `Request::begin` gives first in a process.
const FIRST_GENERATED_ID: u64 = 1_000_000_000_000;

/// Runs the calling test again in a process of its own, where its thread is the first to take a ring.
fn in_new_process(test: impl FnOnce()) {
    const MARK: &str = "DAWDLE_TEST_IS_ALONE";
    if env::var_os(MARK).is_some() {
        return test();
    }
    let name = type_name_of_val(&test).trim_start_matches("journal::").trim_end_matches("::{{closure}}");
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", name, "--nocapture"]).env(MARK, "1").env_remove(dawdle::journal::SOCKET_VARIABLE);
    let output = command.output().unwrap();
    let has_passed = output.status.success() && String::from_utf8_lossy(&output.stdout).contains(" 1 passed");
    assert!(has_passed, "{}: {}", output.status, String::from_utf8_lossy(&output.stderr));
}
