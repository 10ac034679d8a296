//! From what the programs write of files, sockets and cgroups to evidence and transfers.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use dawdle_events::{Evidence, Position, Role, Throttling, Transfer};
use dawdle_profile::SubjectKind;
use zerocopy::FromBytes;

use super::abi::{self, family, size, subject, transfer};

pub fn evidence(bytes: &[u8]) -> Evidence {
    let Ok((details, rest)) = abi::Details::read_from_prefix(bytes) else { return Evidence::default() };
    let names = rest.as_chunks::<{ size::NAME_BYTES }>().0;
    let (own, rest) = names.split_at_checked(details.subject_names.into()).unwrap_or_default();
    let (subject, name) = match (details.subject, own) {
        (subject::FUTEX, _) => (SubjectKind::Futex, String::new()),
        (subject::SERVER, [name]) => (SubjectKind::Server, address(name).unwrap_or_default()),
        (subject::CLIENT, _) => (SubjectKind::Client, String::new()),
        (subject::LISTENER, _) => (SubjectKind::Listener, String::new()),
        (subject::PAIR | subject::PIPE, _) => (SubjectKind::Pipe, String::new()),
        // The mount that it is in may be anywhere.
        (subject::FILE, _) => (SubjectKind::File, path(own)),
        (subject::EVENTS, _) => (SubjectKind::Events, String::new()),
        _ => (SubjectKind::Unknown, String::new()),
    };
    let throttling = (details.throttled_ns > 0).then(|| {
        let names = &rest[..rest.len().min(details.cgroup_names.into())];
        let cgroup = format!("{}/{}", if names.len() == size::CGROUP_NAMES { "…" } else { "" }, path(names));
        Box::new(Throttling {
            ns: details.throttled_ns,
            cgroup,
            quota_us: details.quota_us,
            period_us: details.period_us,
        })
    });
    Evidence { subject, name, futex: details.futex, held_ns: Some(details.held_ns), throttling }
}

/// `own_time` converts the kernel's times.
pub fn transfer(bytes: &[u8], own_time: impl Fn(u64) -> u64) -> Option<Transfer> {
    let (header, mut rest) = abi::Transfer::read_from_prefix(bytes).ok()?;
    let has = |flag: u8| header.flags & flag != 0;
    let address = if has(transfer::HAS_ADDRESS) { address(rest.split_off(..size::NAME_BYTES)?) } else { None };
    Some(Transfer {
        time: own_time(header.time),
        pid: header.pid,
        tid: header.tid,
        inode: header.inode,
        descriptor: Some(header.descriptor).filter(|&descriptor| descriptor != u32::MAX),
        role: match header.subject {
            subject::CLIENT => Role::Accepted,
            subject::SERVER => Role::Connected,
            _ => Role::Paired,
        },
        address,
        is_write: has(transfer::IS_WRITE),
        length: header.length,
        task: header.task,
        session: has(transfer::IS_PLAINTEXT).then_some(header.arrived),
        arrived: (header.arrived != 0 && !has(transfer::IS_PLAINTEXT)).then(|| own_time(header.arrived)),
        position: if has(transfer::IS_UNIX) { Position::Unix(header.sequence) } else { Position::Tcp(header.sequence) },
        bytes: rest.get(..header.head_bytes as usize + usize::from(header.tail_bytes))?.into(),
        head_bytes: header.head_bytes as usize,
        is_polled: has(transfer::IS_POLLED),
        is_after_loss: has(transfer::IS_AFTER_LOSS),
        is_skipped: has(transfer::IS_SKIPPED),
        is_hidden: has(transfer::IS_HIDDEN),
    })
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into()
}

/// The names come innermost first.
fn path(names: &[[u8; size::NAME_BYTES]]) -> String {
    Vec::from_iter(names.iter().rev().map(|name| text(name))).join("/")
}

/// `10.0.0.5:5432`, a path, or for an accepted socket `port 80`.
fn address(bytes: &[u8]) -> Option<String> {
    let abi::Address { family, port, bytes } = abi::Address::read_from_bytes(bytes).ok()?;
    let host = match family {
        family::INET => IpAddr::from(*bytes.first_chunk::<4>()?),
        family::INET6 => Ipv6Addr::from(*bytes.first_chunk::<16>()?).to_canonical(),
        _ if bytes[0] != 0 => return Some(text(&bytes)),
        _ if bytes[1] != 0 => return Some(format!("@{}", text(&bytes[1..]))),
        _ => return None,
    };
    Some(if host.is_unspecified() { format!("port {port}") } else { SocketAddr::new(host, port).to_string() })
}
