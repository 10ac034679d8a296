//! DWARF call frame information: `.eh_frame` and `.debug_frame`, read through gimli.

mod lower;
pub(crate) mod program;
mod row;

use std::{cell::OnceCell, ops::Range};

use gimli::{BaseAddresses, CieOrFde, DebugFrame, EhFrame, Reader, UnwindContext, UnwindSection};
use program::Program;
use row::RowContext;

use crate::{
    arch::{Machine, Verifier},
    bytes::{Bytes, Section},
    fault::Fault,
    rule::{Emit, RuleSource},
    search::{Allowance, MAX_FUNCTIONS_PER_LOWERING, MAX_WORK_PER_LOWERING, last_where},
};

/// A section without a search table is read from end to end, up to this far.
const MAX_SCANNED_BYTES: usize = 256 << 20;

type Fde = gimli::FrameDescriptionEntry<Bytes>;

/// Function starts and entry offsets from one pass over the section, sorted, and the fault that ended the pass.
type Scan = (Vec<(u64, usize)>, Option<gimli::Error>);

pub(crate) struct Cfi {
    machine: Machine,
    source: RuleSource,
    bytes: Bytes,
    bases: BaseAddresses,
    header: Option<SearchTable>,
    /// Where there is no header.
    scanned: OnceCell<Scan>,
    section_address: u64,
}

/// The table in `.eh_frame_hdr`, in the one encoding that linkers write: pairs of 32-bit offsets from the header.
struct SearchTable {
    section: Section,
    count: usize,
}

/// Runs `$body` with `$section` as the gimli type of the section.
macro_rules! with_section {
    ($cfi:expr, |$section:ident| $body:expr) => {
        if $cfi.source == RuleSource::EhFrame {
            let mut $section = EhFrame::from($cfi.bytes.clone());
            $section.set_vendor($cfi.vendor());
            $body
        } else {
            let mut $section = DebugFrame::from($cfi.bytes.clone());
            $section.set_vendor($cfi.vendor());
            $body
        }
    };
}

impl Cfi {
    pub(crate) fn eh_frame(machine: Machine, section: Section, header: Option<Section>) -> Cfi {
        let header = header.and_then(|section| {
            let count = section.bytes.u32_at(8)? as usize;
            let usual = section.bytes.array_at(0)? == [1, 0x1b, 0x03, 0x3b];
            (usual && count > 0 && 12 + 8 * count <= section.bytes.len()).then_some(SearchTable { section, count })
        });
        Cfi::new(machine, RuleSource::EhFrame, section, header)
    }

    pub(crate) fn debug_frame(machine: Machine, bytes: Bytes) -> Cfi {
        Cfi::new(machine, RuleSource::DebugFrame, Section { address: 0, bytes }, None)
    }

    fn new(machine: Machine, source: RuleSource, mut section: Section, header: Option<SearchTable>) -> Cfi {
        if header.is_none() {
            // It fails on a shorter one.
            _ = section.bytes.truncate(MAX_SCANNED_BYTES);
        }
        let bases = BaseAddresses::default().set_eh_frame(section.address);
        Cfi {
            machine,
            source,
            bytes: section.bytes,
            bases,
            header,
            scanned: OnceCell::new(),
            section_address: section.address,
        }
    }

    pub(crate) fn function_start(&self, address: u64) -> Option<u64> {
        Some(self.function_at(address)?.initial_address())
    }

