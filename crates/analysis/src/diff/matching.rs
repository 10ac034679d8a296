//! Giving a function the same name on both sides, although its file was rebuilt.

use dawdle_profile::{Module, ModuleKind};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    noise::Tallies,
    side::{Side, Symbol},
    stack::DiffStack,
};

/// What compilers append to the copies and pieces of a function. A recording is mostly free of them already, but
/// names from perf maps and imports are as they came.
const CLONE_MARKS: [&str; 8] = ["cold", "constprop", "isra", "part", "llvm", "lto_priv", "localalias", "__uniq"];

/// The names that both sides use, and what is known of each.
#[derive(Default)]
pub(super) struct Names {
    pub all: Vec<String>,
    pub traits: Vec<Traits>,
    ids: FxHashMap<String, u32>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Traits {
    pub is_library: bool,
    pub is_named: bool,
    /// Its code is not known to be the same on both sides, or is not described alike.
    pub is_rebuilt: bool,
}

impl Names {
    fn id(&mut self, name: String, traits: Traits) -> u32 {
        let id = *self.ids.entry(name).or_insert_with_key(|name| {
            self.all.push(name.clone());
            self.traits.push(traits);
            self.all.len() as u32 - 1
        });
        self.traits[id as usize].is_rebuilt |= traits.is_rebuilt;
        id
    }
}

/// Without what differs from build to build, or from run to run of a JIT.
fn stable_name(name: &str) -> String {
    let is_hex = |text: &str| text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let mut name = name.split(" [clone ").next().unwrap_or(name);
    let is_mark = |at: &usize| name[at + 1..].split('.').next().is_some_and(|word| CLONE_MARKS.contains(&word));
    // In a Go or Java name, such a word may be a package.
    let is_suffix = |at: &usize| {
        name[at + 1..]
            .split('.')
            .all(|word| CLONE_MARKS.contains(&word) || word.parse::<u128>().is_ok() || word.len() > 15)
    };
    if let Some(at) = name.match_indices('.').map(|(at, _)| at).find(|at| *at > 0 && is_mark(at) && is_suffix(at)) {
        name = &name[..at];
    }
    if let Some((path, hash)) = name.rsplit_once("::h")
        && hash.len() == 16
        && is_hex(hash)
    {
        name = path;
    }
    // V8 marks how far it has optimised a function, and ends with where it starts in its file.
    if let Some(rest) = ["JS:", "LazyCompile:", "Function:"].iter().find_map(|kind| name.strip_prefix(kind)) {
        let place = |c: char| c == ':' || c.is_ascii_digit();
        let rest = rest.trim_start_matches(['~', '*', '^', '+', '\'']);
        // Only its place tells an anonymous function from the next.
        return format!("JS:{}", if rest.starts_with(' ') { rest } else { rest.trim_end_matches(place) });
    }
    // The JVM numbers its lambda classes as it makes them.
    match name.split_once("$$Lambda") {
        Some((class, rest)) => {
            let is_number = |c: char| c.is_ascii_hexdigit() || "$/x".contains(c);
            let rest = rest.strip_prefix(".0x").unwrap_or(rest);
            format!("{class}$$Lambda{}", rest.trim_start_matches(is_number))
        }
        None => name.into(),
    }
}

/// `libssl` of `libssl.so.3`, and `app` of `app-1.2`.
fn stem(module: &Module) -> &str {
    let name = module.file_name().split(".so").next().unwrap_or_default();
    name.trim_end_matches(|c: char| c.is_ascii_digit() || "-._".contains(c))
}

/// Each side's symbols as ids in `names`.
fn translate(sides: [&Side; 2], names: &mut Names) -> [Vec<u32>; 2] {
    let build = |side: usize, symbol: &Symbol| {
        Some(&sides[side].modules[symbol.module].build_id[..]).filter(|id| !id.is_empty())
    };
    // One side may have names that the other lacks for the very same file.
    let mut by_start = FxHashMap::<(&[u8], u64), &Symbol>::default();
    for (side, symbol) in (0..2).flat_map(|side| sides[side].symbols.iter().map(move |symbol| (side, symbol))) {
        if let Some(place) = build(side, symbol).zip(symbol.start) {
            let best = by_start.entry(place).or_insert(symbol);
            *best = if best.is_named { best } else { symbol };
        }
    }
    [0, 1].map(|side| {
        let others = || sides[1 - side].modules.iter();
        let builds: FxHashMap<&[u8], &Module> = others().map(|module| (&module.build_id[..], module)).collect();
        let stems: FxHashSet<&str> = others().map(stem).collect();
        let id = |symbol: &Symbol| {
            let module = &sides[side].modules[symbol.module];
            let twin = build(side, symbol).and_then(|id| builds.get(id));
            let by_place = || by_start.get(&build(side, symbol).zip(symbol.start)?).copied();
            let symbol = if symbol.is_named { symbol } else { by_place().unwrap_or(symbol) };
            let name = match twin {
                _ if symbol.is_named => stable_name(&symbol.name),
                // An address means nothing in another build.
                None if module.kind == ModuleKind::Elf && stems.contains(stem(module)) => {
                    format!("[unnamed in {}]", stem(module))
                }
                None if module.kind == ModuleKind::Elf => "[unnamed]".into(),
                _ => symbol.name.clone(),
            };
            let is_rebuilt = twin.is_none_or(|twin| twin.notes.has_debug_info != module.notes.has_debug_info);
            names.id(name, Traits { is_library: symbol.is_library, is_named: symbol.is_named, is_rebuilt })
        };
        sides[side].symbols.iter().map(id).collect()
    })
}

/// Both sides' stacks in the same names.
pub(super) fn match_stacks(sides: [&Side; 2], names: &mut Names) -> Vec<DiffStack> {
    let ids = translate(sides, names);
    let stacks = (0..2).flat_map(|side| sides[side].stacks.iter().map(move |stack| (side, stack)));
    merged(stacks.map(|(side, stack)| {
        let cut = stack.end.marker().map(|marker| names.id(marker, Traits { is_named: true, ..Traits::default() }));
        let mut frames: Vec<u32> =
            cut.into_iter().chain(stack.symbols.iter().map(|&at| ids[side][at as usize])).collect();
        frames.dedup_by(|a, b| a == b && !names.traits[*a as usize].is_named);
        let mut tallies = Tallies::default();
        tallies.0[side] = stack.tally;
        DiffStack { frames, doing: stack.doing, tallies }
    }))
}

/// Equal stacks as one, in order.
pub(super) fn merged(stacks: impl IntoIterator<Item = DiffStack>) -> Vec<DiffStack> {
    let mut stacks = Vec::from_iter(stacks);
    stacks.sort_unstable_by(|a, b| (&a.frames, a.doing).cmp(&(&b.frames, b.doing)));
    stacks.dedup_by(|next, kept| {
        let is_same = (&next.frames, next.doing) == (&kept.frames, kept.doing);
        if is_same {
            kept.tallies.merge(&next.tallies);
        }
        is_same
    });
    stacks
}

#[cfg(test)]
mod tests {
    use crate::diff::matching::stable_name;

    #[test]
    fn what_differs_between_builds_is_left_out_of_a_name() {
        for (name, stable) in [
            ("parse.isra.0.cold", "parse"),
            ("parse(int) [clone .constprop.1]", "parse(int)"),
            ("app::run::h0123456789abcdef.llvm.1234", "app::run"),
            ("JS:*render /srv/a.js:10:3", "JS:render /srv/a.js"),
            ("LazyCompile:~ /srv/a.js:10:3", "JS: /srv/a.js:10:3"),
            ("Shop$$Lambda$12/0x0000000800c01a08.apply", "Shop$$Lambda.apply"),
        ] {
            assert_eq!(stable_name(name), stable);
        }
        for name in ["main.part.Join", "app::hash", "runtime.gcDrain.func1", ".cold", "é."] {
            assert_eq!(stable_name(name), name);
        }
    }
}
