//! Storing a stack without going over the callers that it shares with the one before, which is most of them.

use dawdle_profile::StackId;

/// The last stack's frames, outermost first, each with the stack that ends in it.
pub(crate) struct PreviousStack<F>(Vec<(F, StackId)>);

impl<F> Default for PreviousStack<F> {
    fn default() -> Self {
        PreviousStack(Vec::new())
    }
}

impl<F: PartialEq> PreviousStack<F> {
    /// Keeps what `frames` begin with too. Returns how many those are, and their stack.
    pub fn share(&mut self, frames: impl Iterator<Item = F>) -> (usize, StackId) {
        let shared = self.0.iter().zip(frames).take_while(|(known, frame)| known.0 == *frame).count();
        self.0.truncate(shared);
        (shared, self.0.last().map_or(StackId::EMPTY, |known| known.1))
    }

    pub fn push(&mut self, frame: F, stack: StackId) {
        self.0.push((frame, stack));
    }
}
