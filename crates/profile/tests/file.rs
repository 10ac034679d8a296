//! The file: what is written is read, damage costs only what it touches, and old files open.

use dawdle_profile::*;
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

const SECONDS: u64 = 3;
const SECOND: u64 = 1_000_000_000;

/// A sample and a wait each second, a chunk to each, and a wait that never ends.
fn example() -> Vec<u8> {
    let info = Info {
        engine: "bpf".into(),
        target: "example".into(),
        start_ns: SECOND,
        period_ns: 1000,
        has_waits: true,
        ..Info::default()
    };
    let mut writer = Writer::new(Vec::new(), &info).unwrap();
    let module = writer.module(ModuleKind::Elf, "/bin/example", &[1, 2, 3]);
    writer
        .module_notes(module, &ModuleNotes { debug_package: Some("example-dbgsym".into()), ..ModuleNotes::default() });
    let (name, file) = (writer.string("example"), writer.string("example.c"));
    let labels = writer.string("route\0/cart\0");
    let thread = writer.thread(Thread { pid: 7, tid: 8, process: name, name });
    writer.flush().unwrap();
    let mut frames = StackId::default();
    for second in 1..=SECONDS {
        let frame = writer.frame(module, 0x1010 * second, Some(0x1000 * second));
        if second < SECONDS {
            let function = writer.string(&format!("f{second}"));
            writer.names(frame, Language::Native, &[Name { function, file, line: 5, ..Name::default() }]);
        }
        frames = writer.stack(frames, frame);
        let stack = UserStack { frames, end: End::Root, inferred: second == 2 };
        let waker = Some(Waker {
            kind: WakerKind::Thread,
            thread: Some(thread),
            stack: Some(stack),
            kernel_stack: frames,
            activity: Activity::Trace([7; 16]),
        });
        let wait = Wait {
            state: State::Io,
            duration_ns: 500,
            queued_ns: Some(0),
            open: false,
            waker,
            queued_behind: None,
            ..Wait::default()
        };
        let sample = Event {
            thread,
            time_ns: second * SECOND + 9,
            weight_ns: 1000,
            stack,
            kernel_stack: frames,
            cpu: Some(1),
            activity: Activity::Id(second),
            labels,
            kind: Kind::Cpu(Level::User),
        };
        let wait = Event { time_ns: second * SECOND + 5, kind: Kind::Wait(wait), ..sample };
        writer.wait_closed(thread);
        writer.event(&sample);
        writer.event(&wait);
        writer.wait_opened(&Event { time_ns: second * SECOND + 2000, ..wait });
        let (start_ns, mut latencies) = (second * SECOND, Latencies::default());
        let stints = vec![Stint { tid: 8, from_ns: start_ns + 1, to_ns: start_ns + 90 }];
        let wakes =
            vec![Wake { stack: Default::default(), tid: 9, time_ns: start_ns + 95, activity: Activity::Unknown }];
        let (pid, outcome) = (7, Outcome::Done);
        writer.request(&Request {
            pid,
            activity: second,
            name,
            start_ns,
            latency_ns: 100,
            outcome,
            weight: 2,
            stints,
            wakes,
            ..Request::default()
        });
        latencies.add(100 * second);
        writer.latencies(name, &latencies);
        let mut counters = Counters::default();
        counters.set("lost.ring_full", second);
        writer.checkpoint((second + 1) * SECOND, &counters);
        writer.flush().unwrap();
    }
    writer.finish().unwrap()
}

