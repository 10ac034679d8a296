//! Section contents that are fetched a page at a time, so that memory follows what is read and not a file's size.

use std::{borrow::Cow, cell::OnceCell, fmt, rc::Rc};

use gimli::{Error, LittleEndian, Reader, ReaderOffsetId};

const PAGE: usize = 8 << 10;

type Fetch = Rc<dyn Fn(usize, &mut [u8]) -> bool>;
type Page = OnceCell<Option<Box<[u8]>>>;

enum Store {
    Whole(Box<[u8]>),
    Paged { len: usize, fetch: Fetch, pages: Box<[Page]> },
}

impl Store {
    fn unfetched(len: usize, fetch: Fetch) -> Rc<Store> {
        Rc::new(Store::Paged { len, fetch, pages: (0..len.div_ceil(PAGE)).map(|_| OnceCell::new()).collect() })
    }

    /// The bytes that lie together from `at` on.
    #[inline]
    fn run(&self, at: usize) -> Option<&[u8]> {
        match self {
            Store::Whole(bytes) => bytes.get(at..),
            Store::Paged { len, fetch, pages } => {
                let page = pages.get(at / PAGE)?.get_or_init(|| {
                    let start = at - at % PAGE;
                    let mut page = vec![0; PAGE.min(len - start)].into_boxed_slice();
                    fetch(start, &mut page).then_some(page)
                });
                page.as_deref()?.get(at % PAGE..)
            }
        }
    }
}

/// A cheaply cloned window on bytes that the caller supplies. Each page is copied once and never changes afterwards.
#[derive(Clone)]
pub struct Bytes {
    store: Rc<Store>,
    start: usize,
    end: usize,
}

/// Bytes and the address that the ELF file gives them.
#[derive(Clone, Debug, Default)]
pub struct Section {
    pub address: u64,
    pub bytes: Bytes,
}

impl Bytes {
    /// `fetch` fills a buffer from an offset, and says whether it could.
    pub fn lazy(len: usize, fetch: impl Fn(usize, &mut [u8]) -> bool + 'static) -> Self {
        Bytes { store: Store::unfetched(len, Rc::new(fetch)), start: 0, end: len }
    }

    /// Lets go of the pages fetched so far.
    pub(crate) fn forget_pages(&mut self) {
        if let Store::Paged { len, fetch, .. } = &*self.store {
            self.store = Store::unfetched(*len, fetch.clone());
        }
    }

    /// Everything from `offset` on.
    pub fn from_offset(&self, offset: usize) -> gimli::Result<Bytes> {
        let mut rest = self.clone();
        rest.skip(offset)?;
        Ok(rest)
    }

    /// The `N` bytes at `offset`.
    pub fn array_at<const N: usize>(&self, offset: usize) -> Option<[u8; N]> {
        let mut array = [0; N];
        self.copy(offset, &mut array).ok()?;
        Some(array)
    }

    /// The little-endian `u32` at `offset`.
    pub fn u32_at(&self, offset: usize) -> Option<u32> {
        self.array_at(offset).map(u32::from_le_bytes)
    }

    /// The little-endian `u64` at `offset`.
    pub fn u64_at(&self, offset: usize) -> Option<u64> {
        self.array_at(offset).map(u64::from_le_bytes)
    }

    /// The NUL-terminated text at `offset`, cut at `limit` bytes.
    pub fn text_at(&self, offset: usize, limit: usize) -> Option<String> {
        let mut text = self.from_offset(offset).ok()?;
        text.end = text.end.min(text.start.saturating_add(limit));
        if let Ok(len) = text.find(0) {
            text.end = text.start + len;
        }
        Some(text.to_string_lossy().ok()?.into_owned())
    }

    #[inline]
    fn copy(&self, offset: usize, mut into: &mut [u8]) -> gimli::Result<()> {
        self.require(offset.saturating_add(into.len()))?;
        let mut at = self.start + offset;
        while !into.is_empty() {
            let run = self.store.run(at).ok_or(Error::Io)?;
            if let Some(enough) = run.get(..into.len()) {
                into.copy_from_slice(enough);
                break;
            }
            let (head, tail) = into.split_at_mut(run.len());
            head.copy_from_slice(run);
            (at, into) = (at + run.len(), tail);
        }
        Ok(())
    }

    #[inline]
    fn require(&self, len: usize) -> gimli::Result<()> {
        if len <= self.len() { Ok(()) } else { Err(Error::UnexpectedEof(self.offset_id())) }
    }
}

