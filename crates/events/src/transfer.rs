//! A read or a write on a stream socket.

/// Which end of its connection a socket is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Accepted,
    Connected,
    /// One of a pair, whose ends are alike.
    Paired,
}

#[derive(Clone, Debug, Default)]
pub struct Transfer {
    pub time: u64,
    pub pid: u32,
    pub tid: u32,
    /// Tells the socket from all others.
    pub inode: u32,
    pub descriptor: Option<u32>,
    pub role: Role,
    /// With a process's first transfer on the socket: the peer's address, or where it was accepted.
    pub address: Option<String>,
    pub is_write: bool,
    /// 0 says that the peer has closed the connection.
    pub length: u32,
    /// When what was read had arrived, if that is known.
    pub arrived: Option<u64>,
    pub position: Position,
    /// The first `head_bytes` of it, and then, if those are not all, perhaps the last few.
    pub bytes: Vec<u8>,
    pub head_bytes: usize,
    /// Nothing has been read from the socket yet, and a thread waits for that.
    pub is_polled: bool,
    /// A transfer before this one was lost.
    pub is_after_loss: bool,
    /// To stay within a budget, it and the thread's next ones are not told.
    pub is_skipped: bool,
    /// It went through io_uring, so its bytes could not be read.
    pub is_hidden: bool,
    /// It is what a TLS library took or gave, for the connection that it knows by this number. Nothing is then known
    /// of the socket.
    pub session: Option<u64>,
    /// As in a [`RuntimeStack`](crate::RuntimeStack).
    pub task: u64,
}

/// What both ends of a connection have in common, whatever namespaces and address translation lie between.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Position {
    /// The sequence number of the first byte.
    Tcp(u32),
    /// A number that stands for the connection.
    Unix(u32),
}

impl Default for Position {
    fn default() -> Position {
        Position::Unix(0)
    }
}

impl Transfer {
    pub fn head(&self) -> &[u8] {
        &self.bytes[..self.head_bytes]
    }

    /// Its last bytes, as far as they are known.
    pub fn tail(&self) -> &[u8] {
        if self.missing() == 0 { self.head() } else { &self.bytes[self.head_bytes..] }
    }

    /// How many bytes follow the head.
    pub fn missing(&self) -> u64 {
        u64::from(self.length).saturating_sub(self.head_bytes as u64)
    }
}
