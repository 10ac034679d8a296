//! Counting the hits of many probes for a moment, to help choose among them.

use std::{
    collections::BTreeMap,
    sync::mpsc::channel,
    time::{Duration, Instant},
};

use dawdle_perf::now;
use dawdle_requests::probes::{Candidate, File, Plan, Planner, Rules};
use zerocopy::FromBytes;

use super::{abi::HitHeader, placer::Placer, program::ProbeProgram, reach::Reach, tracefs::Tracefs};
use crate::{
    bpf::BpfEngine,
    engine::Engine,
    error::Error,
    machine::preflight,
    settings::{Settings, Target},
};

/// The count ends here, so that it costs the process a tenth of a second or so.
const MAX_HITS: u64 = 50_000;
const ROUND: Duration = Duration::from_millis(2);
const MAX_SAMPLES: usize = 50;

/// What one candidate's probes saw.
#[derive(Clone, Default)]
pub struct Seen {
    pub hits: u64,
    /// By the `name` that would read them, and then by what it makes of them: how many there were.
    pub samples: BTreeMap<String, BTreeMap<String, u64>>,
}

/// Returns one for each candidate in turn, and how long the count took. `settings` must ask for probing.
pub fn census(
    settings: &Settings,
    files: &[(File, Vec<Candidate>)],
    limit: Duration,
) -> Result<(Vec<Seen>, Duration), Error> {
    preflight::check(settings)?;
    preflight::check_bpf()?;
    let (mut engine, _) = BpfEngine::start(settings, &mut Vec::new())?;
    let ProbeProgram { mut hits, parts, .. } = engine.load_probe_program()?;
    let planner = Planner::new(Rules::default(), settings.search.clone(), false);
    let mut placer = Placer::new(planner, Tracefs::open(), Reach::Families { launcher: None }, parts, channel().0)?;
    // They all go in at once, after the slow work of defining them.
    placer.remove();
    for (file, candidates) in files {
        let sites = candidates.iter().flat_map(|candidate| candidate.sites.clone()).collect();
        placer.add(file, Plan { sites, notes: Vec::new() }, &[]).map_err(Error::kernel("define the probes"))?;
    }
    let all = Vec::from_iter(files.iter().flat_map(|(_, candidates)| candidates));
    let by_site = Vec::from_iter(all.iter().enumerate().flat_map(|(index, one)| one.sites.iter().map(move |_| index)));
    let targets = if let Target::Processes(pids) = &settings.target { &pids[..] } else { &[] };
    placer.place(targets).map_err(Error::kernel("put the probes in"))?;

    let (began, mut seen, mut total) = (Instant::now(), vec![Seen::default(); all.len()], 0);
    let (since, clock_offset) = (now(), dawdle_procfs::monotonic_offset(std::process::id()));
    while began.elapsed() < limit && total < MAX_HITS {
        std::thread::sleep(ROUND);
        while let Some(record) = hits.next().filter(|_| total < 2 * MAX_HITS) {
            let Ok((header, text)) = HitHeader::read_from_prefix(&record) else { continue };
            let hit = header.hit(text, clock_offset);
            let Some(&index) = by_site.get(hit.site as usize).filter(|_| hit.time >= since) else { continue };
            let Some((guess, text)) = hit.guess.zip(hit.text) else {
                (seen[index].hits, total) = (seen[index].hits + 1, total + 1);
                continue;
            };
            if let Some((name, sample)) = all[index].sample(guess, text, hit.is_cut) {
                let samples = seen[index].samples.entry(name).or_default();
                if samples.len() < MAX_SAMPLES || samples.contains_key(&sample) {
                    *samples.entry(sample).or_default() += 1;
                }
            }
        }
    }
    let elapsed = began.elapsed();
    placer.remove();
    Ok((seen, elapsed))
}
