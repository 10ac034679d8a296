//! An activity that lasts for a scope.

use std::marker::PhantomData;

/// This thread works for `id` until the guard is dropped, and then for what it did before.
///
/// ```
/// let _outer = dawdle::enter(1);
/// {
///     let _inner = dawdle::enter(2);
///     assert_eq!(dawdle::activity(), 2);
/// }
/// assert_eq!(dawdle::activity(), 1);
/// ```
#[inline]
pub fn enter(id: u64) -> ActivityGuard {
    let previous = crate::activity();
    crate::set_activity(id);
    ActivityGuard { previous, stays_on_its_thread: PhantomData }
}

/// Restores the thread's previous activity when dropped.
///
/// Held across an `await`, it would charge other tasks' work to its id: use [`FutureExt`](crate::FutureExt) there. It
/// is not `Send`, so most executors refuse the mistake.
///
/// ```compile_fail
/// fn spawn(_: impl Future + Send) {}
/// spawn(async {
///     let _working = dawdle::enter(1);
///     std::future::ready(()).await;
/// });
/// ```
#[derive(Debug)]
#[must_use = "the previous activity is restored when this is dropped"]
pub struct ActivityGuard {
    previous: u64,
    stays_on_its_thread: PhantomData<*const ()>,
}

impl Drop for ActivityGuard {
    #[inline]
    fn drop(&mut self) {
        crate::set_activity(self.previous);
    }
}