fn assert_is_example(file: &[u8]) {
    let profile = Profile::parse(file).unwrap();
    assert_eq!(
        (profile.info.target.as_str(), profile.duration_ns(), &profile.damage[..]),
        ("example", SECONDS * SECOND, &[][..])
    );
    assert_eq!(Vec::from_iter(profile.counters.group(counter::LOST)), [("ring_full", 3)]);
    let times: Vec<u64> = profile.events.iter().map(|event| event.time_ns % SECOND).collect();
    assert_eq!(times, [5, 9, 5, 9, 5, 9, 2000]);

    let (functions, last) = (Functions::new(&profile), profile.events.iter().next_back().unwrap());
    let names: Vec<&str> =
        profile.stack(last.stack.frames).map(|frame| functions.name(functions.of_frame(frame)[0])).collect();
    assert_eq!(names, ["example+0x3000", "f2", "f1"]);
    let wait = last.wait().unwrap();
    assert_eq!(
        (wait.open, wait.state, wait.duration_ns, last.weight_ns),
        (true, State::Io, SECOND - 2000, SECOND - 2000)
    );
    assert_eq!(wait.waker.and_then(|waker| waker.thread).map(|id| profile.thread(id).tid), Some(8));
    assert!(profile.events.at(2).stack.inferred && profile.events.at(1).kind == Kind::Cpu(Level::User));
    assert_eq!((last.activity, wait.waker.unwrap().activity), (Activity::Id(3), Activity::Trace([7; 16])));
    assert_eq!(Vec::from_iter(profile.labels(&last)), [("route", "/cart")]);
    let request = &profile.requests.in_order()[2];
    assert_eq!(
        (request.activity, request.weight, request.stints[0].to_ns, request.wakes[0].time_ns),
        (3, 2, 3 * SECOND + 90, 3 * SECOND + 95)
    );
    let latencies = &profile.latencies[&request.name];
    assert_eq!((latencies.count(), latencies.percentile(50.0), latencies.max_ns), (3, 200, 300));
    let (_, module) = profile.modules().last().unwrap();
    assert_eq!((&module.build_id[..], module.notes.debug_package.as_deref()), (&[1, 2, 3][..], Some("example-dbgsym")));
}

#[test]
fn requests_keep_their_ids_parents_and_calls() {
    let mut writer = Writer::new(Vec::new(), &Info::default()).unwrap();
    let [name, query, peer] = ["GET /", "SELECT ?", "127.0.0.1:5432"].map(|text| writer.string(text));
    let calls = vec![Call { name: query, peer, from_ns: 110, to_ns: 150, served_by: Some(RequestId(9)) }];
    let (id, parent, source) = (RequestId(8), Some(RequestId(7)), RequestSource::Socket);
    let request = Request { id, parent, source, name, start_ns: 100, latency_ns: 60, calls, ..Request::default() };
    writer.request(&request);
    assert_eq!(Profile::parse(&writer.finish().unwrap()).unwrap().requests.in_order()[..], [request]);
}

#[test]
fn requests_that_were_stored_without_ids_get_distinct_ones() {
    let profile = Profile::parse(include_bytes!("golden/version-1.dawdle")).unwrap();
    let ids = std::collections::BTreeSet::from_iter(profile.requests.in_order().into_iter().map(|request| request.id));
    assert_eq!((ids.len(), profile.requests.in_order()[0].source), (3, RequestSource::Unknown));
}

#[test]
fn a_function_is_its_language_its_name_and_its_file() {
    let mut writer = Writer::with_sink(MemorySink::default(), &Info::default()).unwrap();
    let module = writer.module(ModuleKind::Elf, "/bin/example", &[]);
    let frames = [
        (Language::Native, "run", "a.c"),
        (Language::Native, "run", "b.c"),
        (Language::Native, "run", "a.c"),
        (Language::Python, "run", "a.c"),
        (Language::Native, "stop", "a.c"),
        (Language::Native, "stop", ""),
    ];
    let frames = frames.map(|(language, function, file)| {
        let (frame, [function, defined_in]) =
            (writer.frame(module, 0, None), [function, file].map(|text| writer.string(text)));
        writer.names(frame, language, &[Name { defined_in, ..Name::bare(function) }]);
        frame
    });
    let functions = Functions::new(writer.sink.tables());
    let ids = frames.map(|frame| functions.of_frame(frame)[0]);
    assert_eq!(ids.map(FunctionId::index), [1, 2, 1, 3, 4, 4]);
    assert_eq!([ids[1], ids[4]].map(|id| functions.distinguishing_file(id)), [Some("b.c"), None]);
}

#[test]
fn what_is_written_is_read() {
    if let Some(path) = std::env::var_os("WRITE_GOLDEN") {
        std::fs::write(path, example()).unwrap();
    }
    assert_is_example(&example());
}

#[test]
fn format_version_1_opens() {
    assert_is_example(include_bytes!("golden/version-1.dawdle"));
}

fn sample_times(profile: &Profile) -> Vec<u64> {
    profile.events.iter().filter(|event| event.wait().is_none()).map(|event| event.time_ns).collect()
}

