//! The backends that there are.

use crate::{clickhouse::ClickHouse, otlp::Otlp};

/// A server that profiles are sent to.
pub enum Destination {
    Otlp(Otlp),
    ClickHouse(ClickHouse),
}
