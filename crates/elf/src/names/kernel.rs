//! The names of the kernel and its modules.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{BufRead, BufReader},
    ops::Range,
};

use dawdle_unwind::arch::PAGE_BYTES;

use super::demangle::without_clone_marks;

struct Symbol {
    address: u64,
    name_start: u32,
    /// 0 for a symbol that only ends the function before it.
    name_len: u16,
    /// Changes between the kernel and each module.
    owner: u16,
}

#[derive(Default)]
pub struct KernelSymbols {
    symbols: Vec<Symbol>,
    names: String,
    /// Code that is not in the list: by its start, its end and its name.
    added: BTreeMap<u64, (u64, String)>,
}

impl KernelSymbols {
    /// Empty where the kernel hides its addresses.
    pub fn read() -> KernelSymbols {
        File::open("/proc/kallsyms")
            .map(|file| Self::parse(BufReader::with_capacity(1 << 16, file)))
            .unwrap_or_default()
    }

    /// `lines` are in the format of `/proc/kallsyms`.
    pub fn parse(lines: impl BufRead) -> KernelSymbols {
        Self::parse_moved(lines, |address, _| Some(address))
    }

    /// `place` gives each symbol its address, from the listed one and its module if any, or leaves it out.
    pub fn parse_moved(mut lines: impl BufRead, place: impl Fn(u64, &str) -> Option<u64>) -> KernelSymbols {
        let (mut table, mut line) = (KernelSymbols::default(), String::new());
        let (mut owner, mut owner_name) = (0u16, String::new());
        while lines.read_line(&mut line).is_ok_and(|len| len > 0) {
            let mut fields = line.split_ascii_whitespace();
            let address =
                fields.next().and_then(|hex| u64::from_str_radix(hex, 16).ok()).filter(|&address| address != 0);
            if let (Some(kind), Some(name), module) = (fields.next(), fields.next(), fields.next().unwrap_or_default())
                && let Some(address) = address.and_then(|address| place(address, module))
            {
                // Each BPF program is an allocation of its own.
                if module != owner_name || module == "[bpf]" {
                    (owner, owner_name) = (owner.wrapping_add(1), module.into());
                }
                let is_function = matches!(kind, "t" | "T" | "w" | "W") && !matches!(name, "_etext" | "_einittext");
                let name = if is_function { without_clone_marks(name) } else { "" };
                // The padding in front of each function has a symbol that would double the table.
                if !name.starts_with("__pfx_") {
                    let name_start = table.names.len() as u32;
                    table.symbols.push(Symbol { address, name_start, name_len: name.len() as u16, owner });
                    table.names.push_str(name);
                }
            }
            line.clear();
        }
        table.symbols.sort_by_key(|symbol| symbol.address);
        table.symbols.shrink_to_fit();
        table.names.shrink_to_fit();
        table
    }

    pub fn is_empty(&self) -> bool {
        self.symbols.is_empty()
    }

    /// An empty name takes back what was added there.
    pub fn add(&mut self, addresses: Range<u64>, name: &str) {
        match name {
            "" => self.added.remove(&addresses.start),
            _ => self.added.insert(addresses.start, (addresses.end, name.into())),
        };
    }

    pub fn name(&self, address: u64) -> Option<&str> {
        if let Some((_, (_, name))) = self.added.range(..=address).next_back().filter(|(_, (end, _))| address < *end) {
            return Some(name);
        }
        let after = self.symbols.partition_point(|symbol| symbol.address <= address);
        let symbol = &self.symbols[after.checked_sub(1)?];
        // Nothing says where a module's last function ends, and code loaded later may follow it.
        let is_bounded = self.symbols.get(after).is_some_and(|next| next.owner == symbol.owner);
        let name = &self.names[symbol.name_start as usize..][..usize::from(symbol.name_len)];
        (!name.is_empty() && (is_bounded || address / PAGE_BYTES == symbol.address / PAGE_BYTES)).then_some(name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn functions_end_at_data_and_at_the_edge_of_their_module() {
        let list = "1000 T schedule\n10f0 t __pfx_poll\n1100 t poll.isra.0\n2000 T _etext\n9000 t ext4_read\t[ext4]\n\
                    9100 t ext4_write\t[ext4]\nf000 t xfs_read\t[xfs]\n";
        let symbols = KernelSymbols::parse(list.as_bytes());
        let names =
            [0xfff, 0x1000, 0x1fff, 0x2010, 0x90ff, 0x9200, 0xb000, 0xf004].map(|address| symbols.name(address));
        let expected =
            [None, Some("schedule"), Some("poll"), None, Some("ext4_read"), Some("ext4_write"), None, Some("xfs_read")];
        assert_eq!(names, expected);
    }

    #[test]
    fn hidden_addresses_give_no_names() {
        assert!(KernelSymbols::parse("0000000000000000 T schedule\n".as_bytes()).is_empty());
    }
}
