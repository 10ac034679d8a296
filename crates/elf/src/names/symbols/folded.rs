//! Telling several names of one function from several functions that share their code.
//!
//! Linkers fold functions whose code is the same (`--icf`), and so do GCC (`-fipa-icf`) and rustc (`mergefunc`). Their
//! symbols then look like aliases, and nothing at that address says which of them was called.

use std::collections::{BTreeMap, BTreeSet};

use crate::names::demangle::{demangle, is_mangled};

/// A list of names goes on until it is this long.
const LIST_BYTES: usize = 1024;
/// C libraries keep their internal aliases here.
const RESERVED_PREFIXES: [&str; 2] = ["__", "_IO_"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Binding {
    /// It is `static` in its source file.
    Static,
    Weak,
    Other,
}

/// What a symbol table says of an address.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Function {
    pub name: String,
    /// The name lists several functions.
    pub is_folded: bool,
}

/// `symbols` are those of one address and size, the plainest first. `is_cut` says that there are more.
pub(super) fn choose(symbols: &[(String, Binding)], linker_can_fold: bool, is_cut: bool) -> Option<Function> {
    // C++ and Rust have no aliases to speak of, but for constructors and destructors, which demangle to one name.
    let (mangled, plain): (Vec<_>, Vec<_>) = symbols.iter().partition(|(symbol, _)| is_mangled(symbol));
    let mut names: BTreeSet<String> = mangled.iter().map(|(symbol, _)| demangle(symbol)).collect();
    names.extend(c_functions(&plain, linker_can_fold));
    Some(match names.len() {
        0 | 1 => Function { name: demangle(&symbols.first()?.0), is_folded: false },
        _ => Function { name: list(&names, is_cut), is_folded: true },
    })
}

/// The names that seem to be of different functions. An alias in C is weak or reserved, or is another name with a prefix.
fn c_functions(symbols: &[&(String, Binding)], linker_can_fold: bool) -> Vec<String> {
    let mut functions = Vec::<String>::new();
    let mut has_exported = false;
    for (symbol, binding) in symbols {
        let name = demangle(symbol);
        let is_reserved = RESERVED_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
        let extends = |other: &String| {
            name.strip_suffix(other.as_str()).is_some_and(|prefix| prefix.is_empty() || prefix.ends_with('_'))
        };
        // The compiler keeps the addresses of functions apart unless they are static.
        let can_be_folded = linker_can_fold || *binding == Binding::Static || !has_exported;
        let is_alias = *binding == Binding::Weak || is_reserved || functions.iter().any(extends) || !can_be_folded;
        if functions.is_empty() || !is_alias {
            has_exported |= *binding != Binding::Static;
            functions.push(name);
        }
        // A weak symbol is an alias of one of the others.
        if symbols[0].1 == Binding::Weak {
            break;
        }
    }
    functions
}

/// `File::write or UnixStream::write [folded]`. The mark comes last, since views shorten a name at its start or middle.
fn list(names: &BTreeSet<String>, is_cut: bool) -> String {
    let mut instances = BTreeMap::<Vec<&str>, Vec<&str>>::new();
    for name in names {
        let pieces = split_at_arguments(name);
        let common = instances.entry(pieces.iter().step_by(2).copied().collect()).or_insert_with(|| pieces.clone());
        common.iter_mut().zip(pieces).filter(|(common, own)| *common != own).for_each(|(common, _)| *common = "…");
    }
    let (mut rest, mut text) = (instances.into_values().map(|pieces| pieces.concat()), String::new());
    while text.len() < LIST_BYTES
        && let Some(name) = rest.next()
    {
        text = if text.is_empty() { name } else { format!("{text} or {name}") };
    }
    text + if is_cut || rest.next().is_some() { " or others [folded]" } else { " [folded]" }
}

/// Every second piece is a list of template or generic arguments: `Vec<`, `u8`, `>::push`.
fn split_at_arguments(name: &str) -> Vec<&str> {
    let (mut pieces, mut start, mut depth) = (Vec::new(), 0, 0);
    for (at, bracket) in name.match_indices(['<', '>']) {
        let before = &name[..at];
        // Rust's `<Type as Trait>` is a path.
        let follows_name = before.ends_with(|c: char| c.is_alphanumeric() || "_:".contains(c));
        if bracket == "<" && (depth > 0 || follows_name && !before.ends_with("operator")) {
            depth += 1;
            if depth == 1 {
                pieces.push(&name[start..=at]);
                start = at + 1;
            }
        } else if bracket == ">" && depth > 0 && !before.ends_with('-') {
            depth -= 1;
            if depth == 0 {
                pieces.push(&name[start..at]);
                start = at;
            }
        }
    }
    if depth > 0 {
        return vec![name];
    }
    pieces.push(&name[start..]);
    pieces
}

#[cfg(test)]
mod tests {
    use crate::names::symbols::folded::{Binding::*, *};

    fn name(symbols: &[(&str, Binding)], linker_can_fold: bool) -> String {
        let symbols = Vec::from_iter(symbols.iter().map(|&(symbol, binding)| (symbol.into(), binding)));
        choose(&symbols, linker_can_fold, false).unwrap().name
    }

    #[test]
    fn aliases_of_one_function_stay_plain() {
        for (symbols, plain) in [
            (&[("read", Other), ("__read", Other), ("__GI___libc_read", Static)][..], "read"),
            (&[("strchr", Other), ("index", Weak)], "strchr"),
            (&[("raise", Weak), ("gsignal", Other)], "raise"),
            (&[("malloc", Other), ("mi_malloc", Other)], "malloc"),
            (&[("__memcpy_avx", Static), ("__memmove_avx", Static)], "__memcpy_avx"),
            (&[("glob@GLIBC_2.2.5", Other), ("glob@@GLIBC_2.27", Other)], "glob"),
            (&[("parse", Other), ("parse.localalias", Static)], "parse"),
            (&[("_ZN4GridC1Ev", Other), ("_ZN4GridC2Ev", Other)], "Grid::Grid"),
        ] {
            assert_eq!(name(symbols, true), plain);
        }
    }

    #[test]
    fn c_functions_are_folded_only_by_some_linkers_or_if_static() {
        assert_eq!(name(&[("load", Other), ("store", Other)], false), "load");
        assert_eq!(name(&[("load", Other), ("store", Other)], true), "load or store [folded]");
        assert_eq!(name(&[("load", Other), ("store", Static)], false), "load or store [folded]");
        assert_eq!(name(&[("load", Static), ("store", Other)], false), "load or store [folded]");
    }

    #[test]
    fn instances_of_one_template_are_listed_once() {
        let symbols = [("_ZN3VecIiE4growIcEEvv", Weak), ("_ZN3VecIjE4growIcEEvv", Weak), ("_ZN3SetltEv", Weak)];
        assert_eq!(name(&symbols, false), "Set::operator< or Vec<…>::grow<char> [folded]");
        assert_eq!(split_at_arguments("<Vec<fn() -> u8> as Drop>::drop"), ["<Vec<", "fn() -> u8", "> as Drop>::drop"]);
    }

    #[test]
    fn a_long_list_says_that_it_is_cut() {
        let names = (0..1000).map(|number| format!("f{number}")).collect();
        let listed = list(&names, false);
        assert!(listed.len() < 2 * LIST_BYTES && listed.ends_with(" or others [folded]"), "{listed}");
    }
}
