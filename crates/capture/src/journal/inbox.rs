//! The socket to which a launched command's processes send their journals.

use std::{
    fs::File,
    io::{self, IoSliceMut},
    mem::MaybeUninit,
    os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixDatagram},
    },
};

use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg, sockopt::set_socket_passcred};

pub struct Inbox {
    pub name: String,
    socket: UnixDatagram,
}

impl Inbox {
    pub fn open() -> io::Result<Inbox> {
        let name = format!("dawdle-{}-{:x}", std::process::id(), dawdle_perf::now());
        let socket = UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(&name)?)?;
        set_socket_passcred(&socket, true)?;
        Ok(Inbox { name, socket })
    }

    /// What has arrived, each with the process that the kernel says sent it.
    pub fn receive(&self) -> impl Iterator<Item = (u32, File)> {
        let next = || {
            let (mut byte, mut space) =
                ([0], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1), ScmCredentials(1))]);
            let mut control = RecvAncillaryBuffer::new(&mut space);
            recvmsg(
                &self.socket,
                &mut [IoSliceMut::new(&mut byte)],
                &mut control,
                RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC,
            )
            .ok()?;
            let (mut sender, mut file) = (None, None);
            for message in control.drain() {
                match message {
                    RecvAncillaryMessage::ScmCredentials(credentials) => {
                        sender = Some(credentials.pid.as_raw_pid() as u32)
                    }
                    RecvAncillaryMessage::ScmRights(mut fds) => file = fds.next().map(File::from),
                    _ => {}
                }
            }
            Some(sender.zip(file))
        };
        std::iter::from_fn(next).take(1024).flatten()
    }
}
