//! Symbols as people wrote them.

mod simplify;

use std::fmt::Write;

use cpp_demangle::DemangleOptions;
use simplify::{TemplateArguments, simplify};

use super::name::MAX_NAME_BYTES;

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
    let plain = match rustc_demangle::try_demangle(symbol) {
        Ok(rust) => bounded(|plain| write!(plain, "{rust:#}")),
        Err(_) if symbol.starts_with("_Z") => cpp(symbol).or_else(|| {
            let ways = [TemplateArguments::Keep, TemplateArguments::Elide];
            ways.into_iter().find_map(|arguments| cpp(&simplify(symbol, arguments)?))
        }),
        Err(_) => None,
    };
    plain.unwrap_or_else(|| symbol.into())
}

pub(crate) fn is_mangled(symbol: &str) -> bool {
    symbol.starts_with("_Z") || rustc_demangle::try_demangle(symbol).is_ok()
}

fn cpp(symbol: &str) -> Option<String> {
    let parsed = cpp_demangle::Symbol::new(symbol).ok()?;
    bounded(|plain| parsed.structured_demangle(plain, &DemangleOptions::new().no_params().no_return_type()))
}

fn bounded(print: impl FnOnce(&mut Bounded) -> std::fmt::Result) -> Option<String> {
    let mut plain = Bounded(String::new());
    match print(&mut plain) {
        Ok(()) => Some(plain.0),
        Err(_) => (plain.0.len() > MAX_NAME_BYTES / 2).then(|| plain.0 + "…"),
    }
}

pub(crate) fn without_clone_marks(symbol: &str) -> &str {
    let is_mark = |at: &usize| symbol[at + 1..].split('.').next().is_some_and(|word| CLONE_MARKS.contains(&word));
    symbol.match_indices('.').map(|(at, _)| at).filter(|&at| at > 0).find(is_mark).map_or(symbol, |at| &symbol[..at])
}

#[cfg(test)]
mod tests {
    use crate::names::demangle::demangle;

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

    #[test]
    fn what_a_name_does_not_need_cannot_keep_it_mangled() {
        for (symbol, plain) in [
            // GCC's `Trait<T>::value`: in the signature, and in that of a function around a lambda.
            ("_ZSt4sqrtIiEN9__gnu_cxx11__enable_ifIXsrSt12__is_integerIT_E7__valueEdE6__typeES3_", "std::sqrt<int>"),
            (
                "_ZZ3runIiENSt9enable_ifIXsrSt9is_scalarIT_E5valueEvE4typeEP3RowS7_ENKUlvE_clEv",
                "run<int>(Row*, Row*)::{lambda()#1}::operator() const",
            ),
            // clang's concepts, whose substitutions still count, and its constraints.
            ("_Z5twiceITk3NumiET_S0_", "twice<int>"),
            ("_Z4findITk4LikeI3KeyE3RowS2_EvT_", "find<Row, Row>"),
            ("_ZN4PairIiEC2IcQcl16_S_constructibleITL0__EEEEOT_", "Pair<int>::Pair<char>"),
            ("_Z4sameIiEbT_S0_QrqXeqfp_fp0_RSt14convertible_toIbEE.resume", "same<int>"),
            ("_ZThn8_N3Row3getITk3NumiEEvT_", "non-virtual thunk to Row::get<int>"),
        ] {
            assert_eq!(demangle(symbol), plain);
        }
        assert_eq!(demangle(&format!("_ZN3Row3getI{}i{}EEvv", "1AI".repeat(60), "E".repeat(60))), "Row::get<...>");
    }

    #[test]
    fn symbols_that_are_cut_or_built_to_explode_do_no_harm() {
        let whole = "_ZZ3runITk3NumiQrqXltfp_fp0_NR3TagEEDTclsr3stdE7declvalIA3_T_EEEM1AKFvvREENKUlTyT_E0_clIiEEDaS1_";
        assert!(demangle(whole).starts_with("run<int>("), "{}", demangle(whole));
        for len in 0..whole.len() {
            assert!(demangle(&whole[..len]).len() <= 2 * whole.len());
        }
        let doubling: String = (0..36).map(|n| format!("S_IS{0}_S{0}_E", char::from_digit(n, 36).unwrap())).collect();
        assert_eq!(demangle(&format!("_ZN1AITk1Ci1B{}E1fEv", doubling.to_uppercase())), "A<...>::f");
        let deep = format!("_Z1fITk1C{}iEvv", "P".repeat(4000));
        assert_eq!(demangle(&deep), deep);
    }
}
