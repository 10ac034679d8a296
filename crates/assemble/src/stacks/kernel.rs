//! Kernel stacks: storing them, and reading from one in what context a wake-up happened.

use std::ops::Range;

use dawdle_elf::KernelSymbols;
use dawdle_profile::{
    FrameId, Language, Level, ModuleId, ModuleKind, ModuleNotes, Name, StackId, StringId, WakerKind, Writer,
};
use rustc_hash::FxHashMap;

use super::shared_callers::PreviousStack;

/// The frames of a tracepoint and the BPF program on it are among this many innermost ones.
const MAX_HOOK_FRAMES: usize = 8;

/// What a kernel function says about the context that it runs in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Mark {
    None,
    /// It runs the profiler's own hook.
    Hook,
    /// It has the kprobe by which older kernels tell of a wait's end.
    Switch,
    Timer,
    Interrupt,
    /// The outermost frame of an interrupt.
    InterruptEntry,
    SoftInterrupt,
    /// It delivers a packet that this machine sent to itself.
    Loopback,
    /// It carries out a wake-up that was asked for on another CPU.
    Relay,
    /// The thread is on its way out of an interrupt, and acting for itself again.
    Thread,
}

fn mark(name: &str) -> Mark {
    let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
    match name {
        _ if starts(&["bpf_trace_run", "__bpf_trace_", "__traceiter_", "bpf_get_stack", "perf_trace_"]) => Mark::Hook,
        _ if starts(&["finish_task_switch"]) => Mark::Switch,
        "hrtimer_wakeup"
        | "__hrtimer_run_queues"
        | "hrtimer_interrupt"
        | "hrtimer_run_softirq"
        | "call_timer_fn"
        | "process_timeout"
        | "run_timer_softirq"
        | "run_posix_cpu_timers" => Mark::Timer,
        "sched_ttwu_pending" => Mark::Relay,
        "process_backlog" => Mark::Loopback,
        "handle_softirqs" | "__do_softirq" => Mark::SoftInterrupt,
        "arch_do_signal_or_restart" | "do_notify_resume" | "task_work_run" | "do_exit" | "__schedule" => Mark::Thread,
        _ if starts(&[
            "irqentry_exit",
            "exit_to_user_mode",
            "arm64_exit_to_user_mode",
            "arm64_preempt_schedule_irq",
        ]) =>
        {
            Mark::Thread
        }
        _ if starts(&["asm_sysvec_", "asm_common_interrupt", "asm_fred_entrypoint", "exc_xen_hypervisor_callback"]) => {
            Mark::InterruptEntry
        }
        "el0t_64_irq" | "el1h_64_irq" | "el0t_64_fiq" | "el1h_64_fiq" | "el0t_32_irq" => Mark::InterruptEntry,
        "gic_handle_irq" | "do_interrupt_handler" | "el0_interrupt" | "el1_interrupt" => Mark::Interrupt,
        "common_interrupt" | "irq_exit_rcu" | "__irq_exit_rcu" | "handle_irq_event" => Mark::Interrupt,
        _ if starts(&["sysvec_", "__sysvec_", "fred_extint", "xen_pv_evtchn_do_upcall"]) => Mark::Interrupt,
        _ => Mark::None,
    }
}

/// What a wake-up came from if not from the running thread; `marks` are innermost first.
fn context(marks: impl Iterator<Item = Mark>) -> Option<WakerKind> {
    let mut is_loopback = false;
    for mark in marks {
        match mark {
            Mark::Relay => return Some(WakerKind::Unknown),
            Mark::Timer => return Some(WakerKind::Timer),
            Mark::Interrupt | Mark::InterruptEntry => return Some(WakerKind::Irq),
            // A sender runs its own packet's delivery as soon as it allows soft interrupts again.
            Mark::SoftInterrupt if !is_loopback => return Some(WakerKind::Irq),
            Mark::Loopback => is_loopback = true,
            Mark::Thread => break,
            _ => {}
        }
    }
    None
}

/// How many of the innermost frames belong to the timer's interrupt in which the stack was taken, if that shows.
fn interrupt_depth(marks: impl Iterator<Item = Mark> + Clone) -> Option<usize> {
    let depth_of = |wanted| marks.clone().position(|mark| mark == wanted).map(|index| index + 1);
    // Without an interrupt beyond it, the thread itself has let the soft interrupt run.
    depth_of(Mark::InterruptEntry).or_else(|| depth_of(Mark::SoftInterrupt))
}

