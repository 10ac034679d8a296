//! Where a blocked thread is, as `/proc` shows it from outside.

use std::io::ErrorKind;

use dawdle_events::{Rest, StackCopy, Unfinished};
use dawdle_profile::State;
use dawdle_unwind::{
    CodeAddress, Cursor, RuleSource,
    arch::{Machine, REGISTER_COUNT, Registers, SP},
};

pub enum Seen {
    Blocked { state: State, kernel_function: String, rest: Rest },
    Runnable,
    Gone,
}

/// Yama keeps a user from the memory of their own processes, unless they are descendants.
pub fn is_refused(tid: u32) -> bool {
    dawdle_procfs::of_thread(tid, tid, "syscall").is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
}

/// It holds only if the thread did not run meanwhile.
pub fn look_at(pid: u32, tid: u32) -> Seen {
    let Some(stat) = dawdle_procfs::stat(pid, tid) else { return Seen::Gone };
    let state = match stat.state {
        b'R' => return Seen::Runnable,
        b'Z' | b'X' => return Seen::Gone,
        b'S' | b'I' | b'P' => State::Sleep,
        b'D' => State::Uninterruptible,
        b'T' | b't' => State::Stopped,
        _ => State::Blocked,
    };
    let text =
        |name| String::from_utf8(dawdle_procfs::of_thread(pid, tid, name).unwrap_or_default()).unwrap_or_default();
    let rest = match parse_registers(&text("syscall")) {
        _ if stat.is_kernel_thread => Rest::KernelThread,
        Some(cursor) => Rest::Unfinished(Box::new(Unfinished { cursor, memory: StackCopy::default() })),
        None => Rest::NotSampled,
    };
    let kernel_function = Some(text("wchan")).filter(|name| name != "0").unwrap_or_default();
    Seen::Blocked { state, kernel_function, rest }
}

/// A system call's number and six arguments, or -1, and then the stack pointer and the instruction pointer.
fn parse_registers(line: &str) -> Option<Cursor> {
    let number = |field: &str| u64::from_str_radix(field.strip_prefix("0x")?, 16).ok();
    let numbers = line.split_whitespace().skip(1).map(number).collect::<Option<Vec<u64>>>()?;
    let (arguments, &[sp, pc]) = numbers.split_last_chunk().filter(|(_, [sp, _])| *sp != 0)?;
    let (mut values, mut known) = ([0; REGISTER_COUNT], 0);
    for (register, &value) in Machine::NATIVE.abi().system_call_arguments.iter().zip(arguments).chain([(&SP, &sp)]) {
        values[usize::from(register.0)] = value;
        known |= 1 << register.0;
    }
    let place = CodeAddress { pc, interrupted: true };
    Some(Cursor { place, registers: Registers::new(values, known), found_by: RuleSource::Registers })
}

#[cfg(test)]
mod tests {
    use dawdle_unwind::arch::{FIRST_ARGUMENT, FP};

    use super::*;

    #[test]
    fn a_call_a_fault_and_a_running_thread() {
        let known = |cursor: Cursor| [FIRST_ARGUMENT, SP, FP].map(|register| cursor.registers.get(register));
        let call = parse_registers("230 0x1 0x2 0x3 0x4 0x5 0x6 0x7ffc0 0x4010\n").unwrap();
        assert_eq!((call.place.pc, known(call)), (0x4010, [Some(1), Some(0x7ffc0), None]));
        assert_eq!(known(parse_registers("-1 0x7ffc0 0x4010\n").unwrap()), [None, Some(0x7ffc0), None]);
        assert!(["running\n", "", "-1 0x0 0x0"].map(parse_registers).iter().all(Option::is_none));
    }
}
