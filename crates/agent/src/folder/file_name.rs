//! The names of an agent's files. Each tells its stretch of time, so that a reader need not open it to know.

use std::{fmt, fs, io, path::Path};

use jiff::{Timestamp, fmt::strtime, tz::Offset};

/// The flight recorder's files repeat what the others have, so they are kept apart in this folder.
pub const FLIGHTS: &str = "flight";

const MS: u64 = 1_000_000;

/// As in `20260301T030000.125Z_60002ms_5f3a9c.dawdle`, with `open` for the length while it is being written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileName {
    /// Since 1970.
    start_ms: u64,
    length_ms: Option<u64>,
    /// Of the folder that it was written in.
    pub tag: u32,
}

impl FileName {
    pub fn open(started_unix_ns: u64, tag: u32) -> FileName {
        FileName { start_ms: started_unix_ns / MS, length_ms: None, tag }
    }

    pub fn closed(self, length_ns: u64) -> FileName {
        FileName { length_ms: Some(length_ns.div_ceil(MS)), ..self }
    }

    pub fn start_unix_ns(self) -> u64 {
        self.start_ms.saturating_mul(MS)
    }

    /// No earlier than its true end. `None` while it is open.
    pub fn end_unix_ns(self) -> Option<u64> {
        self.length_ms.map(|length| length.saturating_add(self.start_ms + 1).saturating_mul(MS))
    }

    fn parse(text: &str) -> Option<FileName> {
        let [start, length, tag] = Vec::from_iter(text.strip_suffix(".dawdle")?.split('_'))[..] else { return None };
        let start = strtime::parse("%Y%m%dT%H%M%S%.fZ", start).ok()?.to_datetime().ok()?;
        let name = FileName {
            start_ms: Offset::UTC.to_timestamp(start).ok()?.as_millisecond().try_into().ok()?,
            length_ms: if length == "open" { None } else { Some(length.strip_suffix("ms")?.parse().ok()?) },
            tag: u32::from_str_radix(tag, 16).ok()?,
        };
        (name.to_string() == text).then_some(name)
    }

    /// Of the regular files in a folder, the oldest first.
    pub fn list(folder: &Path) -> io::Result<Vec<FileName>> {
        let mut names = Vec::new();
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let name = entry.file_name().to_str().and_then(FileName::parse);
            names.extend(name.filter(|_| entry.file_type().is_ok_and(|kind| kind.is_file())));
        }
        names.sort_unstable();
        Ok(names)
    }
}

impl fmt::Display for FileName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let start = Timestamp::from_millisecond(self.start_ms as i64).unwrap_or_default();
        let length = self.length_ms.map_or("open".into(), |ms| format!("{ms}ms"));
        write!(f, "{}_{length}_{:06x}.dawdle", start.strftime("%Y%m%dT%H%M%S%.3fZ"), self.tag)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_very_spelling_is_an_agents() {
        let open = FileName::open(1_772_334_000_120_999_999, 0xa9c);
        assert_eq!(open.closed(60_001_000_001).to_string(), "20260301T030000.120Z_60002ms_000a9c.dawdle");
        for name in [open, open.closed(5)] {
            assert_eq!(FileName::parse(&name.to_string()), Some(name));
        }
        for text in
            ["profile.dawdle", "20260301T030000.120Z_5ms_000a9c (1).dawdle", "20260301T030000Z_5ms_000a9c.dawdle"]
        {
            assert_eq!(FileName::parse(text), None, "{text}");
        }
    }
}
