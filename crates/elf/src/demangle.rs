//! Symbols as people wrote them.

use std::fmt::Write;

use crate::MAX_NAME_BYTES;

/// What compilers append to the copies and pieces of a function, which belong with it in a profile.
const CLONE_MARKS: [&str; 8] = ["cold", "constprop", "isra", "part", "llvm", "lto_priv", "localalias", "__uniq"];

/// Refuses to grow past the limit, which ends the printing of a name built to explode.
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        if self.0.len() + text.len() > MAX_NAME_BYTES {
            return Err(std::fmt::Error);
        }
        self.0.write_str(text)
    }
}

/// Rust (both manglings) and C++, without hashes, parameters, symbol versions or clone marks.
pub(crate) fn demangle(symbol: &str) -> String {
    let symbol = without_clone_marks(symbol.split_once('@').map_or(symbol, |(name, _)| name));
    let mut plain = Bounded(String::new());
    let printed = if let Ok(rust) = rustc_demangle::try_demangle(symbol) {
        write!(plain, "{rust:#}")
    } else if let Some(cpp) = symbol.starts_with("_Z").then(|| cpp_demangle::Symbol::new(symbol).ok()).flatten() {
        cpp.structured_demangle(&mut plain, &cpp_demangle::DemangleOptions::new().no_params().no_return_type())
    } else {
        return symbol.into();
    };
    match printed {
        Ok(()) => plain.0,
        Err(_) if plain.0.len() > MAX_NAME_BYTES / 2 => plain.0 + "…",
        Err(_) => symbol.into(),
    }
}

pub(crate) fn without_clone_marks(symbol: &str) -> &str {
    let is_mark = |at: &usize| symbol[at + 1..].split('.').next().is_some_and(|word| CLONE_MARKS.contains(&word));
    symbol.match_indices('.').map(|(at, _)| at).filter(|&at| at > 0).find(is_mark).map_or(symbol, |at| &symbol[..at])
}

#[cfg(test)]
mod tests {
    use super::demangle;

    #[test]
    fn each_language_and_decoration() {
        for (symbol, plain) in [
            ("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"),
            ("_ZN4core3fmt5write17h0123456789abcdefE.llvm.42", "core::fmt::write"),
            ("_RNvNtCs1234_7mycrate3foo3bar", "mycrate::foo::bar"),
            ("_ZN7physics4GridIdE5relaxEi", "physics::Grid<double>::relax"),
            ("_Z3maxIiET_S0_S0_.constprop.0.isra.0", "max<int>"),
            ("parse.part.0.cold", "parse"),
            ("memcpy@@GLIBC_2.14", "memcpy"),
            ("i", "i"),
            ("_Znonsense", "_Znonsense"),
        ] {
            assert_eq!(demangle(symbol), plain);
        }
    }
}
