//! What `dawdle export` writes where, and what it refuses.

use std::fs;

use super::made_up;
use crate::harness::Lab;

const FORMATS: [&str; 7] = ["jsonl", "folded", "pprof", "firefox", "perfetto", "speedscope", "otlp"];

fn lab() -> Option<Lab> {
    Lab::without_root(&["script", "gzip"]).inspect(made_up::shop)
}

#[test]
fn binary_never_goes_to_a_terminal() {
    let Some(lab) = lab() else { return };
    let on_terminal = |arguments: &str| lab.attempt(&format!("script -qec 'dawdle export {arguments}' /dev/null"));
    lab.run("ln -s /dev/tty tty.folded.gz");
    for arguments in ["--format pprof", "--format perfetto -o -", "--format otlp -o /dev/tty", "-o tty.folded.gz"] {
        let done = on_terminal(arguments);
        assert!(
            done.status == Some(1) && done.stdout.contains("garble") && done.stdout.lines().count() == 1,
            "{}",
            done.stdout
        );
    }
    assert!(on_terminal("-o a.pprof").stdout.contains("go tool pprof -http=: a.pprof"));
}

#[test]
fn a_file_has_what_a_pipe_gets_and_hostile_names_stay_text() {
    let Some(lab) = lab() else { return };
    for format in FORMATS {
        lab.run(&format!("dawdle export --format {format} | gzip -dcf > piped"));
        lab.run(&format!("dawdle export --format {format} -o named.gz && gzip -dc named.gz | cmp - piped"));
        let bytes = fs::read(lab.path("piped")).unwrap();
        let has = |text: &str| bytes.windows(text.len()).any(|window| window == text.as_bytes());
        assert!(has("[2J") && !has("\u{1b}[2J") && !has("a;\n") && !has("\u{202e}"), "{format}");
    }
    // A name that ends in a number must not pass for a count.
    assert!(lab.run("dawdle export --format folded").contains("\\u{202e}_1 21000\n"));
}

#[test]
fn a_closed_pipe_ends_every_format_quietly() {
    let Some(lab) = lab() else { return };
    for arguments in FORMATS.into_iter().chain(["pprof -o /dev/stdout"]) {
        let (reader, writer) = std::io::pipe().unwrap();
        let mut command = lab.command(&format!("read -r go; exec dawdle export --format {arguments}"));
        let mut child = command
            .stdin(std::process::Stdio::piped())
            .stdout(writer)
            .stderr(std::process::Stdio::piped())
            .spawn()
            .unwrap();
        drop((reader, child.stdin.take()));
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{arguments}: {output:?}");
    }
}

#[test]
fn mistakes_and_gaps_are_told() {
    let Some(lab) = lab() else { return };
    for (arguments, status, words) in [
        ("", 2, "--format"),
        ("-o out.json", 1, "speedscope (.speedscope.json)"),
        ("-o out.pftrace --with waker", 1, "Leave it out"),
        ("--format pprof -o profile.dawdle", 1, "the profile itself"),
        ("missing.dawdle -o out.pprof", 1, "there is no missing.dawdle"),
        ("--format firefox -o /dev/full", 1, "no space left"),
        ("--format folded", 0, "lost records (3 ring_full)"),
        ("--format folded --pid 1", 0, "no events"),
    ] {
        let done = lab.attempt(&format!("dawdle export {arguments}"));
        assert!(done.status == Some(status) && done.stderr.contains(words), "{arguments}: {}", done.stderr);
    }
    assert_eq!(lab.run("ls -A"), "profile.dawdle\n");
}

#[test]
fn a_large_export_says_when_it_has_no_temporary_folder() {
    let Some(lab) = lab() else { return };
    made_up::long(&lab, 200_000);
    let done = lab.attempt("TMPDIR=missing dawdle export -o out.firefox.json");
    assert!(done.status == Some(1) && done.stderr.contains("Set TMPDIR"), "{}", done.stderr);
    let samples = lab.json("dawdle export --format firefox")["threads"][0]["samples"].take();
    assert!(samples["length"] == 200_000 && samples["time"][199_999] == 199_999.0);
}

#[test]
fn no_export_has_a_commands_arguments() {
    let Some(lab) = Lab::new(&["gzip"]) else { return };
    lab.run("dawdle record -- sh -c 'sleep 0.1' 'a (pid 1)' --password=hunter2");
    assert!(lab.run("dawdle stats").contains("--password=hunter2"));
    for format in ["folded", "jsonl", "pprof", "firefox", "perfetto", "speedscope", "otlp"] {
        lab.run(&format!("dawdle export --format {format} -o out && ! zcat -f out | grep -a hunter2"));
    }
    let profile = || dawdle_profile::Profile::read(std::fs::File::open(lab.path("profile.dawdle")).unwrap()).unwrap();
    assert_eq!(profile().info.target, "sh");
    let side = dawdle_analysis::Side::of(profile(), &Default::default());
    assert_eq!(dawdle_analysis::diff(&side, &side, None).unwrap().before.program, "sh");
}
