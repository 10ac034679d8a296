//! Terminal escapes in every kind of name, through every command that prints text.

use std::fs::{self, File};

use dawdle_profile::{Language, *};

use crate::{
    harness::{Lab, MS},
    made_up::parts,
};

/// Sets the title, rings, starts a sequence in one character, goes back, and reverses what follows.
const ACTS: &str = "\x1b]0;\x07\u{9b}\r\u{202e}";

/// With colours on, since escapes are stripped from what is no terminal. Returns both streams.
fn inert_output(lab: &Lab, arguments: &str) -> String {
    let done = lab.attempt(&format!("CLICOLOR_FORCE=1 dawdle {arguments}"));
    let text = done.stdout + &done.stderr;
    let line = text
        .split('\n')
        .find(|line| ["\x1b]", "\x07", "\u{9b}", "\r", "\u{202e}"].iter().any(|act| line.contains(act)));
    assert!(line.is_none() && done.status != Some(2), "{arguments}: {line:?} {:?}", done.stderr);
    text
}

/// A profile in which every text is hostile. `scale` makes two differ.
fn write_profile(file: File, scale: u64) {
    let text = |what: &str| format!("{what}{ACTS}");
    let [engine, target, host, kernel] = ["engine", "target", "host", "kernel"].map(text);
    let info = Info { engine, target, host, kernel, period_ns: MS, has_waits: true, ..Info::default() };
    let mut writer = Writer::new(file, &info).unwrap();
    let module = writer.module(ModuleKind::Elf, &text("/module"), &[scale as u8]);
    let [problem, debug_package] = ["problem", "package"].map(|what| Some(text(what)));
    writer.module_notes(module, &ModuleNotes { problem, debug_package, has_debug_info: false });
    [false, true].into_iter().for_each(|is_damage| writer.note(&text("note"), is_damage));
    let [process, name, file, request, counted] =
        ["process", "thread", "source", "request", "event"].map(|what| writer.string(&text(what)));
    let labels = writer.string(&format!("{}\0{}\0", text("key"), text("value")));
    let frames = ["outer", "", "inner", "innermost"].iter().zip(1..).fold(StackId::EMPTY, |callers, (what, line)| {
        let (frame, function) = (writer.frame(module, line.into(), None), writer.string(&text(what)));
        writer.names(
            frame,
            Language::Native,
            &[Name { function, file, line, ..Name::default() }][..usize::from(!what.is_empty())],
        );
        writer.stack(callers, frame)
    });
    let [thread, other] = [1, 2].map(|tid| writer.thread(Thread { pid: 1, tid, process, name }));
    let (stack, mut latencies) = (parts::whole(frames), Latencies::default());
    for id in 1..=200 {
        let (start_ns, duration_ns) = (id * 100 * MS, (scale + id / 190 * 20) * MS);
        let (activity, kind) = (Activity::Id(id), Kind::Cpu(Level::Kernel));
        let sample = Event { kernel_stack: frames, activity, labels, kind, ..parts::sample(thread, start_ns, stack) };
        let waker = Waker {
            kind: WakerKind::Thread,
            thread: Some(other),
            stack: Some(stack),
            kernel_stack: frames,
            activity: Activity::Id(id - 1),
        };
        let wait = Wait {
            state: State::Io,
            duration_ns,
            queued_ns: Some(MS / 2),
            open: false,
            waker: Some(waker),
            queued_behind: Some(other),
            ..Wait::default()
        };
        writer.event(&sample);
        writer.counted_sample(&sample, counted);
        writer.event(&Event { time_ns: start_ns + MS, weight_ns: duration_ns, kind: Kind::Wait(wait), ..sample });
        latencies.add(MS + duration_ns);
        let stint = Stint { tid: 1, from_ns: start_ns, to_ns: start_ns + MS + duration_ns };
        writer.request(&parts::request(1, id, request, stint));
    }
    writer.latencies(request, &latencies);
    let groups = [counter::LOST, counter::REQUEST_FAULTS, counter::PROBES, counter::FRAMES, counter::RECORDS];
    parts::finish(writer, 21_000 * MS, groups.map(|group| (text(group), 1)));
}

#[test]
fn no_text_in_a_profile_acts_on_a_terminal() {
    let Some(lab) = Lab::without_root(&[]) else { return };
    let after = format!("after{ACTS}");
    [("profile.dawdle", 2), (&after, 9)]
        .into_iter()
        .for_each(|(name, scale)| write_profile(File::create(lab.path(name)).unwrap(), scale));
    let groupings = "function line thread process level state waker activity request label".split(' ');
    let others = [
        "report",
        "report --callers outer",
        "report --callees outer",
        "report --callers inner",
        "report --callers outre",
        "stats after*",
        "requests",
        "explain --slowest 3",
        "explain --tail 95",
        "explain --request reqeust",
        "diff profile.dawdle after* --threshold 1",
    ];
    for command in groupings.map(|by| format!("report --by {by}")).chain(others.map(String::from)) {
        // The warning of damage is one place where it shows.
        assert!(inert_output(&lab, &command).contains("note\\u{1b}]0;"));
        inert_output(&lab, &format!("{command} --json"));
    }
    for command in [
        "report --thread thraed --process porcess --function outre --label kye=x",
        "report --event none",
        "report --event event*",
        "report --event \"event$(ls after* | cut -c6-)\"",
        "name after*",
        "name -o named",
        "export --format folded --with process,thread,request,label,waker",
        "export --format jsonl",
        "export --format speedscope",
        "export --format firefox",
    ] {
        inert_output(&lab, command);
    }
}

#[test]
fn no_name_in_a_program_acts_on_a_terminal() {
    let Some(lab) = Lab::new(&["gcc", "objcopy"]) else { return };
    lab.build("shapes.c", "-Wa,--gsframe -DNO_ASSEMBLY");
    fs::write(lab.path("acts"), ACTS).unwrap();
    lab.run("mkdir d$(cat acts); objcopy --redefine-sym leaf=leaf$(cat acts) shapes d$(cat acts)/p$(cat acts)");
    let target = lab.start("d*/p* endless");
    let pid = target.pid();
    for command in [
        format!("record -d 0.1 -p {pid} -o out$(cat acts)"),
        "report out*".into(),
        format!("record -p {pid} --request leag"),
        r#"record --request "'leaf$(cat acts)'" -o probed$(cat acts) -- d*/p* brief"#.into(),
        "requests probed*".into(),
        "record --engine perf -- d*/missing$(cat acts)".into(),
        "probes d*/p* --matching leaf".into(),
        format!("probes -p {pid} -d 0.1 --matching leaf --json"),
        "doctor d*/p*".into(),
        format!("doctor -p {pid}"),
        "sframe d*".into(),
        "import $PROGRAMS/../perf_data/fixtures/deferred.data -o imported$(cat acts)".into(),
    ] {
        let text = inert_output(&lab, &command);
        assert!(text.contains("]0;"), "{command}: {text}");
    }
}
