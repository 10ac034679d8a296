//! What a `Method` is called, and its lines.

use std::rc::Rc;

use dawdle_profile::Language;

use super::{
    layout::{HotSpotTables, Layout},
    streams::Stream,
};
use crate::{generated::cookie, memory::Reader, runtime::Source};

const HAS_LINES: u8 = 1;
const MOST_LINES: usize = 1 << 16;
const LONGEST_SYMBOL: usize = 1024;

pub struct Method {
    function: Rc<str>,
    file: Rc<str>,
    /// Where its bytecode starts.
    pub bytecode: u64,
    bytecode_bytes: u32,
    /// Sorted.
    lines: Vec<(u32, u32)>,
}

/// Tells a method from one that had its address before its class was unloaded. A symbol's hash is drawn at random.
pub fn cookie_of(vm: &HotSpotTables, method: u64, read: Reader<'_>) -> Option<u32> {
    let fixed = read.pointer(method, vm.method_const).filter(|_| method.is_multiple_of(8))?;
    let name = read.pointer(read.pointer(read.pointer(fixed, vm.const_pool)?, vm.pool_class)?, vm.class_name)?;
    Some(cookie(name, &[read.u16(name, vm.symbol_hash)?.into(), read.u16(fixed, vm.const_name)?.into()]) | 1)
}

/// A class that the runtime has made has a count and an address in its name, which differ from run to run.
fn class_name(internal: &str) -> String {
    let name = internal.split_once("+0x").or(internal.split_once("/0x")).map_or(internal, |(name, _)| name);
    let end = name.find("$$Lambda").map_or(name.len(), |at| at + "$$Lambda".len());
    name[..end].replace('/', ".")
}

impl Method {
    pub fn read(layout: &Layout, method: u64, read: Reader<'_>) -> Option<Method> {
        let (vm, fixed) = (&layout.tables, read.pointer(method, layout.tables.method_const)?);
        let pool = read.pointer(fixed, vm.const_pool)?;
        let class = read.pointer(pool, vm.pool_class)?;
        let text = |symbol: u64| {
            let length = usize::from(read.u16(symbol, layout.symbol_length)?).min(LONGEST_SYMBOL);
            let bytes = Vec::from_iter(read.bytes(symbol.checked_add(layout.symbol_text.into())?).take(length));
            Some(String::from_utf8_lossy(&bytes).into_owned())
        };
        let constant = |index: u16| text(read.pointer(pool, u64::from(layout.pool_bytes) + 8 * u64::from(index))?);
        let (internal, name) = (text(read.pointer(class, vm.class_name)?)?, constant(read.u16(fixed, vm.const_name)?)?);
        let source = layout.pool_source_file.map_or(read.u16(class, layout.class_source_file), |at| read.u16(pool, at));
        let (class, source) = (class_name(&internal), source.filter(|&index| index != 0).and_then(constant));
        let package = class.rfind('.').map_or(String::new(), |end| class[..=end].replace('.', "/"));

        let bytecode = fixed.checked_add(layout.const_bytes.into())?;
        let bytecode_bytes = read.u16(fixed, layout.const_code_size)?.into();
        let table = Stream { bytes: read.bytes(bytecode + u64::from(bytecode_bytes)), avoids_zero: layout.avoids_zero };
        let most = if read.u8(fixed, layout.const_flags)? & HAS_LINES == 0 { 0 } else { MOST_LINES };
        let mut lines = Vec::from_iter(table.lines().take(most));
        lines.sort_by_key(|&(index, _)| index);
        let file = source.map_or(String::new(), |source| package + &source).into();
        Some(Method { function: format!("{class}.{name}").into(), file, bytecode, bytecode_bytes, lines })
    }

    /// At this index of its bytecode.
    pub fn source(&self, index: Option<u32>) -> Rc<Source> {
        let before = |index: u32| self.lines[..self.lines.partition_point(|&(start, _)| start <= index)].last();
        let line = index.filter(|&index| index < self.bytecode_bytes).and_then(before).map_or(0, |&(_, line)| line);
        Source::new(Language::Java, self.function.clone(), self.file.clone(), line)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn generated_classes_have_the_same_name_in_every_run() {
        for internal in ["a/B$$Lambda$12", "a/B$$Lambda$12+0x00007f3c", "a/B$$Lambda+0x7f3c", "a/B$$Lambda$1/0x8"] {
            assert_eq!(class_name(internal), "a.B$$Lambda");
        }
        assert_eq!(class_name("java/lang/invoke/LambdaForm$MH+0x7f"), "java.lang.invoke.LambdaForm$MH");
    }
}
