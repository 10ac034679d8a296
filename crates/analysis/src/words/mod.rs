//! Results in plain sentences, so that the terminal and the page say the same.

pub mod chain;
pub mod findings;
pub mod losses;
pub mod story;
