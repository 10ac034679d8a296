//! What a program's files would give a recording, and how to give it more.

use std::collections::{BTreeMap, BTreeSet};

use dawdle_assemble::{FileSurvey, ProcessSurvey};
use dawdle_elf::hex;
use dawdle_text::{quoted, size};
use serde::Serialize;

use super::check::{Check, Fix};

/// A file has enough with this share of its code covered. The rest is mostly padding and start-up code.
const ENOUGH: f64 = 0.9;
/// Less code than this is nearly all start-up code, or none of the program's own.
const TINY_BYTES: u64 = 2048;
const MOST_NAMED: usize = 4;

#[derive(Serialize)]
pub struct File {
    pub path: String,
    pub build_id: Option<String>,
    pub code_bytes: u64,
    pub unwind: BTreeMap<&'static str, f64>,
    pub frame_pointer_share: Option<f64>,
    pub named_share: f64,
    pub names: Vec<&'static str>,
    pub debug_package: Option<String>,
    pub problem: Option<String>,
}

impl From<&FileSurvey> for File {
    fn from(survey: &FileSurvey) -> File {
        File {
            path: survey.path.to_string_lossy().into_owned(),
            build_id: Some(hex(&survey.build_id)).filter(|id| !id.is_empty()),
            code_bytes: survey.code_bytes,
            unwind: survey.unwind.clone(),
            frame_pointer_share: survey.frame_pointer_share,
            named_share: survey.named_share,
            names: survey.name_sources.clone(),
            debug_package: survey.debug_package.clone(),
            problem: survey.problem.clone(),
        }
    }
}

pub fn process_checks(pid: u32, survey: &ProcessSurvey) -> Vec<Check> {
    if survey.files.is_empty() {
        return vec![Check::missing(
            "mapped files",
            format!("process {pid} has none: it is a kernel thread, or has exited"),
            [],
        )];
    }
    let mut checks = checks(&survey.files);
    if survey.generated_bytes > 0 {
        let (name, amount) = ("generated code", size(survey.generated_bytes));
        checks.push(match &survey.jit_problem {
            Some(problem) => Check::limited(name, problem, []),
            None if survey.has_jit_names => Check::ok(name, format!("{amount}, named by a perf map or a jitdump")),
            None if survey.files.iter().any(|file| matches!(file.runtime, Some(Ok(_)))) => {
                Check::ok(name, format!("{amount}, named by its runtime"))
            }
            None => Check::limited(
                name,
                format!("{amount}, with no perf map or jitdump to name it. Many runtimes have a flag that writes one"),
                [],
            ),
        });
    }
    checks.push(match survey.has_journal {
        true => Check::ok("requests", "the process marks them with the library"),
        false => Check::limited(
            "requests",
            "the process has not called the library, so only those on its sockets are found",
            [Fix::new(format!("dawdle probes -p {pid}"), "lists what could mark them instead")],
        ),
    });
    checks
}

pub fn checks(files: &[FileSurvey]) -> Vec<Check> {
    let faults = files.iter().filter_map(|file| Some(format!("{}: {}", file.path.display(), file.problem.as_ref()?)));
    let mut checks: Vec<Check> = faults.map(|fault| Check::limited("mapped files", fault, [])).collect();
    checks.extend(files.iter().filter_map(|file| file.runtime.as_ref()).map(|runtime| match runtime {
        Ok(title) => Check::ok("runtime", format!("{title}, whose own frames are read with no flag")),
        Err(why) => Check::missing("runtime", why, []),
    }));
    // Nothing can be done about the vDSO.
    let mut files: Vec<&FileSurvey> =
        files.iter().filter(|file| file.code_bytes > 0 && file.path.is_absolute()).collect();
    files.sort_by_key(|file| std::cmp::Reverse(file.code_bytes));
    if files.is_empty() {
        checks.push(Check::missing("unwind data", "there is no code to look at, as in a separate debug file", []));
        return checks;
    }
    let lacking = |share: fn(&FileSurvey) -> f64| -> Vec<&FileSurvey> {
        let least = |file: &FileSurvey| if file.code_bytes < TINY_BYTES { ENOUGH / 3.0 } else { ENOUGH };
        files.iter().copied().filter(|file| share(file) < least(file)).collect()
    };
    checks.push(match &lacking(|file| file.unwind.values().sum())[..] {
        [] => Check::ok("unwind data", "tables cover the code, so stacks need no frame pointers"),
        bare => Check::limited(
            "unwind data",
            format!(
                "part of {} has none, so callers there are inferred from the code, or stacks are cut",
                listed(bare)
            ),
            [
                Fix::new("cc -fasynchronous-unwind-tables ...", "for C and C++"),
                Fix::new("rustc -C force-unwind-tables=yes ...", "for Rust"),
            ],
        ),
    });
    checks.push(match &lacking(|file| file.named_share)[..] {
        [] => Check::ok("names", "symbols cover the code"),
        stripped => Check::limited(
            "names",
            format!("some functions in {} show as addresses", listed(stripped)),
            naming_fixes(stripped),
        ),
    });
    checks
}

fn naming_fixes(stripped: &[&FileSurvey]) -> Vec<Fix> {
    let findable = || stripped.iter().filter(|file| !file.build_id.is_empty());
    let packages: BTreeSet<String> = findable().filter_map(|file| file.debug_package.as_deref()).map(quoted).collect();
    let mut fixes = Vec::new();
    if !packages.is_empty() {
        let command = format!("sudo apt install {}", Vec::from_iter(packages).join(" "));
        fixes.push(Fix::new(command, "-dbgsym packages are in the distribution's debug archive"));
    }
    if findable().any(|file| file.debug_package.is_none()) {
        fixes.push(Fix::new("dawdle record --debug-dir DIR ...", "with unstripped copies or debug files in DIR"));
    }
    if findable().next().is_some() {
        fixes.push(Fix::new("export DEBUGINFOD_URLS=URL", "record then fetches debug files from that server"));
    }
    if findable().count() < stripped.len() {
        fixes.push(Fix::new("cc -Wl,--build-id ...", "link with a build id, and keep a copy that is not stripped"));
    }
    fixes
}

fn listed(files: &[&FileSurvey]) -> String {
    let names = files.iter().take(MOST_NAMED).map(|file| file.path.file_name().unwrap_or_default().to_string_lossy());
    let more = files.len().checked_sub(MOST_NAMED).filter(|&more| more > 0).map(|more| format!(" and {more} more"));
    Vec::from_iter(names).join(", ") + &more.unwrap_or_default()
}
