//! Where fetched debug files are kept.

use std::{
    env,
    path::{Path, PathBuf},
};

use crate::hex;

/// The cache that gdb and elfutils use too.
pub fn cache_folder() -> Option<PathBuf> {
    let folder = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let caches = || folder("XDG_CACHE_HOME").or_else(|| Some(folder("HOME")?.join(".cache")));
    folder("DEBUGINFOD_CACHE_PATH").or_else(|| Some(caches()?.join("debuginfod_client")))
}

pub(crate) fn cached_path(cache: &Path, build_id: &[u8]) -> PathBuf {
    cache.join(hex(build_id)).join("debuginfo")
}
