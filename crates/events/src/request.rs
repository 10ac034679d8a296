//! What a source of requests tells: the library's journal, probes, or sockets.

use std::rc::Rc;

use dawdle_profile::{RequestSource, StackId, Trace, Wake};

use crate::transfer::Position;

pub struct RequestEvent {
    pub time: u64,
    pub pid: u32,
    pub tid: u32,
    pub source: RequestSource,
    pub change: RequestChange,
}

#[derive(Clone, Copy, Debug)]
pub struct Origin {
    /// When its first byte arrived, and when that was read.
    pub arrived: u64,
    pub read: u64,
    pub position: Position,
    pub trace: Option<Trace>,
}

/// A protocol's status, such as `404`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reply {
    status: [u8; 12],
    pub is_error: bool,
}

impl Reply {
    /// A status has only capitals and digits, so that it cannot hold a program's data.
    pub fn new(text: &[u8], is_error: bool) -> Reply {
        let (mut status, is_kept) = ([0; 12], |byte: &&u8| byte.is_ascii_uppercase() || byte.is_ascii_digit());
        status.iter_mut().zip(text.iter().take_while(is_kept)).for_each(|(to, &byte)| *to = byte);
        Reply { status, is_error }
    }

    pub fn status(&self) -> &str {
        str::from_utf8(&self.status).unwrap_or_default().trim_end_matches('\0')
    }
}

/// A request goes by its activity here, which belongs to its process. The tracker gives it its profile-wide id.
pub enum RequestChange {
    Begin {
        activity: u64,
        name: Rc<str>,
        /// One that begins while probes are about to be detached is followed, and not counted.
        is_counted: bool,
    },
    /// How it came on a socket. With activity 0, it is of the request that the thread's own source is about to begin.
    Received(u64, Origin),
    Replied(u64, Reply),
    /// Its answer has told what it was.
    Renamed(u64, Rc<str>),
    /// It takes long by design.
    Streams(u64),
    /// It may be over, or may never have been a request, and so is not listed as open.
    Doubtful(u64),
    /// It was no request after all, or with a call's number, that was no call.
    Discarded {
        activity: u64,
        call: u64,
    },
    /// The thread has worked for it since then, which shows only now.
    Worked {
        activity: u64,
        since: u64,
    },
    /// The thread works for one of several from now on.
    Ambiguous,
    /// It has sent a call. The number is the call's own in its process.
    Called {
        activity: u64,
        call: u64,
        name: Rc<str>,
        peer: Rc<str>,
        position: Option<Position>,
    },
    /// The call has its answer, or will get none.
    CallEnded {
        activity: u64,
        call: u64,
    },
    /// This activity is that of a task whose request is not known yet.
    Task(u64),
    /// What the task has done since then was for that activity, as is what it is doing.
    Joined {
        task: u64,
        activity: u64,
        since: u64,
    },
    /// Its task has been found parked here.
    Parked {
        activity: u64,
        stack: StackId,
        /// Since when it could have gone on.
        ready_since: Option<u64>,
    },
    End(u64),
    /// It will never end.
    Abandoned(u64),
    /// Its end would not be seen.
    Lost(u64),
    /// Whether threads may work for it unseen.
    Partial(u64, bool),
    /// The thread works for it from now on, or with 0 for nothing.
    Activity(u64),
    /// The thread has made its parked future ready.
    Wake(u64),
    /// The same for its goroutine.
    Readied(u64, Wake),
    /// Whether the thread is inside a transaction from now on.
    Transaction(bool),
    /// The thread has read from a socket, in which the bytes lay since then if that was long.
    SocketRead {
        arrived: Option<u64>,
    },
    /// The process has a journal. The activity is at this offset from each thread's pointer.
    JournalOpened {
        activity_offset: i32,
        is_read: bool,
    },
    /// What the thread said from now until then is lost; with `u64::MAX`, all that any thread says from now on.
    Gap {
        until: u64,
    },
    /// Whether, in all processes, the probes are out from now on.
    ProbesDetached(bool),
}
