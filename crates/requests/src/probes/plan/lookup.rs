//! Matching the names that people write with those of functions, and saying what is near.

const MOST_LISTED: usize = 6;

pub(super) fn without_type_arguments(name: &str) -> String {
    let mut depth = 0usize;
    let is_outside = |&c: &char| {
        depth += usize::from(matches!(c, '<' | '['));
        let is_outside = depth == 0;
        depth = depth.saturating_sub(usize::from(matches!(c, '>' | ']')));
        is_outside
    };
    // Rust's newer mangling has a method's type in brackets, also where there is no trait.
    match name.strip_prefix('<').and_then(|rest| rest.split_once(">::")) {
        Some((owner, method)) if !owner.contains(" as ") => {
            format!("{owner}::{method}").replace("::<", "<").chars().filter(is_outside).collect()
        }
        _ if name.starts_with('<') => name.into(),
        _ => name.chars().filter(is_outside).collect(),
    }
}

/// A template's name stands for all its instances.
pub fn is_called(function: &str, wanted: &str) -> bool {
    function == wanted || !function.contains("operator") && without_type_arguments(function) == wanted
}

/// A piece of the name that its symbol has too, however it is mangled.
pub fn stem(name: &str) -> &str {
    // Type arguments, closures and operators are spelled another way there.
    let own = name.rsplit_once(">::").map_or(name, |(_, last)| last).split(['<', '{']).next().unwrap_or_default();
    let mut words = own.rsplit(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    words.find(|word| !word.is_empty() && !name.contains("operator")).unwrap_or_default()
}

pub(super) fn ends_in(function: &str, wanted: &str) -> bool {
    function.strip_suffix(wanted).is_some_and(|start| start.ends_with([':', '.', '/']))
}

pub(super) fn listed(names: &[String]) -> String {
    let more = names.len().saturating_sub(MOST_LISTED);
    let rest = if more > 0 { format!(" and {more} more") } else { String::new() };
    names[..names.len() - more].join(", ") + &rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stems_survive_mangling() {
        for (name, expected) in [
            ("handle", "handle"),
            ("shop::Cart<std::string>::load", "load"),
            ("max<int>", "max"),
            ("sum<std::vector<int>>", "sum"),
            ("a::B::~B", "B"),
            ("<A as b::C>::run::{{closure}}", "run"),
            ("main.(*Server).Serve", "Serve"),
            ("operator new", ""),
        ] {
            assert_eq!(stem(name), expected);
        }
        assert!(is_called("shop::Cart<int>::load", "shop::Cart::load") && !is_called("loader", "load"));
        for in_newer_mangling in ["<shop::Cart>::load", "<shop::Cart<u8>>::load::<i32>"] {
            assert!(is_called(in_newer_mangling, "shop::Cart::load"), "{in_newer_mangling}");
        }
    }
}