#[test]
fn every_cut_and_every_flipped_byte_is_noticed_and_invents_nothing() {
    let whole = example();
    let all = sample_times(&Profile::parse(&whole).unwrap());
    let mut has_survived_a_gap = false;
    for at in 0..whole.len() {
        let mut flipped = whole.clone();
        flipped[at] ^= 0x10;
        for profile in [&whole[..at], &flipped].into_iter().filter_map(|file| Profile::parse(file).ok()) {
            let times = sample_times(&profile);
            assert!(!profile.damage.is_empty() && times.iter().all(|time| all.contains(time)), "at {at}");
            if times.first() > all.first() {
                has_survived_a_gap = true;
                assert!(profile.events.iter().all(|event| event.stack.end == End::Damaged));
            }
        }
    }
    assert!(has_survived_a_gap);
    assert_eq!(sample_times(&Profile::parse(&whole[..whole.len() - 1]).unwrap()), all);
}

/// `records` as a chunk that passes its checksum.
fn chunk(records: &[u8]) -> Vec<u8> {
    let packed = zstd::bulk::compress(records, 1).unwrap();
    let body = [&(packed.len() as u32).to_le_bytes()[..], &(records.len() as u32).to_le_bytes(), &packed].concat();
    [&b"\xd4\xa7CK"[..], &crc32fast::hash(&body).to_le_bytes(), &body].concat()
}

#[test]
fn unknown_records_and_fields_are_skipped_and_a_newer_version_is_refused() {
    assert_is_example(&[example(), chunk(&[99, 2, 0xff, 0xff, 15, 1, 42])].concat());
    let header = [&b"\x89dawdle\n"[..], &2u32.to_le_bytes()].concat();
    let newer = [&header[..], &crc32fast::hash(&header).to_le_bytes()].concat();
    assert!(matches!(Profile::parse(&newer), Err(Error::Newer(2))));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_records_give_a_profile_whose_ids_are_valid(records in vec((1u8..24, vec(0u8..5, 0..20)), 1..6)) {
        let bytes: Vec<u8> = records.into_iter().flat_map(|(kind, fields)| [vec![kind, fields.len() as u8], fields].concat()).collect();
        let profile = Profile::parse(&[example(), chunk(&bytes)].concat()).unwrap();
        let functions = Functions::new(&profile);
        for event in profile.events.iter() {
            prop_assert!(profile.stack(event.stack.frames).all(|frame| !functions.of_frame(frame).is_empty()));
            prop_assert_ne!(profile.thread(event.thread).tid, 0);
        }
    }
}

#[test]
fn counts_are_kept_apart_from_time() {
    let mut writer = Writer::new(Vec::new(), &Info::default()).unwrap();
    let [name, cycles, faults] = ["swapper", "cycles", "faults"].map(|text| writer.string(text));
    let thread = writer.thread(Thread { pid: 0, tid: 0, process: name, name });
    let sample = Event { thread, ..Profile::parse(&example()).unwrap().events.at(1) };
    let sample = Event {
        stack: UserStack::empty(End::Root),
        kernel_stack: StackId::EMPTY,
        labels: StringId::default(),
        ..sample
    };
    writer.event(&sample);
    [faults, cycles, cycles].iter().for_each(|&event| writer.counted_sample(&Event { weight_ns: 7, ..sample }, event));
    writer.note("no stacks", false);
    writer.note("it is cut", true);
    writer.info(&Info { start_ns: 5, ..Info::default() });

    let mut profile = Profile::parse(&writer.finish().unwrap()).unwrap();
    let lists: Vec<_> = profile.all_events().map(|(unit, events)| (unit, events.len())).collect();
    assert_eq!(lists, [(None, 1), (Some("cycles"), 2), (Some("faults"), 1)]);
    assert_eq!((profile.info.start_ns, &profile.notes[..]), (5, &["no stacks".to_owned()][..]));
    assert_eq!(profile.damage, [Damage::Imported("it is cut".into())]);
    assert!(!profile.weigh_by("cycle") && profile.weigh_by("faults"));
    assert_eq!((profile.unit.as_deref(), profile.events.at(0).weight_ns), (Some("faults"), 7));
}
