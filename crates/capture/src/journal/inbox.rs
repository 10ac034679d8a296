//! The socket to which a launched command's processes send their journals.

use std::{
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
    silent: Vec<UnixStream>,
}

impl Inbox {
    pub fn open() -> io::Result<Inbox> {
        let name = format!("dawdle-{}-{:x}", std::process::id(), dawdle_perf::now());
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?)?;
        listener.set_nonblocking(true)?;
        Ok(Inbox { name, listener, silent: Vec::new() })
    }

    /// What has arrived, each with the process that the kernel says sent it.
    pub fn receive(&mut self) -> Vec<(u32, File)> {
        self.silent.extend(self.listener.incoming().map_while(Result::ok).take(MAX_ACCEPTED_AT_ONCE));
        let mut journals = Vec::new();
        self.silent.retain(|connection| match take_file(connection) {
            Ok(file) => {
                journals
                    .extend(socket_peercred(connection).ok().map(|sender| sender.pid.as_raw_pid() as u32).zip(file));
                false
            }
            Err(error) => error == Errno::AGAIN,
        });
        self.silent.drain(..self.silent.len().saturating_sub(MAX_SILENT));
        journals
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
