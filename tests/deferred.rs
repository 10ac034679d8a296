//! User stacks that are walked on the way back from the kernel, and stitched to their events.

use std::{collections::HashSet, fs, sync::Mutex};

use crate::harness::{Event, Lab, Recording, calls, kernel_is_at_least, skip};

/// Nothing is deferred on a CPU while a task is preempted inside a hook, and one of these tests brings that about.
static TURN: Mutex<()> = Mutex::new(());

fn lab(flags: &str) -> Option<Lab> {
    Lab::new(&["gcc"]).inspect(|lab| lab.build("calls.c", flags))
}

fn in_kernel<'a>(recording: &'a Recording, function: &str) -> Vec<&'a Event> {
    recording.of("cpu", &[]).into_iter().filter(|sample| calls(&sample.kernel_stack, &[function])).collect()
}

fn stat(recording: &Recording, pointer: &str) -> usize {
    recording.stats.pointer(pointer).unwrap().as_u64().unwrap() as usize
}

/// The cookie of each event in `--dump-raw raw` that was deferred. How many were depends on the machine's other work.
fn cookies(lab: &Lab) -> Vec<String> {
    let raw = fs::read_to_string(lab.path("raw")).unwrap();
    raw.lines().filter_map(|line| Some(line.strip_prefix("    deferred ")?.into())).collect()
}

#[test]
fn a_long_call_takes_one_walk_and_the_raw_records_show_it() {
    let _turn = TURN.lock();
    let Some(lab) = lab("") else { return };
    let recording = lab.record("--defer always --cpu-only --dump-raw raw --check-walker -- ./calls long");
    let samples = recording.assert_whole(&["main", "descend", "long_calls", "from_noise", "fill"]);
    let (cookies, all) = (cookies(&lab), recording.events.len());
    let calls = HashSet::<_>::from_iter(&cookies).len();
    assert!(calls > 0 && cookies.len() > 2 * calls, "{} events in {calls} calls", cookies.len());
    assert!(stat(&recording, "/deferred/stitched") >= cookies.len() && cookies.len() <= samples.len() + 10);
    // One more walk is made at the exec, and one at the exit.
    assert!(stat(&recording, "/unwinds") <= all - cookies.len() + calls + 2, "{}", recording.stats);
    assert_eq!(recording.stats["walker_check"]["different"], 0, "{}", recording.stats);
    assert!(lab.run("dawdle stats").contains("events a walk"));

    let raw = fs::read_to_string(lab.path("raw")).unwrap();
    let cookie = &cookies[cookies.len() / 2];
    let (before, after) = raw.split_once(&format!(" user_stack {cookie}\n")).unwrap();
    assert!(before.contains(cookie) && before.contains("    kernel ") && after.starts_with("    user 0x"), "{cookie}");
}

#[test]
fn no_call_gets_the_stack_of_another() {
    let _turn = TURN.lock();
    let Some(lab) = lab("") else { return };
    for flags in ["", "--cpu-only"] {
        let recording = lab.record(&format!("--defer always -F 5000 {flags} -- ./calls crowd"));
        let (noise, zeros) = (in_kernel(&recording, "get_random_bytes_user"), in_kernel(&recording, "read_*"));
        assert!(noise.len() > 200 && stat(&recording, "/deferred/stitched") > 200, "{}", recording.stats);
        let is_astray =
            |site: &'static str| move |sample: &&&Event| sample.end == "root" && !calls(&sample.stack, &[site]);
        assert_eq!(noise.iter().filter(is_astray("from_noise")).count(), 0);
        let zeros: Vec<_> = zeros.into_iter().filter(|sample| sample.kernel_stack.concat().contains("zero")).collect();
        assert_eq!(zeros.iter().filter(is_astray("from_zeros")).count(), 0);
        let orphans = recording.events.iter().filter(|event| event.end == "orphaned");
        assert_eq!(orphans.count(), 0, "{}", recording.stats);
    }
}

