//! Thread-local variables that have an activity, or lead to one.

use dawdle_elf::{ElfFile, GoLabels, TlsAccess};

const OTEL_VARIABLE: &str = "otel_thread_ctx_v1";

/// What a thread-local variable holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holds {
    Id64,
    Id32,
    /// A pointer to an OpenTelemetry thread context.
    OtelContext,
    /// The running goroutine.
    Goroutine(GoLabels),
}

/// A variable that an engine reads with each event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Variable {
    pub holds: Holds,
    /// The module whose block it is in, and the size of an entry in the vector of blocks; else it is by the thread pointer.
    pub block: Option<(u16, u8)>,
    pub offset: i32,
}

/// The variables that a file defines. `named` is one that the user has said has an activity.
pub(crate) fn variables_in(file: &std::sync::Arc<ElfFile>, named: Option<&str>) -> Vec<(Holds, TlsAccess)> {
    let named = named.and_then(|name| file.tls_variable(name)).and_then(|variable| match variable.len {
        8 => Some((Holds::Id64, variable.access)),
        4 => Some((Holds::Id32, variable.access)),
        _ => None,
    });
    let otel = file.exported_tls_variable(OTEL_VARIABLE).map(|variable| (Holds::OtelContext, variable.access));
    let go = file.go_labels().map(|labels| (Holds::Goroutine(labels), TlsAccess::Offset(labels.g.into())));
    [named, otel, go].into_iter().flatten().collect()
}
