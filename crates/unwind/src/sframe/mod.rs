//! SFrame, versions 1 to 3, for x86-64 and AArch64.

pub(crate) mod lower;
mod read;

use std::fmt;

pub use read::{Rows, tables};

use crate::{arch::Machine, bytes::Bytes};

pub const MAX_SECTION_BYTES: usize = 64 << 20;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("no SFrame magic number at offset {0}")]
    Magic(usize),
    #[error("SFrame version {0} is not supported (1 to 3 are)")]
    Version(u8),
    #[error("SFrame ABI {0} is not supported (x86-64 and AArch64 are)")]
    Abi(u8),
    #[error("the section is cut short in {0}")]
    Short(&'static str),
    #[error("{0} is not valid")]
    Invalid(&'static str),
    #[error("the section is larger than {} MiB", MAX_SECTION_BYTES >> 20)]
    TooLarge,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Abi {
    Aarch64,
    X86_64,
}

impl Abi {
    pub(crate) fn machine(self) -> Machine {
        if self == Abi::X86_64 { Machine::X86_64 } else { Machine::Aarch64 }
    }

    /// The DWARF numbers of the frame pointer and the stack pointer.
    fn fp_and_sp(self) -> (u32, u32) {
        match self {
            Abi::Aarch64 => (29, 31),
            Abi::X86_64 => (6, 7),
        }
    }
}

/// One header with its functions. A linker that does not know SFrame leaves several of these end to end.
#[derive(Clone, Debug)]
pub struct Subsection {
    pub version: u8,
    pub abi: Abi,
    pub function_count: usize,
    flags: u8,
    big_endian: bool,
    fixed_fp: i8,
    fixed_ra: i8,
    address: u64,
    /// From the start of the table.
    index_offset: usize,
    index: Bytes,
    rows: Bytes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Function {
    pub start: u64,
    pub size: u32,
    /// The rows repeat with this period, as in a PLT, and their starts count from the start of each repeat.
    pub repeat: Option<u8>,
    pub is_signal_frame: bool,
    /// Rules may name any register and load from memory.
    pub is_flexible: bool,
    /// The return address is signed with AArch64's key B.
    pub uses_key_b: bool,
    pub row_count: u32,
    start_width: usize,
    rows_offset: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row {
    /// From the start of the function.
    pub start: u32,
    /// `None` in an outermost frame.
    pub cfa: Option<Recipe>,
    pub fp: Saved,
    pub ra: Saved,
    pub ra_is_signed: bool,
}

/// `base + offset`, or the word at that address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Recipe {
    pub base: Base,
    pub offset: i32,
    pub load: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Base {
    Cfa,
    Fp,
    Sp,
    /// By DWARF number.
    Register(u32),
}

/// What a row says of the frame pointer or the return address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Saved {
    No,
    /// At the header's fixed offset from the CFA.
    Fixed,
    /// No rule, but a word that holds its place before the next one.
    Placeholder,
    By(Recipe),
}

/// As `objdump --sframe` spells it.
impl fmt::Display for Recipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let base = match self.base {
            Base::Cfa => return write!(f, "c{:+}", self.offset),
            Base::Fp => "fp".into(),
            Base::Sp => "sp".into(),
            Base::Register(number) => format!("r{number}"),
        };
        if self.load { write!(f, "({base}{:+})", self.offset) } else { write!(f, "{base}{:+}", self.offset) }
    }
}

/// As `objdump --sframe` spells it.
impl fmt::Display for Saved {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Saved::No => f.write_str("u"),
            Saved::Fixed => f.write_str("f"),
            Saved::Placeholder => f.write_str("U"),
            Saved::By(recipe) => recipe.fmt(f),
        }
    }
}

impl Row {
    /// The CFA, FP and RA columns of `objdump --sframe`.
    pub fn columns(&self) -> [String; 3] {
        let Some(cfa) = self.cfa else { return ["RA undefined".into(), String::new(), String::new()] };
        [cfa.to_string(), self.fp.to_string(), format!("{}{}", self.ra, if self.ra_is_signed { "[s]" } else { "" })]
    }
}
