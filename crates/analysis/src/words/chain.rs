//! A chain of calls on a line or two.

use dawdle_text::fit;
use unicode_width::UnicodeWidthStr;

/// It ends the list of functions that share their code.
const FOLDED: &str = " [folded]";

pub const LONGEST_NAME: usize = 48;

/// `frames`, outermost first, on at most `most_lines`. What does not fit goes from the outer end.
pub fn lines(frames: &[String], has_more_callers: bool, columns: usize, most_lines: usize) -> Vec<String> {
    let longest =
        if frames.len() == 1 { columns.saturating_sub(4) } else { LONGEST_NAME.min(columns.saturating_sub(4)) };
    let names: Vec<String> = frames.iter().map(|name| fit(&shorten(name, longest), longest)).collect();
    let lay_out = |skipped: usize| {
        let more = (has_more_callers || skipped > 0).then(|| "…".to_owned());
        let mut lines: Vec<String> = Vec::new();
        for name in more.iter().chain(&names[skipped..]) {
            match lines.last_mut() {
                Some(line) if line.width() + 3 + name.width() <= columns => *line = format!("{line} > {name}"),
                Some(_) => lines.push(format!("  > {name}")),
                None => lines.push(name.clone()),
            }
        }
        lines
    };
    (0..names.len())
        .map(lay_out)
        .find(|lines| lines.len() <= most_lines)
        .unwrap_or_else(|| vec![names.last().cloned().unwrap_or_default()])
}

/// On one line. What does not fit goes from the end, or if that matters from the middle.
pub fn abridged(names: &[String], arrow: &str, columns: usize, keeps_end: bool) -> String {
    let with = |kept: usize| {
        let at_end = if keeps_end { kept / 2 } else { 0 };
        let (head, tail) = (&names[..kept - at_end], &names[names.len() - at_end..]);
        let gap = Vec::from_iter((kept < names.len()).then(|| "…".to_owned()));
        [head, &gap, tail].concat().join(arrow)
    };
    let mut tries = (1..=names.len().min(columns)).rev().map(with);
    fit(&tries.find(|line| line.width() <= columns).unwrap_or_else(|| with(names.len().min(1))), columns)
}

/// A long name loses its type arguments first, and then the start of its path.
pub fn shorten(name: &str, columns: usize) -> String {
    if name.width() <= columns {
        return name.into();
    }
    if let Some(list) = name.strip_suffix(FOLDED) {
        let names = Vec::from_iter(list.split(" or ").map(|name| shorten(name, columns / 3)));
        return names.join(" or ") + FOLDED;
    }
    if let Some(nested) = nested_in_python(name).or_else(|| without_java_package(name).map(String::from)) {
        return nested;
    }
    let (short, kept_depth) = (without_arguments(name), usize::from(name.starts_with('<')));
    let mut rest = short.as_str();
    // Java's packages.
    while rest.width() > columns
        && !rest.contains("::")
        && let Some((_, tail)) = rest.split_once(['.', '/']).filter(|(_, tail)| tail.contains('.'))
    {
        rest = tail;
    }
    while rest.width() > columns
        && kept_depth == 0
        && let Some((_, tail)) = rest.split_once("::").filter(|(_, tail)| tail.contains("::"))
    {
        rest = tail;
    }
    rest.into()
}

/// `Mutex::lock`: the function and what it belongs to.
pub fn without_path(name: &str) -> String {
    if let Some(list) = name.strip_suffix(FOLDED) {
        return Vec::from_iter(list.split(" or ").map(without_path)).join(" or ") + FOLDED;
    }
    if let Some(nested) = nested_in_python(name) {
        return nested;
    }
    // A package of Go's goes by the end of its path.
    if let Some((_, in_package)) =
        name.rsplit_once('/').filter(|(path, rest)| !path.contains([' ', '[', '<']) && rest.contains('.'))
    {
        return in_package.into();
    }
    if let Some(in_class) = without_java_package(name) {
        return in_class.into();
    }
    let short = without_arguments(name).replace("<>", "");
    let start = short.rmatch_indices("::").nth(1).filter(|_| !name.starts_with('<')).map_or(0, |(at, _)| at + 2);
    // A module's name adds little to a free function's.
    let is_module =
        |(owner, _): &(&str, &str)| start > 0 && owner.starts_with(char::is_lowercase) && !short.ends_with('}');
    short[start..].split_once("::").filter(is_module).map_or(&short[start..], |(_, function)| function).into()
}

/// Packages are in lower case, and a class is not.
fn without_java_package(name: &str) -> Option<&str> {
    let (package, _) = name.rsplit_once('.')?.0.rsplit_once('.')?;
    let (rest, is_plain) =
        (&name[package.len() + 1..], |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'.');
    (package.contains('.') && package.bytes().all(is_plain) && rest.starts_with(char::is_uppercase)).then_some(rest)
}

/// Its own name, for a function that is defined inside another. One without a name goes by that other: `buy.<lambda>`.
fn nested_in_python(name: &str) -> Option<String> {
    let Some((outer, own)) = name.rsplit_once(".<locals>.") else {
        return (name.ends_with('>') && name.contains(".<")).then(|| name.into());
    };
    let outer = outer.rsplit_once('.').map_or(outer, |(_, last)| last);
    Some(if own.starts_with('<') { format!("{outer}.{own}") } else { own.into() })
}

fn without_arguments(name: &str) -> String {
    let (mut short, mut depth) = (String::new(), 0usize);
    // A leading `<Type as Trait>` is the name itself.
    let kept_depth = usize::from(name.starts_with('<'));
    for c in name.chars() {
        depth = depth.saturating_sub(usize::from(c == '>' && !short.ends_with('-')));
        if depth <= kept_depth {
            short.push(c);
        }
        depth += usize::from(c == '<');
    }
    short
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_innermost_frames_are_kept() {
        let frames = ["main", "serve", "handle_request", "read"].map(String::from);
        assert_eq!(lines(&frames, false, 80, 1), ["main > serve > handle_request > read"]);
        assert_eq!(lines(&frames, false, 26, 1), ["… > handle_request > read"]);
        assert_eq!(lines(&frames, false, 26, 2), ["main > serve", "  > handle_request > read"]);
    }

    #[test]
    fn long_names_keep_what_tells_them_apart() {
        assert_eq!(shorten("a::b::Map<K, Vec<V>>::insert", 20), "a::b::Map<>::insert");
        assert_eq!(shorten("alpha::beta::Map<K>::insert", 14), "Map<>::insert");
        assert_eq!(
            ["std::sync::Mutex<T>::lock", "std::thread::sleep", "read"].map(without_path),
            ["Mutex::lock", "sleep", "read"]
        );
        assert_eq!(
            ["Shop.buy.<locals>.<listcomp>", "atomic.<locals>.inner"].map(without_path),
            ["buy.<listcomp>", "inner"]
        );
    }

    #[test]
    fn folded_functions_are_shortened_each_by_itself() {
        let name = "app::Key::operator< or app::store::Row::len [folded]";
        assert_eq!(shorten(name, 30), "Key::operator< or Row::len [folded]");
        assert_eq!(without_path(name), "Key::operator< or Row::len [folded]");
    }
}
