//! The bytes of an SFrame section.

use gimli::Reader;

use super::{Abi, Base, Error, Function, MAX_SECTION_BYTES, Recipe, Row, Saved, Subsection};
use crate::bytes::{Bytes, Section};

const MAGIC: u16 = 0xdee2;
const HEADER_BYTES: usize = 28;
pub(super) const SORTED: u8 = 0x1;
const STARTS_ARE_PC_RELATIVE: u8 = 0x4;
/// Version 1 has no field for it, and only x86-64 PLTs repeat.
const VERSION_1_REPEAT: u8 = 16;
/// Linkers align each input section to at most this.
const MAX_PADDING: usize = 16;

/// Reads packed fields of either byte order.
struct Fields {
    bytes: Bytes,
    big_endian: bool,
    what: &'static str,
}

impl Fields {
    fn at(bytes: &Bytes, offset: usize, big_endian: bool, what: &'static str) -> Result<Fields, Error> {
        Ok(Fields { bytes: bytes.from_offset(offset).map_err(|_| Error::Short(what))?, big_endian, what })
    }

    fn unsigned(&mut self, width: usize) -> Result<u64, Error> {
        let mut bytes = [0; 8];
        self.bytes.read_slice(&mut bytes[..width]).map_err(|_| Error::Short(self.what))?;
        if self.big_endian {
            bytes[..width].reverse();
        }
        Ok(u64::from_le_bytes(bytes))
    }

    fn signed(&mut self, width: usize) -> Result<i64, Error> {
        let unused = 64 - 8 * width;
        Ok((self.unsigned(width)? << unused) as i64 >> unused)
    }

    fn byte(&mut self) -> Result<u8, Error> {
        Ok(self.unsigned(1)? as u8)
    }

    fn size(&mut self) -> Result<usize, Error> {
        Ok(self.unsigned(4)? as usize)
    }
}

/// The tables of a section, in order. An empty section has none.
pub fn tables(section: &Section) -> Result<Vec<Subsection>, Error> {
    if section.bytes.len() > MAX_SECTION_BYTES {
        return Err(Error::TooLarge);
    }
    let (mut tables, mut offset) = (Vec::new(), 0);
    while offset < section.bytes.len() {
        let (table, len) = Subsection::read(section, offset)?;
        tables.push(table);
        offset += len;
        offset += (offset..).take(MAX_PADDING).take_while(|&at| section.bytes.array_at(at) == Some([0])).count();
    }
    // Only a linker that knows SFrame merges and sorts it, and rewrites the starts of older versions to count from the
    // section. Any other has just applied each field's PC-relative relocation.
    let merged = matches!(&tables[..], [only] if only.flags & SORTED != 0);
    tables.iter_mut().filter(|_| !merged).for_each(|table| table.flags |= STARTS_ARE_PC_RELATIVE);
    Ok(tables)
}

fn width(code: u8, what: &'static str) -> Result<usize, Error> {
    if code <= 2 { Ok(1 << code) } else { Err(Error::Invalid(what)) }
}

fn index_entry_bytes(version: u8) -> usize {
    [17, 20, 16][usize::from(version - 1)]
}

impl Subsection {
    /// The table at `offset`, and its length.
    fn read(section: &Section, offset: usize) -> Result<(Subsection, usize), Error> {
        let mut header = Fields::at(&section.bytes, offset, false, "the header")?;
        header.big_endian = match header.unsigned(2)? as u16 {
            MAGIC => false,
            magic if magic == MAGIC.swap_bytes() => true,
            _ => return Err(Error::Magic(offset)),
        };
        let (version, flags) = (header.byte()?, header.byte()?);
        if !(1..=3).contains(&version) {
            return Err(Error::Version(version));
        }
        let abi = match header.byte()? {
            1 | 2 => Abi::Aarch64,
            3 => Abi::X86_64,
            other => return Err(Error::Abi(other)),
        };
        let (fixed_fp, fixed_ra) = (header.byte()? as i8, header.byte()? as i8);
        let body = HEADER_BYTES + usize::from(header.byte()?);
        let (function_count, _row_count, rows_len) = (header.size()?, header.size()?, header.size()?);
        let (index_offset, rows_offset) = (body + header.size()?, body + header.size()?);
        let index_len = function_count * index_entry_bytes(version);
        let part = |at, len, what| {
            section.bytes.from_offset(offset + at).and_then(|mut rest| rest.split(len)).map_err(|_| Error::Short(what))
        };
        let table = Subsection {
            version,
            abi,
            function_count,
            flags,
            big_endian: header.big_endian,
            fixed_fp,
            fixed_ra,
            address: section.address.wrapping_add(offset as u64),
            index_offset,
            index: part(index_offset, index_len, "the function index")?,
            rows: part(rows_offset, rows_len, "the rows")?,
        };
        Ok((table, (index_offset + index_len).max(rows_offset + rows_len)))
    }

    /// The address of function `number`, and the rest of its index entry.
    fn entry(&self, number: usize) -> Result<(u64, Fields), Error> {
        let offset = number * index_entry_bytes(self.version);
        let mut entry = Fields::at(&self.index, offset, self.big_endian, "the function index")?;
        let field = if self.flags & STARTS_ARE_PC_RELATIVE == 0 { 0 } else { self.index_offset + offset };
        let start = entry.signed(if self.version == 3 { 8 } else { 4 })?;
        Ok((self.address.wrapping_add(field as u64).wrapping_add_signed(start), entry))
    }

