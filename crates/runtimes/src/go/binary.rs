//! Finding Go's runtime in a file, with nothing but what a stripped one has.

use std::{cell::OnceCell, ops::Range, path::Path, sync::Arc};

use dawdle_elf::ElfFile;
use dawdle_unwind::go::GoTable;

use super::GoTables;
use crate::runtime::Unsupported;

/// Addresses are the file's own.
pub struct Binary {
    pub file: Arc<ElfFile>,
    pub minor: u32,
    pub tables: GoTables,
    /// In a `g`.
    pub saved_fp: u16,
    pub status: u16,
    pub waiting: u16,
    /// In a `sudog`, the next of those with which one goroutine waits.
    pub wait_link: u16,
    code: OnceCell<Code>,
}

/// What only a look at the goroutines needs.
#[derive(Default)]
pub struct Code {
    /// One of them is `allgs`.
    pub candidates: Vec<u64>,
    /// The offset in the file of an instruction in `runtime.ready` that a probe can pass without a second trap.
    pub ready: Option<u64>,
    pub round_trip: Range<u64>,
    pub write_loop: Range<u64>,
    pub background_read: Range<u64>,
    pub group_wait: Range<u64>,
    pub exit: Range<u64>,
    /// Those in which a goroutine waits for another: on a channel, a semaphore or a condition.
    pub meetings: Vec<Range<u64>>,
    /// Only where frame pointers are of no use. Before 1.21, Go on AArch64 spoils them when it moves a stack to grow it.
    pub depths: Option<GoTable>,
}

const MEETINGS: [&str; 5] =
    ["runtime.semacquire1", "runtime.chanrecv", "runtime.chansend", "runtime.selectgo", "sync.runtime_notifyListWait"];

impl Binary {
    pub fn of(file: &Arc<ElfFile>, path: &Path) -> Option<Result<Binary, Unsupported>> {
        let minor = file.go_version()?;
        let Some(labels) = file.go_labels() else {
            return Some(Err(Unsupported(format!(
                "goroutines are not followed: {} is of Go 1.{minor}, and this dawdle knows 1.18 to 1.26",
                path.display()
            ))));
        };
        // 1.23 added a word before the status, and 1.25 took one out of the saved registers.
        let status = if matches!(minor, 23 | 24) { 152 } else { 144 };
        let parent = if minor >= 21 { labels.labels_in_g - 72 } else { 0 };
        Some(Ok(Binary {
            file: file.clone(),
            minor,
            tables: GoTables { g: labels.g, current_g_in_m: labels.current_g_in_m, number: status + 8, parent },
            saved_fp: if minor >= 25 { 96 } else { 104 },
            status,
            waiting: labels.labels_in_g - 32,
            wait_link: if minor >= 26 { 72 } else { 64 },
            code: OnceCell::new(),
        }))
    }

    pub fn code(&self) -> &Code {
        self.code.get_or_init(|| {
            let (mut code, Some(table)) = (Code::default(), self.file.go_table()) else { return Code::default() };
            let first_bytes = |start: u64| self.file.loaded_from(start).and_then(|it| it.bytes.array_at::<128>(0));
            for (name, range) in table.go_functions() {
                match name.as_str() {
                    "runtime.forEachG" => code.candidates.extend(
                        first_bytes(range.start)
                            .iter()
                            .flat_map(|it| self.file.machine.addresses_loaded(it, range.start)),
                    ),
                    "runtime.ready" => {
                        let jump =
                            first_bytes(range.start).and_then(|bytes| self.file.machine.go_stack_check_jump(&bytes));
                        code.ready = jump.and_then(|offset| self.file.offset_of(range.start + offset));
                    }
                    "net/http.(*persistConn).roundTrip" => code.round_trip = range,
                    "net/http.(*persistConn).writeLoop" => code.write_loop = range,
                    "net/http.(*connReader).backgroundRead" => code.background_read = range,
                    "runtime.goexit" => code.exit = range,
                    "sync.(*WaitGroup).Wait" => code.group_wait = range,
                    name if MEETINGS.contains(&name) => code.meetings.push(range),
                    _ => {}
                }
            }
            code.depths = Some(table).filter(|_| self.minor < 21 && self.file.machine.has_link_register());
            code
        })
    }
}
