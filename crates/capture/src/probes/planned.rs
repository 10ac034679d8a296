//! Starting to probe.

use std::sync::mpsc::channel;

use dawdle_assemble::Assembler;
use dawdle_perf::now;
use dawdle_requests::probes::{File, Matcher, Plan, Planner};

use super::{Probes, placer::Placer, program::ProbeProgram, reach::Reach, survey, tracefs::Tracefs};
use crate::{
    budget::duty_cycle::DutyCycle,
    error::Error,
    machine::{preflight, priority::NICENESS},
    settings::{Probing, Settings, Target},
};

/// The probes of the files that are known at the start, before the engine is started.
pub(crate) struct Planned {
    probing: Probing,
    planner: Planner,
    plans: Vec<(File, Plan)>,
    /// Opened this early so that its janitor is not taken for a launched command.
    tracefs: std::io::Result<Tracefs>,
    reach: Reach,
    notes: Vec<String>,
}

impl Planned {
    pub fn new(probing: &Probing, settings: &Settings) -> Result<Planned, Error> {
        let mut planner = Planner::new(probing.rules.clone(), settings.search.clone(), probing.keeps_raw_names);
        let files = survey::files(&settings.target, &probing.command, planner.named_files());
        planner.complete_names(&files)?;
        let plans = files.iter().map(|file| Ok((file.clone(), planner.plan(file)?))).collect::<Result<_, Error>>()?;
        let mut notes = Vec::from_iter(probing.rules.caveat().map(String::from));
        if let Some((mistake, is_certain)) = planner.missing(&files) {
            if is_certain || matches!(settings.target, Target::Processes(_)) && !planner.awaits_a_file() {
                // Another user's files cannot be read.
                preflight::check_bpf()?;
                return Err(mistake.into());
            }
            notes.push(format!(
                "{mistake}\nFiles that are loaded later are searched too, which may miss their first calls; \
                 `in PATH` after the name probes one beforehand"
            ));
        }
        let reach = match settings.target {
            Target::Children => Reach::Families { launcher: Some(rustix::thread::gettid().as_raw_pid() as u32) },
            Target::Processes(_) => Reach::Families { launcher: None },
            Target::Cgroup(_) | Target::Everything => Reach::Everyone,
        };
        Ok(Planned {
            probing: Probing { budget: settings.budgets().0, ..probing.clone() },
            planner,
            plans,
            tracefs: Tracefs::open(),
            reach,
            notes,
        })
    }

    /// When this returns, the probes are in place.
    pub fn start(self, program: ProbeProgram, assembler: &mut Assembler) -> Result<Probes, Error> {
        let ProbeProgram { parts, hits, lost_hits } = program;
        let Planned { probing, planner, plans, tracefs, reach, notes } = self;
        let ((replies, inbox), (jobs, queue)) = (channel(), channel());
        let mut placer = Placer::new(planner, tracefs, reach, parts, replies)?;
        assembler.processes().take_opened_files();
        for (file, plan) in plans {
            placer.note_file(&file);
            let doing = format!("put probes into {}", file.origin.path.display());
            placer.add(&file, plan, &assembler.processes().target_pids()).map_err(Error::kernel(doing))?;
        }
        let thread = std::thread::Builder::new().spawn(move || {
            _ = rustix::process::nice(NICENESS);
            placer.run(queue);
        });
        let mut probes = Probes {
            hits,
            lost_hits,
            matcher: Matcher::new(probing.rules),
            governor: DutyCycle::new(probing.budget, now()),
            placer: Some((jobs, thread.map_err(Error::kernel("start a thread"))?)),
            replies: inbox,
            notes,
            trap_cost: None,
            clock_offset: dawdle_procfs::monotonic_offset(std::process::id()),
            spent_ns: 0,
            lost: 0,
            last_hit_time: 0,
            skipped_ns: 0,
            skipping_since: None,
            is_removed: false,
            reaches_everyone: false,
            gaps: Default::default(),
            misses: Default::default(),
            unstored_notes: Vec::new(),
            targets_told_at: 0,
        };
        probes.receive();
        Ok(probes)
    }
}
