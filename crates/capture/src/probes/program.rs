//! The BPF side of probes.

use std::os::fd::OwnedFd;

use aya::maps::{MapData, RingBuf};

use crate::bpf::map::Map;

pub(super) const MAX_SITES: usize = 4096;
/// Of the calls whose arguments are kept for their returns.
const MAX_SAVED_CALLS: usize = 16_384;

pub(crate) const MAP_SIZES: [(&str, usize); 5] = [
    ("hits", 8 << 20),
    ("sites", MAX_SITES),
    ("site_numbers", MAX_SITES),
    ("rewinds", 4 * MAX_SITES),
    ("saved_calls", MAX_SAVED_CALLS),
];

/// Those of the program on TLS libraries, which come before the others.
pub(crate) const PLAINTEXT_MAP_SIZES: [(&str, usize); 4] =
    [("tls_sites", 256), ("tls_site_numbers", 256), ("rewinds", 1024), ("saved_calls", MAX_SAVED_CALLS / 4)];

/// The BPF side.
pub(crate) struct ProbeProgram {
    pub parts: Parts,
    pub hits: RingBuf<MapData>,
    pub lost_hits: Map,
}

/// The part of the BPF side that says what a hit reads.
pub struct Parts {
    pub program: OwnedFd,
    pub sites: Map,
    pub site_numbers: Map,
}
