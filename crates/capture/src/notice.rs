//! What a user should know of how a recording is being made.

use std::fmt;

#[derive(Debug)]
pub enum Notice {
    /// `auto` chose the perf engine, because of this.
    FellBack(crate::error::Error),
    CannotFaultPagesIn,
    CannotDefer,
    CannotReadBlocked,
    /// The bytes of stack that a sample has.
    ShortCopies(usize),
    MissesTicks,
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const BPF_ADDS: &str = "who ended each wait, and stacks for short waits and for time in the kernel";
        match self {
            Notice::FellBack(crate::error::Error::NotPrivileged(_)) => {
                write!(f, "not root, so this is the perf engine; sudo would add {BPF_ADDS}")
            }
            Notice::FellBack(reason) => {
                write!(f, "this is the perf engine; the bpf engine would add {BPF_ADDS}, but {reason}")
            }
            Notice::CannotFaultPagesIn => f.write_str(
                "this kernel has no sleepable tracepoints, so a deferred walk still stops at an absent page",
            ),
            Notice::CannotDefer => {
                f.write_str("this kernel cannot defer call chains (Linux 6.19 can), so each sample has its own")
            }
            Notice::CannotReadBlocked => f.write_str(
                "waits will have no stacks, since the target's memory may not be read (kernel.yama.ptrace_scope). \
                 Use sudo, or have dawdle launch it",
            ),
            Notice::MissesTicks => f.write_str(
                "at this frequency the kernel may miss ticks, so there are fewer samples than were asked for. Use -F 10000 or less",
            ),
            Notice::ShortCopies(bytes) => write!(
                f,
                "little memory may be locked, so a sample has {} kB of stack, and deeper ones are cut. Raise `ulimit -l`",
                bytes >> 10
            ),
        }
    }
}
