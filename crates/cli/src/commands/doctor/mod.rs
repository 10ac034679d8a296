//! `dawdle doctor`: what can be recorded here, and the command that mends each lack.

mod check;
mod diagnosis;
mod engines;
mod files;
mod machine;
mod situation;
mod text;

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::{anyhow, bail};
use dawdle_assemble::{FileSurvey, survey_file, survey_process};
use dawdle_capture::{Error, Target};
use dawdle_elf::{
    DebugSearch,
    Error::{Io, NotElf, Unsupported},
};
use dawdle_text::{fit, plain, quoted};

use diagnosis::{Diagnosis, Machine};
use engines::Trials;
use files::File;
use situation::Situation;

use super::record::{launch::Inheritance, status_line::StatusLine};
use crate::{args::doctor::Doctor, output::terminal};

const CANNOT_RECORD: u8 = 1;

/// Returns the exit status.
pub fn run(arguments: &Doctor) -> anyhow::Result<u8> {
    let search = arguments.debug.search();
    let diagnosis = match &arguments.elf {
        Some(path) => of_file(&look_at_file(path, &search)?),
        None => of_machine(arguments.pid, &search)?,
    };
    if arguments.json { terminal::print_json(&diagnosis) } else { terminal::print_lines(text::lines(&diagnosis)) }?;
    Ok(if diagnosis.machine.is_some_and(|machine| machine.engine.is_none()) { CANNOT_RECORD } else { 0 })
}

fn of_file(survey: &FileSurvey) -> Diagnosis {
    Diagnosis { machine: None, checks: files::checks(std::slice::from_ref(survey)), files: vec![survey.into()] }
}

fn of_machine(pid: Option<u32>, search: &DebugSearch) -> anyhow::Result<Diagnosis> {
    Inheritance::note_and_widen();
    let (situation, trials) =
        (Situation::observe(pid), Trials::run(pid.map_or(Target::Children, |pid| Target::Processes(vec![pid]))));
    if let Err(error @ (Error::NoSuchProcess(_) | Error::IsThread { .. })) = &trials.perf.outcome {
        bail!("{error}");
    }
    let mut diagnosis = Diagnosis { checks: machine::checks(&situation, &trials, pid), ..Diagnosis::default() };
    if let Some(pid) = pid {
        let mut line = StatusLine::at_cursor();
        match survey_process(pid, search, &mut |path| line.show(|| format!("reading {}", path.display()))) {
            Ok(survey) => {
                diagnosis.checks.extend(files::process_checks(pid, &survey));
                diagnosis.files = survey.files.iter().map(File::from).collect();
            }
            Err(error) => diagnosis.checks.push(machine::unreadable_process(&situation, pid, &error)),
        }
    }
    Ok(Diagnosis { machine: Some(Machine { engine: trials.chosen, pid, situation }), ..diagnosis })
}

/// A bare name that is no file here is looked for as a shell would.
fn look_at_file(given: &Path, search: &DebugSearch) -> anyhow::Result<FileSurvey> {
    let is_bare = given.components().count() == 1 && !given.exists();
    let folders: Vec<PathBuf> = env::var_os("PATH").filter(|_| is_bare).iter().flat_map(env::split_paths).collect();
    let path = folders.iter().map(|folder| folder.join(given)).find(|path| path.is_file()).unwrap_or(given.into());
    let name = fit(&quoted(&path.to_string_lossy()), usize::MAX);
    survey_file(&path, search).map_err(|error| match error {
        _ if is_bare && name.parse().is_ok_and(dawdle_procfs::exists) => {
            anyhow!("there is no file {name}. For the process, write -p {name}")
        }
        Io(error) => anyhow!("cannot read {name}: {}. Name a program or a library", plain(&error)),
        NotElf => anyhow!("cannot read {name}: {error}. For a script, run it and give its process with -p"),
        Unsupported => anyhow!(
            "{name} is not for {}, so it would get no user stacks",
            dawdle_unwind::arch::Machine::NATIVE.abi().title
        ),
        error => anyhow!("cannot read {name}: {error}. Copy it again, whole"),
    })
}