#[test]
fn only_a_deferred_walk_gets_past_pages_that_were_dropped() {
    let _turn = TURN.lock();
    let Some(lab) = lab("") else { return };
    let done = lab.attempt("dawdle record --defer always --cpu-only --dump-raw raw -- ./calls dropped");
    if done.stderr.contains("no sleepable tracepoints") {
        assert!(!kernel_is_at_least(7, 3));
        // The kernel's limit is then what there is to check.
        assert!(in_kernel(&lab.read(), "get_random_bytes_user").iter().all(|sample| sample.end != "root"));
        return;
    }
    assert!(kernel_is_at_least(7, 0), "an older kernel must not be left to refuse the program");
    let deferred = lab.read();
    let samples = in_kernel(&deferred, "get_random_bytes_user");
    let whole =
        samples.iter().filter(|sample| sample.end == "root" && calls(&sample.stack, &["upper", "lower", "fill"]));
    let (cut, walked_at_once) = (samples.len() - whole.count(), deferred.events.len() - cookies(&lab).len());
    // When deferral stops on a CPU, the walk that is owed just then is made at once too.
    let (cut_later, deferred) = (cut.saturating_sub(walked_at_once), cookies(&lab).len());
    assert!(samples.len() > 100 && cut_later <= deferred / 10 && cut < samples.len(), "{cut} and {walked_at_once}");

    let at_once = lab.record("--defer never -- ./calls dropped");
    let samples = in_kernel(&at_once, "get_random_bytes_user");
    let cut = samples.iter().filter(|sample| sample.end == "unreadable_stack" || sample.end == "copy_ended");
    assert!(samples.len() > 100 && cut.count() == samples.len(), "{:?}", samples.last());
}

#[test]
fn a_call_that_outlasts_the_recording_leaves_marked_orphans() {
    let _turn = TURN.lock();
    let Some(lab) = lab("") else { return };
    let target = lab.start("./calls endless");
    let recording = lab.record(&format!("--defer always -p {} -d 0.3", target.pid()));
    let orphans: Vec<_> = recording.events.iter().filter(|event| event.end == "orphaned").collect();
    assert_eq!(orphans.len(), stat(&recording, "/deferred/orphaned"));
    assert!(orphans.iter().all(|orphan| orphan.stack.is_empty() && !orphan.kernel_stack.is_empty()));
    // If it was preempted at the end, its stack was read from outside.
    assert!(orphans.len() + stat(&recording, "/deferred/stitched") > 20, "{}", recording.stats);
}

#[test]
fn waits_are_deferred_too() {
    let _turn = TURN.lock();
    let Some(lab) = Lab::new(&["gcc"]).inspect(|lab| lab.build("waits.c", "")) else { return };
    let recording = lab.record("--defer always --dump-raw raw -- ./waits sleeps");
    assert_eq!(recording.sleeps(&["main", "sleeps", "doze"]).len(), 10);
    let raw = fs::read_to_string(lab.path("raw")).unwrap();
    let is_deferred = |rest: &&str| {
        rest.lines().skip(1).take_while(|line| line.starts_with(' ')).any(|line| line.contains("deferred"))
    };
    let sleeps = raw.split(" wait state=sleep").skip(1).filter(is_deferred).count();
    assert!(sleeps > 0 && stat(&recording, "/deferred/stitched") >= sleeps, "{sleeps}: {}", recording.stats);
}

#[test]
fn the_perf_engine_has_the_kernel_defer_its_chains() {
    let Some(lab) = lab("-fno-omit-frame-pointer") else { return };
    if !kernel_is_at_least(6, 19) {
        return skip("Linux 6.19").unwrap_or(());
    }
    let [deferred, ordinary] = ["auto", "never"].map(|defer| {
        let recording = lab.record(&format!("--engine perf --unwind fp --defer {defer} -- ./calls long"));
        let samples = in_kernel(&recording, "get_random_bytes_user");
        let is_right = |sample: &&Event| sample.inferred && calls(&sample.stack, &["main", "descend", "long_calls"]);
        assert!(samples.len() > 100 && samples.iter().all(is_right), "{:?}", samples.last());
        (stat(&recording, "/deferred/stitched"), stat(&recording, "/unwinds"))
    });
    assert!(deferred.0 > 100 && ordinary.0 == 0 && deferred.1 < ordinary.1 / 3, "{deferred:?} {ordinary:?}");
}
