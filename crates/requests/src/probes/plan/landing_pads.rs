//! Where an exception comes back into a function, from its table in `.gcc_except_table`.

use std::ops::Range;

use dawdle_elf::Catalog;
use dawdle_unwind::{Bytes, Section};
use gimli::{BaseAddresses, DwEhPe, EhFrame, EhFrameHdr, ParsedEhFrameHdr, Reader, UnwindSection, constants};

const MAX_PADS: usize = 100_000;

pub struct LandingPads {
    frames: Option<EhFrame<Bytes>>,
    index: Option<ParsedEhFrameHdr<Bytes>>,
    bases: BaseAddresses,
}

fn number(bytes: &mut Bytes, encoding: DwEhPe) -> Option<u64> {
    match encoding.format() {
        constants::DW_EH_PE_uleb128 => bytes.read_uleb128().ok(),
        constants::DW_EH_PE_udata4 => bytes.read_u32().ok().map(u64::from),
        constants::DW_EH_PE_sdata4 => bytes.read_i32().ok().map(|number| i64::from(number) as u64),
        constants::DW_EH_PE_absptr | constants::DW_EH_PE_udata8 | constants::DW_EH_PE_sdata8 => bytes.read_u64().ok(),
        _ => None,
    }
}

impl LandingPads {
    pub fn new(catalog: &Catalog) -> LandingPads {
        let dawdle_unwind::Sections { eh_frame, eh_frame_hdr, .. } = catalog.file.unwind_sections(None);
        let address = |section: &Option<Section>| section.as_ref().map_or(0, |section| section.address);
        let bases = BaseAddresses::default().set_eh_frame(address(&eh_frame)).set_eh_frame_hdr(address(&eh_frame_hdr));
        let index = eh_frame_hdr.and_then(|section| EhFrameHdr::from(section.bytes).parse(&bases, 8).ok());
        LandingPads { frames: eh_frame.map(|section| section.bytes.into()), index, bases }
    }

    /// Those of the calls in one piece of a function. `None` if the tables cannot be read.
    pub fn of(&self, catalog: &Catalog, piece: &Range<u64>) -> Option<Vec<u64>> {
        let Some(frames) = &self.frames else { return Some(Vec::new()) };
        let index = self.index.as_ref()?.table()?;
        let entry = match index.fde_for_address(frames, &self.bases, piece.start, EhFrame::cie_from_offset) {
            Err(gimli::Error::NoUnwindInfoForAddress) => return Some(Vec::new()),
            entry => entry.ok()?,
        };
        let address = entry.lsda().map_or(Some(0), |pointer| pointer.direct().ok())?;
        if address == 0 {
            return Some(Vec::new());
        }
        let mut bytes = catalog.bytes_at(address)?;
        let base = match DwEhPe(bytes.read_u8().ok()?) {
            constants::DW_EH_PE_omit => entry.initial_address(),
            encoding if encoding.application() == constants::DW_EH_PE_pcrel => {
                address.wrapping_add(1).wrapping_add(number(&mut bytes, encoding)?)
            }
            encoding => number(&mut bytes, encoding)?,
        };
        // The types that are caught do not matter.
        if DwEhPe(bytes.read_u8().ok()?) != constants::DW_EH_PE_omit {
            bytes.read_uleb128().ok()?;
        }
        let (encoding, len) = (DwEhPe(bytes.read_u8().ok()?), bytes.read_uleb128().ok()?);
        let (mut calls, mut pads, mut done) = (bytes.split(len as usize).ok()?, Vec::new(), 0);
        while !calls.is_empty() && pads.len() < MAX_PADS {
            let [start, len, pad] = [(); 3].map(|()| number(&mut calls, encoding));
            // LLVM's length takes in the tables of the function's other pieces.
            let end = start?.saturating_add(len?);
            if start? < done || end > entry.len() {
                break;
            }
            done = end;
            calls.read_uleb128().ok()?;
            pads.push(pad?);
        }
        Some(pads.into_iter().filter(|&pad| pad != 0).map(|pad| base.wrapping_add(pad)).collect())
    }
}