    pub(super) fn function_start(&self, number: usize) -> Result<u64, Error> {
        Ok(self.entry(number)?.0)
    }

    /// In the order of the index. Functions that claim more rows than there are bytes for are an error.
    pub fn functions(&self) -> impl Iterator<Item = Result<Function, Error>> {
        let mut room = self.rows.len();
        (0..self.function_count).map(move |number| {
            let function = self.function(number)?;
            room =
                room.checked_sub(function.row_count as usize).ok_or(Error::Invalid("a function's number of rows"))?;
            Ok(function)
        })
    }

    pub(super) fn function(&self, number: usize) -> Result<Function, Error> {
        let (start, mut entry) = self.entry(number)?;
        let (size, mut rows_offset) = (entry.size()? as u32, entry.size()?);
        let (row_count, info, kind, repeat) = match self.version {
            1 => (entry.size()?, entry.byte()?, 0, VERSION_1_REPEAT),
            2 => (entry.size()?, entry.byte()?, 0, entry.byte()?),
            _ => {
                let mut attributes = Fields::at(&self.rows, rows_offset, self.big_endian, "a function's attributes")?;
                rows_offset += 5;
                (attributes.unsigned(2)? as usize, attributes.byte()?, attributes.byte()? & 0x1f, attributes.byte()?)
            }
        };
        let repeat = (info & 0x10 != 0).then_some(repeat);
        if repeat == Some(0) {
            return Err(Error::Invalid("a repeat size of 0"));
        }
        if kind > 1 {
            return Err(Error::Invalid("a function's type"));
        }
        Ok(Function {
            start,
            size,
            repeat,
            is_signal_frame: self.version == 3 && info & 0x80 != 0,
            is_flexible: kind == 1,
            uses_key_b: self.abi == Abi::Aarch64 && info & 0x20 != 0,
            row_count: row_count as u32,
            start_width: width(info & 0xf, "the width of a function's row starts")?,
            rows_offset,
        })
    }

    pub fn rows(&self, function: &Function) -> Result<Rows<'_>, Error> {
        let fields = Fields::at(&self.rows, function.rows_offset, self.big_endian, "a row")?;
        Ok(Rows { table: self, function: *function, fields })
    }
}

/// A function's rows, in order. Ends after the first error.
pub struct Rows<'a> {
    table: &'a Subsection,
    /// Its `row_count` counts down.
    function: Function,
    fields: Fields,
}

impl Iterator for Rows<'_> {
    type Item = Result<Row, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        self.function.row_count = self.function.row_count.checked_sub(1)?;
        Some(self.read().inspect_err(|_| self.function.row_count = 0))
    }
}

impl Rows<'_> {
    fn read(&mut self) -> Result<Row, Error> {
        let start = self.fields.unsigned(self.function.start_width)? as u32;
        let info = self.fields.byte()?;
        let word_bytes = width(info >> 5 & 3, "the size of a row's words")?;
        let mut all = [0; 15];
        let words = &mut all[..usize::from(info >> 1 & 0xf)];
        for word in words.iter_mut() {
            *word = self.fields.signed(word_bytes)? as i32;
        }
        let [cfa, ra, fp] =
            if self.function.is_flexible { self.flexible(words, word_bytes)? } else { self.plain(words, info) };
        let or_fixed = |saved, fixed| if saved == Saved::No && fixed != 0 { Saved::Fixed } else { saved };
        // binutils 2.40, the only writer of version 1, does not show the header's offset for the return address.
        let fixed_ra = if self.table.version == 1 { 0 } else { self.table.fixed_ra };
        let cfa = match cfa {
            Saved::By(recipe) if recipe.base != Base::Cfa => Some(recipe),
            Saved::No => None,
            _ => return Err(Error::Invalid("a CFA that is not based on a register")),
        };
        let (fp, ra) = (or_fixed(fp, self.table.fixed_fp), or_fixed(ra, fixed_ra));
        Ok(Row { start, cfa, fp, ra, ra_is_signed: info & 0x80 != 0 })
    }

    /// The rules for the CFA, the return address and the frame pointer.
    fn plain(&self, words: &[i32], info: u8) -> [Saved; 3] {
        let rule = |index: usize, base, load| {
            words.get(index).map_or(Saved::No, |&offset| Saved::By(Recipe { base, offset, load }))
        };
        let cfa = rule(0, if info & 1 == 0 { Base::Fp } else { Base::Sp }, false);
        match self.table.abi {
            Abi::X86_64 => [cfa, Saved::No, rule(1, Base::Cfa, true)],
            Abi::Aarch64 => [cfa, rule(1, Base::Cfa, true), rule(2, Base::Cfa, true)],
        }
    }

    fn flexible(&self, words: &[i32], word_bytes: usize) -> Result<[Saved; 3], Error> {
        let (fp, sp) = self.table.abi.fp_and_sp();
        let (mut rules, mut words) = ([Saved::No; 3], words.iter());
        for rule in &mut rules {
            let Some(&control) = words.next() else { break };
            let control = control as u32 & u32::MAX >> (32 - 8 * word_bytes);
            if control == 0 {
                *rule = Saved::Placeholder;
                continue;
            }
            let base = match control >> 3 {
                _ if control & 1 == 0 => Base::Cfa,
                number if number == fp => Base::Fp,
                number if number == sp => Base::Sp,
                number => Base::Register(number),
            };
            let offset = *words.next().ok_or(Error::Invalid("a control word without an offset"))?;
            *rule = Saved::By(Recipe { base, offset, load: control & 2 != 0 });
        }
        Ok(rules)
    }
}