/// A frame stands for a whole function and has no address, so a profile does not give away where the kernel is.
pub struct KernelStacks {
    pub symbols: KernelSymbols,
    /// Why there are none, until the profile says so.
    problem: Option<String>,
    module: Option<ModuleId>,
    by_address: FxHashMap<u64, (FrameId, Mark)>,
    by_name: FxHashMap<StringId, FrameId>,
    frames: Vec<(FrameId, Mark)>,
    last: PreviousStack<FrameId>,
}

impl KernelStacks {
    pub(crate) fn new(symbols: KernelSymbols) -> KernelStacks {
        let (by_address, by_name) = Default::default();
        let hidden = "/proc/kallsyms hides its addresses (that takes CAP_SYSLOG, and kernel.kptr_restrict below 2), \
                      so wakers are unknown too";
        let problem = symbols.is_empty().then(|| hidden.into());
        KernelStacks {
            symbols,
            problem,
            module: None,
            by_address,
            by_name,
            frames: Vec::new(),
            last: PreviousStack::default(),
        }
    }

    /// For another writer.
    pub(crate) fn renew(&mut self) {
        *self = KernelStacks::new(std::mem::take(&mut self.symbols));
    }

    pub fn replace_symbols(&mut self, symbols: KernelSymbols, problem: Option<String>) {
        (self.symbols, self.problem) = (symbols, problem);
        self.by_address.clear();
    }

    /// For code that comes and goes. An empty name says that it has gone.
    pub fn add_symbol(&mut self, addresses: Range<u64>, name: &str) {
        self.by_address.retain(|address, _| !addresses.contains(address));
        self.symbols.add(addresses, name);
    }

    /// The stack of a tick, whose first address is the interrupted instruction.
    pub(crate) fn store_sampled(&mut self, level: Level, addresses: &[u64], writer: &mut Writer) -> StackId {
        if matches!(level, Level::Hypervisor | Level::GuestKernel | Level::GuestUser) {
            return self.store_named(&format!("[{}]", level.word().replace('-', " ")), writer);
        }
        self.look_up(addresses, 1, writer);
        self.store(writer)
    }

    /// What a timer interrupted, from a stack that was taken in a hook on it, and the level that this shows.
    pub(crate) fn store_interrupted(
        &mut self,
        likely_level: Level,
        addresses: &[u64],
        writer: &mut Writer,
    ) -> (Level, StackId) {
        self.look_up(addresses, 0, writer);
        match interrupt_depth(self.frames.iter().map(|&(_, mark)| mark)).map(|depth| &addresses[depth..]) {
            None => (likely_level, StackId::EMPTY),
            Some([]) => (Level::User, StackId::EMPTY),
            Some(interrupted) => (Level::Kernel, self.store_sampled(Level::Kernel, interrupted, writer)),
        }
    }

    /// A stack of return addresses taken in a hook, without the hook's own frames.
    pub(crate) fn store_hooked(&mut self, addresses: &[u64], writer: &mut Writer) -> StackId {
        // A kprobe may give its function's very first address.
        self.look_up(addresses, 1, writer);
        if let Some(last) = self.frames.iter().take(MAX_HOOK_FRAMES).rposition(|&(_, mark)| mark == Mark::Hook) {
            self.frames.drain(..=last);
        }
        if self.frames.first().is_some_and(|&(_, mark)| mark == Mark::Switch) {
            self.frames.remove(0);
        }
        self.store(writer)
    }

    /// The stack of a wake-up, and what it came from if not from the thread that was running.
    pub(crate) fn store_waking(&mut self, addresses: &[u64], writer: &mut Writer) -> (StackId, Option<WakerKind>) {
        let stack = self.store_hooked(addresses, writer);
        if self.symbols.is_empty() || self.frames.is_empty() {
            return (stack, Some(WakerKind::Unknown));
        }
        (stack, context(self.frames.iter().map(|&(_, mark)| mark)))
    }

