//! The runtimes whose frames dawdle cannot read.

use std::path::Path;

use crate::{Detected, runtime::Unsupported};

pub fn detect(path: &Path) -> Detected {
    let name = path.file_name()?.to_str()?;
    let is = |program: &str| {
        let rest = name.strip_prefix("lib").unwrap_or(name).strip_prefix(program);
        rest.is_some_and(|rest| rest.bytes().next().is_none_or(|next| b".-0123456789".contains(&next)))
    };
    let (language, remedy) = match () {
        () if is("ruby") => ("Ruby", "`ruby --yjit --yjit-perf` names those that are compiled, and rbspy shows all"),
        () if is("php") => ("PHP", "`opcache.jit_debug=16` names those that are compiled, and phpspy shows all"),
        () if is("coreclr") => (".NET", "start the program with DOTNET_PerfMapEnabled=1 to have them named"),
        () => return None,
    };
    Some(Err(Unsupported(format!("{language} frames are missing, since dawdle does not read that runtime: {remedy}"))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn they_are_known_by_the_names_of_their_files() {
        let language = |name: &str| Some(detect(name.as_ref())?.err()?.0.split(' ').next()?.to_owned());
        let known = ["/lib/libruby-3.1.so.3.1", "/sbin/php-fpm8.2", "php", "libcoreclr.so"].map(language);
        assert_eq!(known.map(Option::unwrap), ["Ruby", "PHP", "PHP", ".NET"]);
        assert_eq!(["phpize", "rubyist", "/php/bin/sh"].map(language), [None, None, None]);
    }
}
