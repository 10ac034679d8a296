//! Spelling a compiler's name of a type as a demangler would.

const MAX_DEPTH: usize = 32;

/// GCC's words and the demangler's, the longer before those that they contain.
const SPELLINGS: [(&str, &str); 10] = [
    ("long long unsigned int", "unsigned long long"),
    ("long long int", "long long"),
    ("long unsigned int", "unsigned long"),
    ("long int", "long"),
    ("short unsigned int", "unsigned short"),
    ("short int", "short"),
    ("__int128 unsigned", "unsigned __int128"),
    ("decltype(nullptr)", "std::nullptr_t"),
    ("{anonymous}", ANONYMOUS_NAMESPACE),
    ("<unnamed>", ANONYMOUS_NAMESPACE),
];

/// `map<int, long>` gives `map`, and `int` and `long`.
pub(super) fn split_arguments(name: &str) -> (&str, Option<Vec<&str>>) {
    let Some(inside) = name.strip_suffix('>').filter(|_| name != "operator<=>") else { return (name, None) };
    let (mut arguments, mut end, mut depth) = (Vec::new(), inside.len(), 0);
    for (at, byte) in inside.bytes().enumerate().rev() {
        if depth == 0 && matches!(byte, b',' | b'<') {
            arguments.insert(0, inside[at + 1..end].trim());
            end = at;
            if byte == b'<' {
                // `<lambda>` is a name.
                return if at == 0 { (name, None) } else { (inside[..at].trim_end(), Some(arguments)) };
            }
        }
        depth += i32::from(matches!(byte, b'>' | b')')) - i32::from(matches!(byte, b'<' | b'('));
    }
    (name, None)
}

/// For types of which there is only the text that GCC made.
pub(super) fn respell(text: &str) -> String {
    move_const(&SPELLINGS.iter().fold(text.into(), |text: String, (from, to)| text.replace(from, to)), 0)
}

/// `const char*` becomes `char const*`.
fn move_const(text: &str, depth: usize) -> String {
    let (base, declarator) = text.split_at(text.trim_end_matches(['*', '&']).len());
    let (base, qualifier) = match base.strip_prefix("const ") {
        Some(base) if !base.ends_with([')', ']']) && !base.ends_with("const") => (base, " const"),
        _ => (base, ""),
    };
    let base = match split_arguments(base) {
        (stem, Some(arguments)) if depth < MAX_DEPTH => {
            with_arguments(stem, &Vec::from_iter(arguments.iter().map(|argument| move_const(argument, depth + 1))))
        }
        _ => base.into(),
    };
    format!("{base}{qualifier}{declarator}")
}

pub(super) const ANONYMOUS_NAMESPACE: &str = "(anonymous namespace)";

pub(super) fn with_arguments(stem: &str, arguments: &[String]) -> String {
    let arguments = arguments.join(", ");
    let gap = |is_needed: bool| if is_needed { " " } else { "" };
    format!("{stem}{}<{arguments}{}>", gap(stem.ends_with('<')), gap(arguments.ends_with('>')))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_from_gcc_gets_the_demanglers_spelling() {
        assert_eq!(
            respell("std::map<const char*, std::pair<const long unsigned int, {anonymous}::Row&> >"),
            "std::map<char const*, std::pair<unsigned long const, (anonymous namespace)::Row&> >"
        );
    }

    #[test]
    fn operators_are_not_template_arguments() {
        for name in ["operator>", "operator->", "operator>>", "operator<=>", "operator<", "<lambda>"] {
            assert_eq!(split_arguments(name), (name, None));
        }
        assert_eq!(split_arguments("operator< <int, f(a, b)>"), ("operator<", Some(vec!["int", "f(a, b)"])));
    }
}