impl From<Vec<u8>> for Bytes {
    fn from(bytes: Vec<u8>) -> Self {
        Bytes { start: 0, end: bytes.len(), store: Rc::new(Store::Whole(bytes.into())) }
    }
}

impl Default for Bytes {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl fmt::Debug for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Bytes({}..{})", self.start, self.end)
    }
}

impl Reader for Bytes {
    type Endian = LittleEndian;
    type Offset = usize;

    fn endian(&self) -> LittleEndian {
        LittleEndian
    }

    #[inline]
    fn len(&self) -> usize {
        self.end - self.start
    }

    fn empty(&mut self) {
        self.start = self.end;
    }

    fn truncate(&mut self, len: usize) -> gimli::Result<()> {
        self.require(len)?;
        self.end = self.start + len;
        Ok(())
    }

    fn offset_from(&self, base: &Self) -> usize {
        self.start.wrapping_sub(base.start)
    }

    fn offset_id(&self) -> ReaderOffsetId {
        ReaderOffsetId(self.start as u64)
    }

    fn lookup_offset_id(&self, id: ReaderOffsetId) -> Option<usize> {
        (id.0 as usize).checked_sub(self.start).filter(|&offset| offset <= self.len())
    }

    fn find(&self, byte: u8) -> gimli::Result<usize> {
        let mut at = self.start;
        while at < self.end {
            let run = self.store.run(at).ok_or(Error::Io)?;
            let run = &run[..run.len().min(self.end - at)];
            if let Some(found) = run.iter().position(|&b| b == byte) {
                return Ok(at + found - self.start);
            }
            at += run.len();
        }
        Err(Error::UnexpectedEof(self.offset_id()))
    }

    #[inline]
    fn skip(&mut self, len: usize) -> gimli::Result<()> {
        self.require(len)?;
        self.start += len;
        Ok(())
    }

    fn split(&mut self, len: usize) -> gimli::Result<Self> {
        let mut head = self.clone();
        head.truncate(len)?;
        self.start += len;
        Ok(head)
    }

    fn to_slice(&self) -> gimli::Result<Cow<'_, [u8]>> {
        if let Some(together) = self.store.run(self.start).and_then(|run| run.get(..self.len())) {
            return Ok(together.into());
        }
        let mut copy = vec![0; self.len()];
        self.copy(0, &mut copy)?;
        Ok(copy.into())
    }

    fn to_string(&self) -> gimli::Result<Cow<'_, str>> {
        String::from_utf8(self.to_slice()?.into_owned()).map(Cow::Owned).map_err(|_| Error::BadUtf8)
    }

    fn to_string_lossy(&self) -> gimli::Result<Cow<'_, str>> {
        Ok(String::from_utf8_lossy(&self.to_slice()?).into_owned().into())
    }

    #[inline]
    fn read_slice(&mut self, into: &mut [u8]) -> gimli::Result<()> {
        self.copy(0, into)?;
        self.start += into.len();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    fn counting(len: usize, fetches: Rc<Cell<usize>>) -> Bytes {
        Bytes::lazy(len, move |offset, page| {
            fetches.set(fetches.get() + 1);
            page.iter_mut().zip(offset..).for_each(|(byte, at)| *byte = (at % 251) as u8);
            offset != 3 * PAGE
        })
    }

    #[test]
    fn fetches_only_the_pages_read_and_each_once() {
        let fetches = Rc::new(Cell::new(0));
        let bytes = counting(100 * PAGE, fetches.clone());
        let expected = [PAGE - 2, PAGE - 1, PAGE, PAGE + 1].map(|at| (at % 251) as u8);
        assert_eq!(bytes.array_at(PAGE - 2), Some(expected));
        assert_eq!(bytes.array_at(PAGE - 2), Some(expected));
        assert_eq!(fetches.get(), 2);
    }

    #[test]
    fn a_failed_fetch_or_a_read_past_the_end_is_an_error_and_not_zeros() {
        let bytes = counting(4 * PAGE + 2, Rc::default());
        assert_eq!(bytes.u32_at(3 * PAGE - 2), None);
        assert_eq!(bytes.u32_at(4 * PAGE), None);
        assert_eq!(bytes.u32_at(usize::MAX), None);
        assert!(bytes.array_at::<2>(4 * PAGE).is_some());
    }

    #[test]
    fn text_ends_at_nul_or_the_limit() {
        let bytes = Bytes::from(b"one\0three".to_vec());
        assert_eq!(bytes.text_at(0, 100).unwrap(), "one");
        assert_eq!(bytes.text_at(4, 3).unwrap(), "thr");
        assert_eq!(bytes.text_at(10, 3), None);
    }
}
