//! Hands the journal to the recorder that launched the process.
#![allow(unsafe_code)]

use std::{
    ffi::{CStr, c_int},
    mem,
};

use super::system::{self, Descriptor};
use crate::journal::SOCKET_VARIABLE;

pub struct RecorderAddress {
    address: libc::sockaddr_un,
    len: usize,
}

#[repr(C)]
struct Rights {
    header: libc::cmsghdr,
    file: c_int,
}

impl RecorderAddress {
    pub fn from_environment() -> Option<RecorderAddress> {
        let variable: [u8; SOCKET_VARIABLE.len() + 1] = const { system::with_nul(SOCKET_VARIABLE) };
        // SAFETY: `variable` ends with a NUL, as does any value. `std::env` would take a lock and allocate.
        let name = unsafe {
            let value = libc::getenv(variable.as_ptr().cast());
            // Whoever starts a set-user-id program chooses its environment, and must not get to read its requests.
            if value.is_null() || libc::getauxval(libc::AT_SECURE) != 0 {
                return None;
            }
            CStr::from_ptr(value).to_bytes()
        };
        let mut address = libc::sockaddr_un { sun_family: libc::AF_UNIX as _, sun_path: [0; _] };
        // The leading NUL makes the address abstract.
        for (slot, &byte) in address.sun_path.get_mut(1..=name.len())?.iter_mut().zip(name) {
            *slot = byte as _;
        }
        let len = mem::offset_of!(libc::sockaddr_un, sun_path) + 1 + name.len();
        (!name.is_empty()).then_some(RecorderAddress { address, len })
    }

    /// Whether the recorder's queue took it.
    pub fn send(&self, file: &Descriptor) -> bool {
        let mut byte = 0u8;
        let mut data = libc::iovec { iov_base: (&raw mut byte).cast(), iov_len: 1 };
        // SAFETY: all zeros are valid for these structures, and what the message points to outlives the call.
        unsafe {
            // A queue of datagrams may hold as few as ten, and one of connections thousands.
            let kind = libc::SOCK_STREAM | libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK;
            let Some(socket) = Descriptor::own(libc::socket(libc::AF_UNIX, kind, 0)) else { return false };
            if libc::syscall(libc::SYS_connect, socket.raw(), &raw const self.address, self.len) != 0 {
                return false;
            }
            let mut rights = Rights { header: mem::zeroed(), file: file.raw() };
            rights.header.cmsg_len = libc::CMSG_LEN(size_of::<c_int>() as u32) as _;
            rights.header.cmsg_level = libc::SOL_SOCKET;
            rights.header.cmsg_type = libc::SCM_RIGHTS;
            let mut message: libc::msghdr = mem::zeroed();
            message.msg_iov = &raw mut data;
            message.msg_iovlen = 1;
            message.msg_control = (&raw mut rights).cast();
            message.msg_controllen = size_of::<Rights>() as _;
            // libc's `connect` and `sendmsg` are cancellation points.
            let flags = libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL;
            libc::syscall(libc::SYS_sendmsg, socket.raw(), &raw const message, flags) == 1
        }
    }
}
