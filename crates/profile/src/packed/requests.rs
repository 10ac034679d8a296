//! The requests that were kept. A busy server has about one for each event, and most views need few or none.

use std::{ops::Deref, sync::OnceLock};

use crate::{
    file::wire::{Put, Take},
    model::request::Request,
};

/// As a slice they are in order of start, and take five times the memory.
#[derive(Debug, Default)]
pub struct Requests {
    /// The fields of each as in the file, as counted bytes.
    records: Vec<u8>,
    len: usize,
    last_start_ns: u64,
    scratch: Vec<u8>,
    unpacked: OnceLock<Vec<Request>>,
}

impl Requests {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// In any order, which takes no memory.
    pub fn unordered(&self) -> impl Iterator<Item = Request> {
        let (mut records, mut last_start_ns) = (Take(&self.records), 0);
        std::iter::from_fn(move || {
            // The ids were checked when the file was read.
            let request = Request::take(&mut Take(records.bytes()?), last_start_ns, usize::MAX)?;
            last_start_ns = request.start_ns;
            Some(request)
        })
    }

    pub(crate) fn bytes(&self) -> usize {
        self.records.capacity()
    }

    pub(crate) fn push(&mut self, request: &Request) {
        self.scratch.clear();
        request.put(&mut Put(&mut self.scratch), self.last_start_ns);
        Put(&mut self.records).bytes(&self.scratch);
        (self.len, self.last_start_ns) = (self.len + 1, request.start_ns);
    }
}

impl FromIterator<Request> for Requests {
    fn from_iter<I: IntoIterator<Item = Request>>(all: I) -> Self {
        let mut requests = Requests::default();
        all.into_iter().for_each(|request| requests.push(&request));
        requests
    }
}

impl Deref for Requests {
    type Target = [Request];

    fn deref(&self) -> &[Request] {
        self.unpacked.get_or_init(|| {
            let mut requests = Vec::from_iter(self.unordered());
            requests.sort_unstable_by_key(|request| (request.start_ns, request.pid, request.activity));
            requests
        })
    }
}

impl<'a> IntoIterator for &'a Requests {
    type Item = &'a Request;
    type IntoIter = std::slice::Iter<'a, Request>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}
