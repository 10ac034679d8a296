//! A waker that records who made a future ready, and when.

use std::{
    sync::Arc,
    task::{Wake, Waker},
};

#[derive(Debug)]
pub struct RecordingWaker {
    target: Arc<Target>,
    waker: Waker,
}

#[derive(Debug)]
struct Target {
    id: u64,
    task: Waker,
}

impl RecordingWaker {
    /// Wraps `task`, and allocates only if `cache` does not wrap it already.
    #[inline]
    pub fn around<'a>(task: &Waker, id: u64, cache: &'a mut Option<RecordingWaker>) -> &'a Waker {
        cache.take_if(|cached| !cached.target.task.will_wake(task));
        let wrap = || {
            let target = Arc::new(Target { id, task: task.clone() });
            RecordingWaker { waker: Waker::from(target.clone()), target }
        };
        &cache.get_or_insert_with(wrap).waker
    }
}

impl Wake for Target {
    #[inline]
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    #[inline]
    fn wake_by_ref(self: &Arc<Self>) {
        // First, or the poll that follows could be recorded before its cause.
        crate::record_wake(self.id);
        self.task.wake_by_ref();
    }
}
