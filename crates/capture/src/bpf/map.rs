//! Reading and writing BPF maps by their bytes.
#![allow(unsafe_code)]

use std::{
    io,
    os::fd::{AsFd, AsRawFd, BorrowedFd},
};

use aya::maps::{MapData, MapType};
use zerocopy::{FromBytes, Immutable, IntoBytes};

const LOOKUP: libc::c_long = 1;
const UPDATE: libc::c_long = 2;
const DELETE: libc::c_long = 3;
const NEXT_KEY: libc::c_long = 4;

/// The part of `bpf_attr` that commands on one entry use.
#[repr(C)]
struct EntryCommand {
    map: u32,
    padding: u32,
    key: u64,
    value: u64,
    flags: u64,
}

pub struct Map {
    data: MapData,
    key_bytes: usize,
    value_bytes: usize,
}

impl AsFd for Map {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.data.fd().as_fd()
    }
}

impl Map {
    /// `copies` is the number of possible CPUs for a per-CPU map, else 1.
    pub fn new(data: MapData, copies: usize) -> io::Result<Map> {
        let info = data.info().map_err(io::Error::other)?;
        Ok(Map { data, key_bytes: info.key_size() as usize, value_bytes: info.value_size() as usize * copies })
    }

    /// Makes a map to go into an array of maps.
    pub fn create(kind: MapType, key_bytes: usize, value_bytes: usize, entries: usize) -> io::Result<MapData> {
        let shape = aya_obj::Map::new_from_params(kind as u32, key_bytes as u32, value_bytes as u32, entries as u32, 0);
        MapData::create(shape, "grown", None).map_err(io::Error::other)
    }

    /// For an array of maps. When this returns, no program is using the map that it held before.
    pub fn hold(&self, inner: &impl AsFd) -> io::Result<()> {
        self.set(&0u32, &inner.as_fd().as_raw_fd())
    }

    /// For a hash map by `u32`. Entries that come or go meanwhile may be missed or repeated.
    pub fn keys(&self) -> impl Iterator<Item = u32> {
        assert_eq!(self.key_bytes, size_of::<u32>());
        let next = |key: &u32| {
            let mut next = 0u32;
            // SAFETY: this command writes a key, which is a `u32`.
            unsafe { self.command(NEXT_KEY, key.as_bytes(), &raw mut next as u64) }.ok().map(|()| next)
        };
        std::iter::successors(next(&u32::MAX), next)
    }

    pub fn set(
        &self,
        key: &(impl IntoBytes + Immutable),
        value: &(impl IntoBytes + Immutable + ?Sized),
    ) -> io::Result<()> {
        assert_eq!(size_of_val(value), self.value_bytes);
        // SAFETY: the kernel only reads the value, which has the map's size.
        unsafe { self.command(UPDATE, key.as_bytes(), value.as_bytes().as_ptr() as u64) }
    }

    pub fn get(
        &self,
        key: &(impl IntoBytes + Immutable),
        into: &mut (impl IntoBytes + FromBytes + ?Sized),
    ) -> io::Result<()> {
        assert_eq!(size_of_val(into), self.value_bytes);
        // SAFETY: the value is borrowed mutably, has the map's size, and may hold any bytes.
        unsafe { self.command(LOOKUP, key.as_bytes(), into.as_mut_bytes().as_mut_ptr() as u64) }
    }

    pub fn remove(&self, key: &(impl IntoBytes + Immutable)) -> io::Result<()> {
        // SAFETY: this command takes no value.
        unsafe { self.command(DELETE, key.as_bytes(), 0) }
    }

    /// # Safety
    /// `value` must be the address of memory that the command may access as one of the map's values.
    unsafe fn command(&self, command: libc::c_long, key: &[u8], value: u64) -> io::Result<()> {
        assert_eq!(key.len(), self.key_bytes);
        let map = self.data.fd().as_fd().as_raw_fd() as u32;
        let attr = EntryCommand { map, padding: 0, key: key.as_ptr() as u64, value, flags: 0 };
        // SAFETY: `attr` and the key outlive the call, the key has the map's size, and the caller answers for the value.
        let result = unsafe { libc::syscall(libc::SYS_bpf, command, &raw const attr, size_of::<EntryCommand>()) };
        if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
    }
}
