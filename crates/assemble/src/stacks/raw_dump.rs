//! The debugging view: each raw event as text, as it came and before any stitching.

use std::{
    fmt::Write as _,
    io::{self, Write},
};

use dawdle_elf::KernelSymbols;
use dawdle_events::{RawEvent, RawKind, Rest};
use dawdle_perf::before_nul;

use super::unwinder::Stack;
use crate::processes::address_space::AddressSpace;

pub(crate) struct RawDump {
    /// `None` once it has failed.
    out: Option<io::BufWriter<Box<dyn Write>>>,
    failure: Option<io::Error>,
}

fn cookie_text(cookie: Option<u64>) -> String {
    cookie.map_or("none".into(), |cookie| format!("{cookie:#x}"))
}

impl RawDump {
    pub fn new(out: Box<dyn Write>) -> RawDump {
        RawDump { out: Some(io::BufWriter::new(out)), failure: None }
    }

    pub fn event(&mut self, event: &RawEvent, symbols: &KernelSymbols) {
        let (context, task) = (&event.context, &event.context.task);
        let what = match &event.kind {
            RawKind::Sample { level, .. } => format!("sample level={}", level.word()),
            RawKind::Counted { level, period, .. } => format!("sample level={} period={period}", level.word()),
            RawKind::Wait { wait, .. } => format!("wait state={} since={}", wait.state.word(), wait.out_time),
            RawKind::Waker { woken_tid, .. } => format!("waker of={woken_tid}"),
            RawKind::UserStack { cookie } => format!("user_stack cookie={}", cookie_text(*cookie)),
            RawKind::ExitStack { .. } => "exit_stack".into(),
            _ => return,
        };
        let name = before_nul(&task.thread).escape_ascii();
        let cpu = context.cpu.map_or("-".into(), |cpu| cpu.to_string());
        let mut text = format!("{} cpu={cpu} pid={} tid={} \"{name}\" {what}\n", context.time, task.pid, task.tid);
        for &address in &event.kernel_stack {
            _ = writeln!(text, "    kernel {}", symbols.name(address).unwrap_or("?").escape_debug());
        }
        if let Rest::Deferred { cookie } = context.stack.rest {
            _ = writeln!(text, "    deferred cookie={}", cookie_text(cookie));
        }
        self.attempt(|out| out.write_all(text.as_bytes()));
    }

    /// The user stack of the last event.
    pub fn stack(&mut self, stack: &Stack, space: &AddressSpace) {
        let mut text = String::new();
        for frame in &stack.frames {
            _ = write!(text, "    user {:#x} by={}", frame.address, frame.found_by.word());
            if let Some(mapping) = space.at(frame.address).map(|piece| &piece.source.mapping) {
                let offset = frame.address.wrapping_sub(mapping.start).wrapping_add(mapping.offset);
                _ = write!(text, " {}+{offset:#x}", mapping.path.as_os_str().as_encoded_bytes().escape_ascii());
            }
            text.push('\n');
        }
        self.attempt(|out| writeln!(out, "{text}    end {}", stack.end.word()));
    }

    /// The first error since the start, once.
    pub fn flush(&mut self) -> Option<io::Error> {
        self.attempt(|out| out.flush());
        self.failure.take()
    }

    fn attempt(&mut self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) {
        if let Some(Err(error)) = self.out.as_mut().map(|out| write(out)) {
            (self.out, self.failure) = (None, Some(error));
        }
    }
}
