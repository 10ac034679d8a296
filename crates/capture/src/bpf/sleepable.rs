//! Loading the hook on `sys_exit` as a program that may sleep, which aya cannot do for a tracepoint.
#![allow(unsafe_code)]

use std::{
    io,
    os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd},
};

use aya::Btf;
use aya_obj::{Object, btf::BtfKind};

use crate::machine::preflight::{kernel_release, version_of};

/// No earlier kernel lets a tracepoint sleep, and those before 6.3 fail to refuse a program that would.
const OLDEST_KERNEL: (u32, u32) = (7, 0);
pub const PROGRAM: &str = "leaving_kernel";
pub const TRACEPOINT: &str = "sys_exit";
/// In these, and so only on the stack, a read waits for an absent page. The two helpers take the same arguments.
const STACK_READERS: [&str; 2] = ["load_uncached", "load_page"];
const READ_USER: i32 = 112;
const COPY_FROM_USER: i32 = 148;
const CALL: u8 = 0x85;

const PROG_LOAD: libc::c_long = 5;
const RAW_TRACEPOINT_OPEN: libc::c_long = 17;
const BTF_LOAD: libc::c_long = 18;
const TYPE_TRACING: u32 = 26;
const ATTACH_RAW_TRACEPOINT: u32 = 23;
const SLEEPABLE: u32 = 1 << 4;

/// The part of `bpf_attr` that loading a program uses.
#[derive(Default)]
#[repr(C)]
struct LoadProgram {
    kind: u32,
    instruction_count: u32,
    instructions: u64,
    licence: u64,
    log: [u64; 2],
    kernel_version: u32,
    flags: u32,
    name: [u8; 16],
    device: u32,
    attach_kind: u32,
    types: u32,
    function_bytes: u32,
    functions: u64,
    function_count: u32,
    line_bytes: u32,
    lines: u64,
    line_count: u32,
    tracepoint_type: u32,
}

/// It is attached for as long as this lives.
pub struct Sleepable {
    _link: OwnedFd,
}

impl Sleepable {
    /// `maps` are those that the object's other programs were loaded with, by name.
    pub fn attach(object: &[u8], maps: &[(String, RawFd)], kernel_types: &Btf) -> io::Result<Sleepable> {
        if version_of(&kernel_release()) < OLDEST_KERNEL {
            return Err(io::ErrorKind::Unsupported.into());
        }
        let mut object = Object::parse(object).map_err(io::Error::other)?;
        let features = aya::features().btf().ok_or(io::ErrorKind::Unsupported)?;
        let types = object.fixup_and_sanitize_btf(features).map_err(io::Error::other)?.map(Btf::to_bytes);
        let types = types.ok_or(io::ErrorKind::Unsupported)?;
        // SAFETY: the attributes are the types' address, no log, and the types' length.
        let types = unsafe { open(BTF_LOAD, &[types.as_ptr() as u64, 0, types.len() as u64]) }?;
        link(&mut object, maps, kernel_types)?;

        let program = object.programs.get(PROGRAM).and_then(|program| object.functions.get(&program.function_key()));
        let program = program.ok_or(io::ErrorKind::NotFound)?;
        let functions = program.func_info.func_info_bytes();
        let tracepoint = kernel_types.id_by_type_name_kind(&format!("btf_trace_{TRACEPOINT}"), BtfKind::Typedef);
        let load = LoadProgram {
            kind: TYPE_TRACING,
            instruction_count: program.instructions.len() as u32,
            instructions: program.instructions.as_ptr() as u64,
            licence: object.license.as_ptr() as u64,
            flags: SLEEPABLE,
            name: std::array::from_fn(|at| PROGRAM.as_bytes().get(at).copied().unwrap_or(0)),
            attach_kind: ATTACH_RAW_TRACEPOINT,
            types: types.as_raw_fd() as u32,
            function_bytes: program.func_info_rec_size as u32,
            functions: functions.as_ptr() as u64,
            function_count: program.func_info.len() as u32,
            tracepoint_type: tracepoint.map_err(io::Error::other)?,
            ..LoadProgram::default()
        };
        // SAFETY: each address in `load` is of something that outlives the call, with its own length beside it.
        let program = unsafe { open(PROG_LOAD, &load) }?;
        // SAFETY: the attributes are no name, since the program has its tracepoint, and an open descriptor.
        let link = unsafe { open(RAW_TRACEPOINT_OPEN, &[0, program.as_raw_fd() as u64]) }?;
        Ok(Sleepable { _link: link })
    }
}

fn link(object: &mut Object, maps: &[(String, RawFd)], kernel_types: &Btf) -> io::Result<()> {
    object.relocate_btf(kernel_types).map_err(io::Error::other)?;
    let readers = object.functions.values_mut().filter(|function| STACK_READERS.contains(&function.name.as_str()));
    for instruction in readers.flat_map(|function| &mut function.instructions) {
        if (instruction.code, instruction.src_reg(), instruction.imm) == (CALL, 0, READ_USER) {
            instruction.imm = COPY_FROM_USER;
        }
    }
    let definitions = std::mem::take(&mut object.maps);
    let maps = maps.iter().filter_map(|(name, fd)| Some((name.as_str(), *fd, definitions.get(name)?)));
    let sections = object.functions.keys().map(|&(section, _)| section).collect();
    object.relocate_maps(maps, &sections).and_then(|()| object.relocate_calls(&sections)).map_err(io::Error::other)
}

/// # Safety
/// `attributes` must be those of `command`, which must return a descriptor, and the addresses in them must be valid.
unsafe fn open<T>(command: libc::c_long, attributes: &T) -> io::Result<OwnedFd> {
    // The kernel may write a log's size back, some way into the attributes, if they reach that far. These do not.
    // SAFETY: the caller's promise.
    let fd = unsafe { libc::syscall(libc::SYS_bpf, command, std::ptr::from_ref(attributes), size_of::<T>()) };
    // SAFETY: the kernel has just returned this descriptor, and nothing else owns it.
    if fd < 0 { Err(io::Error::last_os_error()) } else { Ok(unsafe { OwnedFd::from_raw_fd(fd as RawFd) }) }
}
