//! What a thread works for.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Activity {
    #[default]
    None,
    /// It could not be read.
    Unknown,
    /// It belongs to its process.
    Id(u64),
    /// An OpenTelemetry trace.
    Trace([u8; 16]),
}

impl Activity {
    /// 0 is none.
    pub fn from_id(id: u64) -> Activity {
        if id == 0 { Activity::None } else { Activity::Id(id) }
    }

    /// In decimal, or for a trace 32 hex digits.
    pub fn text(self) -> Option<String> {
        match self {
            Activity::None | Activity::Unknown => None,
            Activity::Id(id) => Some(id.to_string()),
            Activity::Trace(id) => Some(format!("{:032x}", u128::from_be_bytes(id))),
        }
    }
}
