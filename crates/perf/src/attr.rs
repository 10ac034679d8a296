//! The kinds of event that dawdle opens.

use perf_event_open_sys::bindings as abi;

use crate::{arch::sampled_registers, layout::Layout};

#[derive(Clone, Copy)]
pub struct Attr(pub(crate) abi::perf_event_attr);

/// What a sample has of the user stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UserStacks {
    /// The registers and up to this many bytes, a multiple of 8.
    Copied(u16),
    /// The kernel follows frame pointers.
    Chained,
    /// It does so on the way back to user space. From Linux 6.19.
    Deferred,
}

impl Attr {
    /// A timer that fires every `period_ns`, once it is enabled. It passes over an idle CPU.
    pub fn clock(period_ns: u64) -> Attr {
        let mut attr = Attr::software(abi::PERF_COUNT_SW_CPU_CLOCK);
        attr.0.__bindgen_anon_1.sample_period = period_ns;
        attr.0.set_disabled(1);
        attr.0.set_exclude_idle(1);
        attr
    }

    /// What BPF programs write to.
    pub fn bpf_output() -> Attr {
        let mut attr = Attr::software(abi::PERF_COUNT_SW_BPF_OUTPUT);
        attr.0.__bindgen_anon_1.sample_period = 1;
        attr.0.sample_type = abi::PERF_SAMPLE_RAW.into();
        attr
    }

    /// No records of its own. It serves to hold a ring for other events.
    pub fn dummy() -> Attr {
        Attr::software(abi::PERF_COUNT_SW_DUMMY).stamped().user_only(true)
    }

    /// Executable mappings, forks, names, execs and exits.
    pub fn side_band() -> Attr {
        let mut attr = Attr::dummy();
        attr.0.set_mmap(1);
        attr.0.set_mmap2(1);
        attr.0.set_comm(1);
        attr.0.set_comm_exec(1);
        attr.0.set_task(1);
        attr
    }

    /// A [clock](Attr::clock) whose samples have the kernel's call chain and the user's stack.
    pub fn sampler(period_ns: u64, stacks: UserStacks) -> Attr {
        let mut attr = Attr::clock(period_ns).stamped();
        attr.0.sample_type |= u64::from(abi::PERF_SAMPLE_IP | abi::PERF_SAMPLE_CALLCHAIN);
        attr.0.set_defer_callchain((stacks == UserStacks::Deferred).into());
        if let UserStacks::Copied(bytes) = stacks {
            attr.0.sample_type |= u64::from(abi::PERF_SAMPLE_REGS_USER | abi::PERF_SAMPLE_STACK_USER);
            let (numbers, pc) = sampled_registers(Default::default());
            attr.0.sample_regs_user = numbers.iter().fold(1 << pc, |mask, number| mask | 1 << number);
            attr.0.sample_stack_user = bytes.into();
            attr.0.set_exclude_callchain_user(1);
        }
        attr
    }

    /// A reader is woken each time `bytes` have been written.
    pub fn waking_after(mut self, bytes: usize) -> Attr {
        self.0.set_watermark(1);
        self.0.__bindgen_anon_2.wakeup_watermark = bytes as u32;
        self
    }

    pub fn user_only(mut self, is_so: bool) -> Attr {
        self.0.set_exclude_kernel(is_so.into());
        self.0.set_exclude_callchain_kernel(is_so.into());
        self.0.set_exclude_hv(is_so.into());
        self
    }

    pub fn with_switches(mut self, is_so: bool) -> Attr {
        self.0.set_context_switch(is_so.into());
        self
    }

    /// It receives the records of [deferred](UserStacks::Deferred) chains.
    pub fn with_deferred_chains(mut self, is_so: bool) -> Attr {
        self.0.set_defer_output(is_so.into());
        self
    }

    pub fn layout(&self) -> Layout {
        let abi::perf_event_attr { sample_type, read_format, branch_sample_type, sample_regs_user, .. } = self.0;
        Layout {
            sample_type,
            read_format,
            branch_sample_type,
            sample_regs_user,
            sample_id_all: self.0.sample_id_all() != 0,
        }
    }

    fn software(config: u32) -> Attr {
        let size = size_of::<abi::perf_event_attr>() as u32;
        Attr(abi::perf_event_attr { type_: abi::PERF_TYPE_SOFTWARE, size, config: config.into(), ..Default::default() })
    }

    fn stamped(mut self) -> Attr {
        self.0.sample_type |= u64::from(abi::PERF_SAMPLE_TID | abi::PERF_SAMPLE_TIME | abi::PERF_SAMPLE_ID);
        self.0.set_sample_id_all(1);
        self.0.set_use_clockid(1);
        self.0.clockid = libc::CLOCK_MONOTONIC;
        self
    }
}