    /// Emits the rules of the functions that reach into `range`, each followed by the `verifier`'s corrections. A faulty
    /// function costs only itself.
    pub(crate) fn lower(
        &self,
        range: Range<u64>,
        mut verifier: Option<Verifier<'_>>,
        emit: Emit<'_>,
    ) -> Result<(), Fault> {
        let name = if self.source == RuleSource::EhFrame { ".eh_frame" } else { ".debug_frame" };
        let (mut context, mut allowance) = (Box::new(UnwindContext::new()), Allowance::new(&range));
        let mut fault = self.header.is_none().then(|| self.scan().1).flatten();
        let mut function_rows = Vec::new();
        for index in (self.last_at_or_before(range.start)..self.count()).take(MAX_FUNCTIONS_PER_LOWERING) {
            let Some((start, offset)) = self.indexed(index) else {
                fault = Some(gimli::Error::Io);
                break;
            };
            if start >= range.end {
                break;
            }
            let fde = self.parse(offset);
            if let Ok(fde) = &fde {
                let spent = allowance.spend(program_bytes(fde), &(fde.initial_address()..fde.end_address()));
                spent.ok_or(Fault::TooMuchWork(name))?;
            }
            let lowered = fde.and_then(|fde| {
                let function = fde.initial_address()..fde.end_address();
                let reaches = function.start < function.end && function.end > range.start;
                let verifier = verifier
                    .as_mut()
                    .filter(|_| reaches)
                    .and_then(|verifier| verifier.admits(fde.len()).then_some(verifier));
                let wanted = if verifier.is_some() { &function } else { &range };
                function_rows.clear();
                let mut keep = |covered: Range<u64>, entry| {
                    function_rows.extend(verifier.is_some().then(|| (covered.clone(), entry)));
                    emit(covered, entry);
                };
                with_section!(self, |section| {
                    let mut rows = fde.rows(&section, &self.bases, &mut context)?;
                    while let Some(row) = rows.next_row()? {
                        let covered = row.start_address().max(wanted.start)..row.end_address().min(wanted.end);
                        lower::row(&self.row_context(&fde), row, covered, &mut keep);
                    }
                });
                if let Some(verifier) = verifier {
                    let next = (index + 1 < self.count()).then(|| self.indexed(index + 1)).flatten();
                    let adjoins_next = next.is_some_and(|(start, _)| start == function.end);
                    verifier.verify(function, &function_rows, adjoins_next, emit);
                }
                Ok(())
            });
            fault = fault.or(lowered.err());
        }

        fault.map_or(Ok(()), |error| Err(Fault::Cfi { section: name, error }))
    }

    pub(crate) fn program(&self, address: u64) -> Option<Box<Program>> {
        let (fde, mut context) = (self.function_at(address)?, Box::new(UnwindContext::new()));
        let row =
            with_section!(self, |section| fde.unwind_info_for_address(&section, &self.bases, &mut context, address));
        Some(Box::new(Program { context: self.row_context(&fde), row: row.ok()?.clone() }))
    }

    /// AArch64 has an instruction of its own, which says that the return address is signed.
    fn vendor(&self) -> gimli::Vendor {
        if self.machine == Machine::Aarch64 { gimli::Vendor::AArch64 } else { gimli::Vendor::Default }
    }

    fn row_context(&self, fde: &Fde) -> RowContext {
        RowContext {
            machine: self.machine,
            section: self.bytes.clone(),
            source: self.source,
            encoding: fde.cie().encoding(),
            return_column: fde.cie().return_address_register(),
            is_signal: fde.is_signal_trampoline(),
        }
    }

    fn function_at(&self, address: u64) -> Option<Fde> {
        let (_, offset) = self.indexed(self.last_at_or_before(address))?;
        self.parse(offset).ok().filter(|fde| fde.contains(address) && program_bytes(fde) <= MAX_WORK_PER_LOWERING)
    }

    fn parse(&self, offset: usize) -> gimli::Result<Fde> {
        with_section!(self, |section| section.fde_from_offset(
            &self.bases,
            offset.into(),
            UnwindSection::cie_from_offset
        ))
    }

    fn count(&self) -> usize {
        self.header.as_ref().map_or_else(|| self.scan().0.len(), |header| header.count)
    }

    fn indexed(&self, index: usize) -> Option<(u64, usize)> {
        let Some(SearchTable { section, .. }) = &self.header else { return self.scan().0.get(index).copied() };
        let field = |at| Some(section.address.wrapping_add_signed((section.bytes.u32_at(at)? as i32).into()));
        Some((field(12 + 8 * index)?, field(16 + 8 * index)?.wrapping_sub(self.section_address) as usize))
    }

    /// The index of the last function that starts at or before `address`, or 0.
    fn last_at_or_before(&self, address: u64) -> usize {
        last_where(self.count(), |index| self.indexed(index).is_some_and(|(start, _)| start <= address))
    }

    fn scan(&self) -> &Scan {
        self.scanned.get_or_init(|| {
            let mut functions = Vec::new();
            let fault = with_section!(self, |section| scan(&section, &self.bases, &mut functions)).err();
            functions.sort_unstable();
            (functions, fault)
        })
    }
}

fn program_bytes(fde: &Fde) -> usize {
    fde.entry_len() + fde.cie().entry_len()
}

fn scan<S: UnwindSection<Bytes>>(
    section: &S,
    bases: &BaseAddresses,
    into: &mut Vec<(u64, usize)>,
) -> gimli::Result<()> {
    let mut entries = section.entries(bases);
    while let Some(entry) = entries.next()? {
        if let CieOrFde::Fde(partial) = entry {
            let fde = partial.parse(S::cie_from_offset)?;
            // Linkers leave the entries of discarded functions at address 0.
            if fde.initial_address() != 0 && fde.len() != 0 {
                into.push((fde.initial_address(), fde.offset()));
            }
        }
    }
    Ok(())
}
