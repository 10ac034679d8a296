//! The protocols that are understood. Each is a pure function of bytes, and is the same for a server and its client.

mod fastcgi;
mod hpack;
mod http1;
mod http2;
mod memcached;
mod mysql;
mod postgres;
mod redis;
mod uwsgi;
pub(super) mod web;

use super::protocol::{Protocol, Side};

type Recognise = fn(Side, &[u8]) -> Option<Box<dyn Protocol>>;

/// Each looks at the first bytes of a turn. The stricter come first.
pub const PROTOCOLS: [Recognise; 8] = [
    http1::recognise,
    redis::recognise,
    postgres::recognise,
    fastcgi::recognise,
    uwsgi::recognise,
    memcached::recognise,
    mysql::recognise,
    http2::recognise,
];
