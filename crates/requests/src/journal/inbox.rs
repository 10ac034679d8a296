//! The socket to which a launched command's processes send their journals.

use std::{
    collections::VecDeque,
    fs::File,
    io::{self, IoSliceMut},
    mem::MaybeUninit,
    os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixListener, UnixStream},
    },
};

use rustix::{
    io::Errno,
    net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg, sockopt::socket_peercred},
};

/// Connections that have yet to send anything. Beyond this, the oldest are hung up on.
const MAX_SILENT: usize = 256;
const MAX_ACCEPTED_AT_ONCE: usize = 1024;

pub struct Inbox {
    pub name: String,
    listener: UnixListener,
    silent: VecDeque<UnixStream>,
    max_silent: usize,
}

impl Inbox {
    pub fn open() -> io::Result<Inbox> {
        let name = format!("dawdle-{}-{:x}", std::process::id(), dawdle_perf::now());
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?)?;
        listener.set_nonblocking(true)?;
        let max_silent = (dawdle_elf::spare_descriptors() / 8).clamp(1, MAX_SILENT);
        Ok(Inbox { name, listener, silent: VecDeque::new(), max_silent })
    }

    /// What has arrived, each with the process that the kernel says sent it. Each takes descriptors only in its turn.
    pub fn receive(&mut self) -> impl Iterator<Item = (u32, File)> {
        let Inbox { listener, silent, max_silent, .. } = self;
        let accepted = listener.incoming().map_while(Result::ok).take(MAX_ACCEPTED_AT_ONCE);
        std::mem::take(silent).into_iter().chain(accepted).filter_map(|connection| match take_file(&connection) {
            Ok(file) => socket_peercred(&connection).ok().map(|sender| sender.pid.as_raw_pid() as u32).zip(file),
            Err(Errno::AGAIN) => {
                silent.push_back(connection);
                silent.drain(..silent.len().saturating_sub(*max_silent));
                None
            }
            Err(_) => None,
        })
    }
}

fn take_file(connection: &UnixStream) -> Result<Option<File>, Errno> {
    let (mut byte, mut space) = ([0], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
    let mut control = RecvAncillaryBuffer::new(&mut space);
    recvmsg(
        connection,
        &mut [IoSliceMut::new(&mut byte)],
        &mut control,
        RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC,
    )?;
    let file = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut fds) => fds.next(),
        _ => None,
    });
    Ok(file.map(File::from))
}
