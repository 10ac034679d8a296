//! The lists of words. Each has a number in the file; a number from a later release reads as the list's fallback.

macro_rules! words {
    ($(#[$doc:meta])* $name:ident, otherwise $fallback:ident { $($(#[$each:meta])* $variant:ident = $number:literal $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name {
            $($(#[$each])* $variant = $number,)*
        }

        impl Default for $name {
            fn default() -> $name {
                $name::$fallback
            }
        }

        impl $name {
            pub const ALL: &[$name] = &[$($name::$variant,)*];

            pub fn word(self) -> &'static str {
                match self {
                    $($name::$variant => $word,)*
                }
            }

            #[inline]
            pub(crate) fn from_number(number: u64) -> $name {
                match number {
                    $($number => $name::$variant,)*
                    _ => $name::$fallback,
                }
            }
        }
    };
}

words! {
    /// Why a user stack has no more frames.
    End, otherwise Unknown {
        /// The thread's outermost frame was reached.
        Root = 0 "root",
        NoUnwindInfo = 1 "no_unwind_info",
        /// A page of the stack was not in memory.
        Unreadable = 2 "unreadable_stack",
        /// The walk was finished from a copy of the stack, which did not reach far enough.
        CopyEnded = 3 "copy_ended",
        RegisterLost = 4 "register_lost",
        /// The rules led to something that cannot be a caller.
        BadFrame = 5 "bad_frame",
        TooDeep = 6 "too_deep",
        /// The code was replaced between the walk's view of the mappings and the walk.
        Remapped = 7 "remapped",
        /// The file that holds the code could not be opened or read.
        UnreadableFile = 8 "unreadable_file",
        /// The thread was exiting or in `execve`, and its user stack was already gone.
        StackGone = 9 "stack_gone",
        /// The stacks of 32-bit programs are not walked.
        Unsupported = 10 "32_bit_code",
        /// The part of the profile file that held the rest is damaged.
        Damaged = 11 "damaged",
        Unknown = 12 "unknown",
        /// The stack was to be walked on the way back to user space, and that walk never came.
        Orphaned = 13 "orphaned",
        /// The kernel followed frame pointers, as far as they went or up to its limit.
        ChainEnded = 14 "chain_ended",
        /// Nothing of the stack was taken, or only the instruction that was running.
        NotSampled = 15 "not_sampled",
        /// A virtual thread's other frames were still in the heap, where they went when it was last parked.
        Frozen = 16 "frozen_frames",
    }
}

words! {
    /// What the CPU was running.
    Level, otherwise Unknown {
        Unknown = 0 "unknown",
        Kernel = 1 "kernel",
        User = 2 "user",
        Hypervisor = 3 "hypervisor",
        GuestKernel = 4 "guest-kernel",
        GuestUser = 5 "guest-user",
    }
}

words! {
    /// How a thread left the CPU.
    State, otherwise Blocked {
        /// Not runnable, for a reason that the engine cannot tell.
        Blocked = 0 "blocked",
        Sleep = 1 "sleep",
        Io = 2 "io",
        Uninterruptible = 3 "uninterruptible",
        /// Runnable throughout: preempted, yielding, or new and not yet run.
        Preempted = 4 "preempted",
        Stopped = 5 "stopped",
    }
}

words! {
    /// What ended a wait.
    WakerKind, otherwise Unknown {
        Unknown = 0 "unknown",
        Thread = 1 "thread",
        /// A kernel thread.
        Kernel = 2 "kernel",
        Timer = 3 "timer",
        Irq = 4 "irq",
    }
}

words! {
    /// What a thread waited on.
    SubjectKind, otherwise Unknown {
        Unknown = 0 "unknown",
        Futex = 1 "futex",
        /// A socket that its process had connected. The name is the peer's address.
        Server = 2 "server",
        /// A socket that its process had accepted.
        Client = 3 "client",
        Listener = 4 "listener",
        /// A pipe, or one of a pair of sockets.
        Pipe = 5 "pipe",
        /// The name is the end of its path.
        File = 6 "file",
        /// Several descriptors at once, as in `epoll_wait`.
        Events = 7 "events",
        /// The same, while a call of the thread's had no answer yet. The name is the peer's address.
        Answer = 8 "answer",
    }
}

words! {
    /// Where code came from.
    ModuleKind, otherwise Other {
        Other = 0 "other",
        /// An ELF file or the vDSO. Its frames have the file's own addresses.
        Elf = 1 "elf",
        Kernel = 2 "kernel",
        /// Memory without a file.
        Jit = 3 "jit",
    }
}

words! {
    /// What a frame's functions are written in, where that decides how they run.
    Language, otherwise Native {
        /// Machine code from a file: C, C++, Rust, Go and the like. Generated code of an unknown origin counts too.
        Native = 0 "native",
        Python = 1 "python",
        Java = 2 "java",
        JavaScript = 3 "javascript",
    }
}

words! {
    /// How a request became known.
    RequestSource, otherwise Unknown {
        Unknown = 0 "unknown",
        Library = 1 "library",
        Probe = 2 "probe",
        Socket = 3 "socket",
    }
}

words! {
    /// What became of a request.
    Outcome, otherwise Open {
        Done = 0 "done",
        /// Another request began with its id, or its connection was closed.
        Abandoned = 1 "abandoned",
        /// It had not ended when its process or the recording did.
        Open = 2 "open",
        /// It lasted at least this long, and its end may have been lost.
        Lost = 3 "lost",
    }
}

impl End {
    /// The frame that stands for the missing callers of a cut stack.
    pub fn marker(self) -> Option<String> {
        (self != End::Root).then(|| format!("[{}]", self.word().replace('_', " ")))
    }
}
