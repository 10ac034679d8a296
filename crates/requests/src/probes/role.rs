//! What a rule does to a request.

/// What it means when a probe is hit. At one place, they apply in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    EndTransaction,
    End,
    Pause,
    BeginTransaction,
    /// What the thread begins next is no request, but a part of one that has been counted.
    Skip,
    Begin,
    Resume,
    /// Each outermost call is one.
    Request,
}

pub(super) const ROLES: [(&str, Role); 8] = [
    ("request", Role::Request),
    ("begin", Role::Begin),
    ("end", Role::End),
    ("resume", Role::Resume),
    ("pause", Role::Pause),
    ("skip", Role::Skip),
    ("begin-transaction", Role::BeginTransaction),
    ("end-transaction", Role::EndTransaction),
];

impl Role {
    pub(crate) fn word(self) -> &'static str {
        ROLES.iter().find(|(_, role)| *role == self).map_or("", |(word, _)| word)
    }
}
