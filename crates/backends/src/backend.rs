//! What a sender needs of a kind of server.

use std::{io, time::Duration};

use dawdle_analysis::View;

use crate::delivery::payloads::{Body, Payloads};

pub trait Backend: Send + 'static {
    /// In logs and metrics, and of its folder in the spool.
    const NAME: &'static str;
    type Label;

    /// Makes requests of what follows the first `done` events.
    fn pack(&mut self, view: &View, done: usize, payloads: &mut Payloads<Self::Label>) -> io::Result<()>;

    fn post(&mut self, label: &Self::Label, body: Body<'_>) -> Outcome;

    /// How many events need never be sent again once this request is settled. Where a repeat does no harm, none.
    fn done_after(_label: &Self::Label) -> usize {
        0
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Outcome {
    Taken {
        warning: Option<String>,
    },
    /// Wholly or in part, and it must not be sent again.
    Refused(String),
    /// What is left is to be packed anew, and sent at once.
    Repack(String),
    Retry {
        why: String,
        not_before: Option<Duration>,
        must_repack: bool,
    },
}
