//! Help, completions and the man page, each in front of its real reader.

use crate::harness::Lab;

pub fn commands(lab: &Lab) -> Vec<String> {
    let help = lab.run("dawdle -h");
    let rows = help.split("Commands:\n").nth(1).unwrap().lines().take_while(|row| !row.is_empty());
    let names = rows.filter(|row| !row.starts_with("   ")).filter_map(|row| row.split_whitespace().next());
    names.filter(|&name| name != "help").map(String::from).collect()
}

#[test]
fn the_man_page_is_well_formed_and_has_every_flag() {
    let Some(lab) = Lab::without_root(&["mandoc"]) else { return };
    // A page with a date would differ from build to build.
    assert_eq!(lab.run("dawdle man > dawdle.1; mandoc -T lint -W warning dawdle.1 | grep -v date || true"), "");
    let page = lab.run("mandoc -T ascii -O width=500 dawdle.1 | sed 's/.\x08//g'");
    for command in commands(&lab) {
        let help = lab.run(&format!("dawdle {command} --help"));
        assert!(page.contains(&format!("dawdle {command}")), "{command}");
        let flags = help.split([' ', '\n']).filter(|word| word.starts_with("--") && *word != "--help");
        for flag in flags.map(|flag| flag.trim_end_matches(|c: char| !c.is_alphanumeric())) {
            assert!(page.contains(flag), "{command} {flag}");
        }
    }
    assert!(!page.contains("check-walker"));
}

#[test]
fn shells_complete_commands_flags_and_their_words() {
    let Some(lab) = Lab::without_root(&["bash", "zsh"]) else { return };
    lab.run("dawdle completions bash > script && dawdle completions ZSH | zsh -n");
    let complete = |line: &str| {
        let ask = "COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _dawdle dawdle ${COMP_WORDS[-1]} ${COMP_WORDS[-2]}";
        lab.run(&format!("bash -c '. ./script; COMP_WORDS=({line}); {ask}; echo ${{COMPREPLY[@]}}'"))
    };
    assert_eq!(complete("dawdle expl"), "explain\n");
    assert_eq!(complete("dawdle report --thr"), "--thread\n");
    assert_eq!(complete("dawdle record --unwind s"), "sframe\n");
}

#[test]
fn a_closed_pipe_ends_them_quietly() {
    let Some(lab) = Lab::without_root(&[]) else { return };
    for command in ["man", "completions zsh", "record --help"] {
        assert_eq!(lab.attempt(&format!("(sleep 0.1; dawdle {command}; echo $? >&2) | true")).stderr, "0\n");
    }
}

#[test]
fn short_help_fits_on_a_screen_and_leaves_the_examples_out() {
    let Some(lab) = Lab::without_root(&[]) else { return };
    for command in commands(&lab) {
        let [short, long] = ["-h", "--help"].map(|flag| lab.run(&format!("dawdle {command} {flag}")));
        assert!(short.lines().count() <= 50 && !short.contains("Examples:") && long.contains("Examples:"), "{short}");
    }
}

#[test]
fn colour_is_for_terminals_that_want_it() {
    let Some(lab) = Lab::without_root(&["script"]) else { return };
    lab.run("cp $PROGRAMS/../../crates/profile/tests/golden/version-1.dawdle profile.dawdle");
    let is_styled = |line: &str| {
        let settings = "env -u NO_COLOR -u CLICOLOR -u CLICOLOR_FORCE -u CI TERM=xterm";
        lab.run(&format!("{settings} script -qc '{line}' /dev/null")).contains("\x1b[")
    };
    for arguments in
        ["--help", "report", "stats", "diff profile.dawdle profile.dawdle", "doctor sh", "report absent", "nonsense"]
    {
        let line = format!("dawdle {arguments}");
        assert!(is_styled(&line), "{line}");
        assert!(!is_styled(&format!("NO_COLOR=1 {line}")) && !is_styled(&format!("{line} 2>&1 | cat")), "{line}");
    }
}

#[test]
fn a_slow_read_shows_on_a_terminal_only() {
    let Some(lab) = Lab::without_root(&["script"]) else { return };
    lab.run("cp $PROGRAMS/../../crates/profile/tests/golden/version-1.dawdle whole");
    // The rest of the profile comes only once the terminal has shown that dawdle waits for it.
    let feed = "head -c 20 whole; timeout 30 sh -c \"until grep -q reading..dev shown; do sleep 0.1; done\"; tail -c +21 whole";
    let shown = lab.run(&format!("TERM=xterm script -fqc 'stty rows 24 cols 80; ({feed}) | dawdle stats -' shown"));
    assert!(shown.contains("\rreading ") && shown.contains("engine"), "{shown:?}");
    assert_eq!(lab.attempt("(head -c 20 whole; sleep 0.7; tail -c +21 whole) | dawdle stats -").stderr, "");
}
