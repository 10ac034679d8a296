//! What HTTP's versions and gateways have in common.

use std::hash::BuildHasher;

use dawdle_events::Reply;
use dawdle_profile::Trace;
use rustc_hash::FxBuildHasher;

use crate::{
    names::{Style, name},
    sockets::protocol::Begin,
};

const LONGEST_METHOD: usize = 12;

pub fn is_method(word: &[u8]) -> bool {
    (3..=LONGEST_METHOD).contains(&word.len()) && word.iter().all(u8::is_ascii_uppercase)
}

/// What a request's head has told so far.
#[derive(Default)]
pub struct Head<'a> {
    pub method: &'a [u8],
    pub target: &'a [u8],
    pub traceparent: &'a [u8],
    /// The target goes on.
    pub is_cut: bool,
}

impl Head<'_> {
    pub fn begin(&self, key: u32) -> Begin {
        let method = if is_method(self.method) { self.method } else { b"HTTP" };
        // A CONNECT names a host, and no path.
        let is_path = self.target.starts_with(b"/") || self.target.starts_with(b"http");
        let text = if is_path && method != b"CONNECT" { [method, b" ", self.target].concat() } else { method.into() };
        Begin {
            key,
            name: name(&text, self.is_cut, Style::Url).into(),
            target: target_of(&text),
            trace: trace(self.traceparent),
            is_stream: false,
        }
    }
}

/// See [`Begin::target`].
pub fn target_of(method_and_target: &[u8]) -> u64 {
    FxBuildHasher.hash_one(method_and_target) | 1
}

pub fn reply(status: &[u8]) -> Reply {
    Reply::new(status, status.starts_with(b"5"))
}

pub fn is_event_stream(content_type: &[u8]) -> bool {
    content_type.starts_with(b"text/event-stream")
}

fn trace(traceparent: &[u8]) -> Option<Trace> {
    let mut fields = str::from_utf8(traceparent).ok()?.trim().split('-').skip(1);
    let mut number = |digits: usize| {
        let text = fields.next().filter(|text| text.len() == digits)?;
        u128::from_str_radix(text, 16).ok().filter(|&number| number != 0)
    };
    Some(Trace { id: number(32)?.to_be_bytes(), span: (number(16)? as u64).to_be_bytes() })
}
