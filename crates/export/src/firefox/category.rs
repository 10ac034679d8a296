//! The colours of frames and markers.

use dawdle_analysis::Doing;

#[derive(Clone, Copy)]
pub(super) enum Category {
    Other,
    User,
    Kernel,
    Queued,
    Blocked,
    Idle,
    Request,
    Work,
}

impl Category {
    /// The profiler takes the grey one for the default, and leaves out `Idle` on demand.
    pub(super) const NAMES_AND_COLORS: [(&str, &str); 8] = [
        ("Other", "grey"),
        ("User", "yellow"),
        ("Kernel", "orange"),
        ("Waiting for a CPU", "purple"),
        ("Blocked", "blue"),
        ("Idle", "transparent"),
        ("Requests", "green"),
        ("Working for", "lightblue"),
    ];

    pub(super) fn of(doing: Doing) -> Category {
        match doing {
            Doing::Running => Category::User,
            Doing::Queued => Category::Queued,
            Doing::Blocked => Category::Blocked,
            Doing::Idle => Category::Idle,
        }
    }
}
