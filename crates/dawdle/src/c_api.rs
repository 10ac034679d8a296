//! The functions of `include/dawdle.h`.
#![allow(unsafe_code)]

use std::{ffi::c_char, slice};

use crate::{
    journal::{MAX_NAME_BYTES, kind},
    writer,
};

#[unsafe(no_mangle)]
extern "C" fn dawdle_set_activity(id: u64) {
    writer::set_activity(id);
}

#[unsafe(no_mangle)]
extern "C" fn dawdle_activity() -> u64 {
    writer::activity()
}

/// # Safety
/// `name` is null, or can be read up to a NUL or for [`MAX_NAME_BYTES`] bytes.
#[unsafe(no_mangle)]
unsafe extern "C" fn dawdle_begin(id: u64, name: *const c_char) {
    writer::record(kind::BEGIN, id, move || {
        if name.is_null() {
            return &[];
        }
        // SAFETY: `strnlen` stops where the caller's promise does.
        unsafe { slice::from_raw_parts(name.cast(), libc::strnlen(name, MAX_NAME_BYTES)) }
    });
}

#[unsafe(no_mangle)]
extern "C" fn dawdle_end(id: u64) {
    writer::record(kind::END, id, || &[]);
}
