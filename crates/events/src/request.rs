//! What a source of requests tells: the library's journal, probes, or sockets.

use std::rc::Rc;

use dawdle_profile::RequestSource;

pub struct RequestEvent {
    pub time: u64,
    pub pid: u32,
    pub tid: u32,
    pub source: RequestSource,
    pub change: RequestChange,
}

/// A request goes by its activity here, which belongs to its process. The tracker gives it its profile-wide id.
pub enum RequestChange {
    Begin {
        activity: u64,
        name: Rc<str>,
        /// One that begins while probes are about to be detached is followed, and not counted.
        is_counted: bool,
    },
    End(u64),
    /// It will never end.
    Abandoned(u64),
    /// Its end would not be seen.
    Lost(u64),
    /// Threads may work for it unseen.
    Partial(u64),
    /// The thread works for it from now on, or with 0 for nothing.
    Activity(u64),
    /// The thread has made its parked future ready.
    Wake(u64),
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
