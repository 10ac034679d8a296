//! The manual against the program. With `UPDATE_MANUAL=1`, what is generated is written and not compared.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use crate::{harness::Lab, help::commands};

const FILTERS: &str = "Filters:";

fn root() -> PathBuf {
    crate::harness::programs().join("../..").canonicalize().unwrap()
}

fn pages() -> BTreeMap<PathBuf, String> {
    let folders = ["", "docs/guide", "docs/reference", "docs/internals"].map(|folder| root().join(folder));
    let paths = folders.iter().flat_map(|folder| fs::read_dir(folder).unwrap()).map(|entry| entry.unwrap().path());
    let pages = paths.filter(|path| path.extension().is_some_and(|it| it == "md"));
    pages.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

/// The parts at odd places are blocks of code, each with its language on its first line.
fn parts(page: &str) -> impl Iterator<Item = &str> {
    page.split("```")
}

fn assert_is_current(path: &Path, fresh: &str) {
    if std::env::var_os("UPDATE_MANUAL").is_some() {
        fs::write(path, fresh).unwrap();
    }
    let kept = fs::read_to_string(path).unwrap();
    let difference = kept.lines().zip(fresh.lines()).find(|(kept, fresh)| kept != fresh);
    assert!(kept == fresh, "run `UPDATE_MANUAL=1 cargo test manual::` for {}: {difference:#?}", path.display());
}

/// As GitHub makes it.
fn anchor(heading: &str) -> String {
    let kept = heading.trim_start_matches('#').trim().chars().filter(|c| c.is_alphanumeric() || " -_".contains(*c));
    kept.collect::<String>().to_lowercase().replace(' ', "-")
}

#[test]
fn every_link_leads_somewhere_and_every_page_is_linked() {
    let (pages, mut linked) = (pages(), vec![root().join("README.md")]);
    for (path, page) in &pages {
        let targets = parts(page).step_by(2).flat_map(|prose| prose.split("](").skip(1));
        for target in targets.map(|rest| rest.split(')').next().unwrap()).filter(|it| !it.contains("://")) {
            let (file, heading) = target.split_once('#').unwrap_or((target, ""));
            let file = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let file = file.canonicalize().unwrap_or_else(|_| panic!("{}: {target}", path.display()));
            let has_it = |line: &str| line.starts_with('#') && anchor(line) == heading;
            assert!(heading.is_empty() || pages[&file].lines().any(has_it), "{}: {target}", path.display());
            linked.push(file);
        }
    }
    assert_eq!(pages.keys().find(|page| !linked.contains(page)), None);
}

/// An example is a block that begins with a prompt. It reads a profile of `docs/examples`.
#[test]
fn examples_are_what_dawdle_prints() {
    let (lab, mut examples) = (Lab::without_root(&[]).unwrap(), 0);
    lab.run(&format!("cp {}/docs/examples/*.dawdle .", root().display()));
    for (path, page) in pages() {
        let refresh = |part: &str| match part.strip_prefix("text\n$ ").and_then(|rest| rest.lines().next()) {
            Some(line) => {
                examples += 1;
                let printed = lab.run(line);
                format!(
                    "text\n$ {line}\n{}",
                    String::from_iter(printed.lines().map(|it| format!("{}\n", it.trim_end())))
                )
            }
            None => part.into(),
        };
        let fresh = Vec::from_iter(parts(&page).map(refresh)).join("```");
        if fresh != page {
            assert_is_current(&path, &fresh);
        }
    }
    assert!(examples > 10);
}

#[test]
fn every_flag_in_a_command_line_exists() {
    let lab = Lab::without_root(&[]).unwrap();
    let helps = BTreeMap::from_iter(commands(&lab).into_iter().map(|it| (lab.run(&format!("dawdle {it} --help")), it)));
    for (path, page) in pages() {
        let lines = parts(&page).filter_map(|part| part.strip_prefix("sh\n")).flat_map(str::lines);
        for rest in lines.flat_map(|line| line.split("dawdle ").skip(1)) {
            let mut words =
                rest.split(' ').take_while(|word| !["--", "#", "|", "&&"].contains(word) && !word.contains('('));
            let name = words.next();
            let Some((help, _)) = helps.iter().find(|(_, command)| Some(command.as_str()) == name) else { continue };
            for flag in words.filter(|word| word.starts_with("--")) {
                assert!(help.split([' ', '\n']).any(|word| word == flag), "{}: {rest}", path.display());
            }
        }
    }
}

/// `--help` as Markdown: what it says first, a table for each group of flags, and its examples.
fn describe(help: &str) -> (String, String) {
    let (help, examples) = help.split_once("\nExamples:\n").unwrap();
    let (about, rest) = help.split_once("Usage: ").unwrap();
    let (usage, flags) = rest.split_once("\n\n").unwrap_or((rest, ""));
    let (mut tables, mut group) = ([String::new(), String::new()], "");
    // A flag's first paragraph has no full stop.
    let flags = Vec::from_iter(flags.split("\n          \n").map(|text| text.trim_end_matches('.')))
        .join(".\n")
        .replace("].\n", "]\n");
    for line in flags.lines().filter(|line| !line.trim().is_empty()) {
        let words = line.trim().replace('|', "\\|");
        group = if line.starts_with(' ') { group } else { line };
        let table = &mut tables[usize::from(group == FILTERS)];
        let more = match line.len() - line.trim_start().len() {
            0 => format!("\n\n| {} | |\n|---|---|", words.trim_end_matches(':')),
            1..10 => format!("\n| `{words}` | |"),
            _ => table.pop().map(|_| format!("{} |", words.replace('<', "&lt;"))).unwrap(),
        };
        *table += &more;
    }
    let [own, filters] = tables.map(|table| {
        let rows = Vec::from_iter(table.lines().filter(|row| !row.contains("--help`"))).join("\n");
        rows.trim_end_matches("\n\n| Options | |\n|---|---|").to_owned()
    });
    let examples = String::from_iter(examples.lines().map(|line| format!("{}\n", line.trim())));
    let about = about.trim().trim_end_matches('.');
    (format!("{about}.\n\n```text\n{}\n```{own}\n\n```sh\n{examples}```\n", usage.trim()), filters)
}

#[test]
fn the_list_of_commands_is_that_of_the_help() {
    let lab = Lab::without_root(&[]).unwrap();
    let help = |command: &str| describe(&lab.run(&format!("dawdle {command} --help")));
    let mut page = "# Commands\n\nThis page is generated from `dawdle COMMAND --help`.\n".to_owned();
    let usual = help("report").1;
    for command in commands(&lab) {
        let (text, filters) = help(&command);
        page += &format!("\n## dawdle {command}\n\n{text}");
        if !filters.is_empty() {
            let has = |row: &&str| [&filters, &text].iter().any(|all| all.contains(row.split(" | ").next().unwrap()));
            let lacks =
                Vec::from_iter(usual.lines().filter(|row| !has(row)).map(|row| row[2..].split(" | ").next().unwrap()));
            let except = if lacks.is_empty() { String::new() } else { format!(", except for {}", lacks.join(", ")) };
            page += &format!("\nIt takes the [filters](#filters){except}.\n");
            let more = filters.lines().filter(|row| !usual.contains(row.split(" | ").next().unwrap()));
            let more = String::from_iter(more.map(|row| format!("{row}\n")));
            page += &if more.is_empty() { more } else { format!("\n| More filters | |\n|---|---|\n{more}") };
        }
    }
    assert_is_current(&root().join("docs/reference/commands.md"), &format!("{page}\n## Filters{usual}\n"));
}
