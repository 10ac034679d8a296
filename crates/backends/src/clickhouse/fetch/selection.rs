//! What to fetch, as conditions in SQL.

use std::{io, ops::Range};

use crate::clickhouse::wire::literals;

/// A server takes a query of 256 KiB.
pub(super) const IDS_IN_A_QUERY: usize = 8000;

/// What to fetch. An empty list of services or hosts stands for all.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub services: Vec<String>,
    pub hosts: Vec<String>,
    /// Keys and values, all of which an event must have.
    pub labels: Vec<(String, String)>,
    /// The keys of labels that stay on the events. Each makes the sums less coarse.
    pub kept_labels: Vec<String>,
    /// Nanoseconds since 1970. An agent's profile that reaches into it is taken whole.
    pub during: Range<u64>,
}

impl Selection {
    /// Conditions on a table that has `service` and `labels`, each after an `AND`.
    pub(super) fn of_owners(&self) -> String {
        let services = (!self.services.is_empty()).then(|| format!(" AND service IN ({})", literals(&self.services)));
        let has =
            |(key, value): &(String, String)| format!(" AND has(labels, {})", literals(&[format!("{key}={value}")]));
        services.into_iter().chain(self.labels.iter().map(has)).collect()
    }
}

pub(super) fn within(most: usize, found: usize, what: &str) -> io::Result<()> {
    match found <= most {
        true => Ok(()),
        false => Err(io::Error::new(io::ErrorKind::QuotaExceeded, format!("that is more than {most} {what}"))),
    }
}

pub(super) fn list(ids: impl IntoIterator<Item = u64>) -> String {
    Vec::from_iter(ids.into_iter().map(|id| id.to_string())).join(",")
}
