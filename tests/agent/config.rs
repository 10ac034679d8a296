//! The configuration file, which needs no privileges to check.

use std::fs;

use crate::harness::{Done, Lab, programs};

fn check(lab: &Lab, text: impl AsRef<[u8]>, flags: &str) -> Done {
    fs::create_dir_all(lab.path("etc")).unwrap();
    fs::write(lab.path("etc/agent.toml"), text).unwrap();
    lab.attempt(&format!("dawdle agent --check -c etc/agent.toml {flags}"))
}

#[test]
fn the_sample_reads_the_same_however_it_is_saved_and_shows_the_defaults() {
    let Some(lab) = Lab::without_root(&[]) else { return };
    let sample = fs::read_to_string(programs().join("../../packaging/agent.toml")).unwrap();
    let defaults = lab.run("dawdle agent --check -a");
    for text in [sample.clone(), sample.replace('\n', "\r\n"), format!("\u{feff}{sample}")] {
        assert_eq!(check(&lab, text, "").stdout, defaults);
    }
}

#[test]
fn flags_override_keys() {
    let Some(lab) = Lab::without_root(&[]) else { return };
    let text = "all = true\noutput = 'profiles'\nFrequency = 7\nmax-size = '2 GB'\nmetrics = 9_000\nslower_than = '1.5s'\n\
                [flight]\nwindow = 30\nignore = ['a', 'b']\n[labels]\nteam = 'shop'\nzone = 3\n";
    let said = check(&lab, text, "-F 11 --label zone=4").stdout;
    for part in ["11 Hz", "in etc/profiles,", "2.00 GB", "127.0.0.1:9000", "last 30 s", "1.50 s", "team=shop zone=4"] {
        assert!(said.contains(part), "{part}: {said}");
    }
    assert!(check(&lab, "cgroup = '/nowhere'", "-a").stdout.contains("all processes"));
}

#[test]
fn a_mistake_is_told_with_its_line_and_its_fix() {
    let Some(lab) = Lab::without_root(&[]) else { return };
    for (text, line, fix) in [
        ("frequncy = 5", 2, "Did you mean `frequency`"),
        ("zebra = 5", 2, "The keys are all, cgroup,"),
        ("\nmax_size = 500", 3, "such as 500MB"),
        ("max_age = '1 fortnight'", 2, "it is not a time"),
        ("max_age = 30", 2, "as in 30d"),
        ("max_age = '3M'", 2, "3min or 92d"),
        ("[max]\nage = 0.5", 3, "as in 0.5d"),
        ("max_size = '1.000 MB'", 2, "decimals or thousands"),
        ("[spool]\nmax_size = '2.500MB'", 3, "decimals or thousands"),
        ("slower_than = 250", 2, "as in 250ms or 250s"),
        ("slower_than = 250ms", 2, "key = \"text\""),
        ("frequency =\u{a0}5", 2, "U+00A0"),
        ("```", 2, "Markdown"),
        ("frequency = 5\rmax_age = '1d'", 2, "CR alone"),
        ("frequency = 0", 2, "from 1 to 10000"),
        ("frequency = [1]", 2, "takes one value"),
        ("frequency = 5\nfrequency = 6", 3, "each key comes once"),
        ("flight_window = 5\n[flight]\nwindow = 6", 4, "cannot go with flight_window on line 2"),
        ("cpu_only = 'yes'", 2, "write true or false"),
        ("cgroup = '/sys/fs/cgroup'", 2, "cannot go with all on line 1"),
        ("metrics = ':80'", 2, "or off"),
        ("service = ''", 2, "is empty"),
        ("preset = [\n'redis',\n'postgress']", 4, "postgres"),
        ("[flight]\nwindw = 5", 3, "`flight_window`"),
        ("[flight]\nmax_size = '1GB'", 3, "Move max_size above"),
        ("[labels]\nmax_size = '1GB'", 3, "Move it above [labels]"),
        ("[labels]\nmetrics = 'off'", 3, "Move it above [labels]"),
        ("[lables]\na = 'b'", 2, "`labels`"),
        ("[labels]\na = \"b\\nc\"", 3, "on one line"),
    ] {
        for text in [format!("all = true\n{text}\n"), format!("\u{feff}all = true\n{text}\n").replace('\n', "\r\n")] {
            let Done { status, stderr, .. } = check(&lab, &text, "");
            let is_told = stderr.contains(&format!("etc/agent.toml, line {line}: ")) && stderr.contains(fix);
            assert!(status == Some(1) && is_told, "{text}: {stderr}");
        }
    }
    for (text, fix) in
        [(&b""[..], "agent.toml has no settings"), (b"\xff\xfea\0", "UTF-8"), (b"cgroup = '/tmp'", "not a cgroup v2")]
    {
        assert!(check(&lab, text, "").stderr.contains(fix), "{fix}");
    }
    for age in ["30", "3M", "3m"] {
        assert_eq!(lab.attempt(&format!("dawdle agent --check -a --max-age {age}")).status, Some(2), "{age}");
    }
    assert!(lab.attempt("dawdle agent -c /dev/zero").stderr.contains("over 1 MiB"));
}