    /// A stack of one function, or of none for an empty name.
    pub(crate) fn store_named(&mut self, name: &str, writer: &mut Writer) -> StackId {
        if name.is_empty() {
            return StackId::EMPTY;
        }
        let frame = self.frame(name, writer);
        writer.stack(StackId::EMPTY, frame)
    }

    fn store(&mut self, writer: &mut Writer) -> StackId {
        let frames = || self.frames.iter().rev().map(|&(frame, _)| frame);
        let (known, callers) = self.last.share(frames());
        frames().skip(known).fold(callers, |callers, frame| {
            let stack = writer.stack(callers, frame);
            self.last.push(frame, stack);
            stack
        })
    }

    fn look_up(&mut self, addresses: &[u64], exact: usize, writer: &mut Writer) {
        self.frames.clear();
        for (index, address) in addresses.iter().enumerate() {
            let address = address.wrapping_sub(u64::from(index >= exact));
            let known = self.by_address.get(&address).copied().unwrap_or_else(|| self.add(address, writer));
            self.frames.push(known);
        }
    }

    fn add(&mut self, address: u64, writer: &mut Writer) -> (FrameId, Mark) {
        if let Some(problem) = self.problem.take() {
            let module = self.module(writer);
            writer.module_notes(module, &ModuleNotes { problem: Some(problem), ..ModuleNotes::default() });
        }
        let name = self.symbols.name(address).unwrap_or_default().to_owned();
        let frame = self.frame(&name, writer);
        *self.by_address.entry(address).or_insert((frame, mark(&name)))
    }

    fn module(&mut self, writer: &mut Writer) -> ModuleId {
        *self.module.get_or_insert_with(|| writer.module(ModuleKind::Kernel, "[kernel]", &[]))
    }

    fn frame(&mut self, name: &str, writer: &mut Writer) -> FrameId {
        let (module, function) = (self.module(writer), writer.string(name));
        *self.by_name.entry(function).or_insert_with(|| {
            let frame = writer.frame(module, 0, None);
            if !name.is_empty() {
                writer.names(frame, Language::Native, &[Name::bare(function)]);
            }
            frame
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timers_own_frames_are_told_from_what_it_interrupted() {
        for (own, interrupted) in [
            ("bpf_trace_run1 hrtimer_interrupt sysvec_apic_timer_interrupt asm_sysvec_apic_timer_interrupt", ""),
            (
                "hrtimer_interrupt asm_sysvec_apic_timer_interrupt",
                " net_rx_action handle_softirqs do_softirq tcp_sendmsg do_syscall_64",
            ),
            ("hrtimer_run_softirq handle_softirqs __irq_exit_rcu asm_sysvec_apic_timer_interrupt", " vfs_read"),
            ("hrtimer_interrupt gic_handle_irq el1_interrupt el1h_64_irq_handler el1h_64_irq", " vfs_read"),
            ("hrtimer_run_softirq handle_softirqs", " do_softirq __local_bh_enable_ip tcp_sendmsg"),
        ] {
            let stack = format!("{own}{interrupted}");
            assert_eq!(interrupt_depth(stack.split(' ').map(mark)), Some(own.split(' ').count()), "{stack}");
        }
        assert_eq!(interrupt_depth(["", ""].into_iter().map(mark)), None);
    }

    #[test]
    fn the_innermost_context_decides() {
        for (stack, expected) in [
            ("try_to_wake_up futex_wake do_syscall_64", None),
            ("try_to_wake_up hrtimer_wakeup hrtimer_interrupt asm_sysvec_apic_timer_interrupt", Some(WakerKind::Timer)),
            ("complete blk_complete_reqs handle_softirqs __irq_exit_rcu common_interrupt", Some(WakerKind::Irq)),
            ("sock_def_readable process_backlog net_rx_action handle_softirqs do_softirq tcp_sendmsg", None),
            (
                "sock_def_readable process_backlog handle_softirqs irq_exit_rcu sysvec_call_function",
                Some(WakerKind::Irq),
            ),
            (
                "sock_def_readable virtnet_poll net_rx_action handle_softirqs do_softirq tcp_sendmsg",
                Some(WakerKind::Irq),
            ),
            ("do_notify_parent do_exit get_signal irqentry_exit asm_sysvec_reschedule_ipi", None),
        ] {
            assert_eq!(context(stack.split(' ').map(mark)), expected, "{stack}");
        }
    }
}
