//! Whole stacks on each kind of code, from both walkers.

use std::fs;

use crate::harness::{Lab, calls};

/// Each walk is made in the kernel and again in the recorder.
fn shape(mode: &str, chain: &[&str]) {
    let Some(lab) = Lab::new(&["gcc"]) else { return };
    lab.build("shapes.c", "");
    let recording = lab.record(&format!("--check-walker -- ./shapes {mode}"));
    // AArch64's vDSO has no unwind table.
    let has_tables = |stack: &[String]| !calls(stack, &["__kernel_*"]);
    assert!(recording.assert_whole(chain).iter().all(|sample| !sample.inferred || !has_tables(&sample.stack)));
    recording.assert_walkers_agree();
}

#[test]
fn plain_c() {
    shape("plain", &["_start", "main", "plain", "leaf"]);
}

#[test]
fn a_megabyte_frame() {
    shape("huge", &["main", "huge", "leaf"]);
}

#[test]
fn a_realigned_stack() {
    shape("realigned", &["main", "realigned", "leaf"]);
}

#[test]
fn nested_signals_on_an_alternate_stack() {
    shape("signals", &["main", "signalled", "on_outer_signal", "on_inner_signal", "leaf"]);
}

#[test]
fn a_coroutine() {
    shape("coroutine", &["plain", "leaf"]);
}

#[test]
fn the_first_frame_of_a_fiber_is_a_root_and_junk_is_none() {
    let Some(lab) = Lab::new(&["gcc"]) else { return };
    lab.build("fibers.c", "");
    for (mode, stack, end) in [
        ("zero", &["first", "leaf"][..], "root"),
        ("minicoro", &["first", "leaf"], "root"),
        ("libco", &["planted", "first", "leaf"], "root"),
        ("junk", &["first", "leaf"], "bad_frame"),
    ] {
        let recording = lab.record(&format!("--check-walker -- ./fibers {mode}"));
        assert!(recording.assert_ends(stack, end).iter().all(|sample| sample.stack[0] == stack[0]), "{mode}");
        recording.assert_walkers_agree();
    }
}

/// The stack below `main` is exactly `chain`, and says that it was inferred.
fn handwritten(mode: &str, chain: &[&str]) {
    let Some(lab) = Lab::new(&["gcc"]) else { return };
    for flags in ["", "-Wa,--gsframe"] {
        lab.build("handwritten.c", flags);
        let recording = lab.record(&format!("--check-walker -- ./handwritten {mode}"));
        // A few instructions of a function that calls itself lie outside the inner call.
        let mut distinct = chain.to_vec();
        distinct.dedup();
        let samples = recording.assert_whole(&distinct);
        let exact = samples.iter().filter(|sample| {
            sample.inferred && sample.stack.ends_with(&Vec::from_iter(chain.iter().map(|name| name.to_string())))
        });
        // The rest are at a function's first or last instruction, or in the interpreter itself.
        assert!(exact.count() > samples.len() * 9 / 10, "{:?}", samples[samples.len() / 2]);
        recording.assert_walkers_agree();
    }
}

#[test]
fn ten_thousand_instructions_without_cfi() {
    handwritten("unrolled", &["main", "repeat", "unrolled"]);
}

#[test]
fn pushes_that_the_cfi_leaves_out() {
    handwritten("bare", &["main", "repeat", "bare", "bare_leaf"]);
}

#[test]
fn a_helper_under_its_interpreters_rule() {
    handwritten("interpreter", &["main", "repeat", "interpreter", "interpreter"]);
}

#[test]
fn a_vfork_child() {
    shape("vfork", &["main", "vforked", "leaf"]);
}

#[test]
fn hundreds_of_threads() {
    shape("threads", &["worker", "plain", "leaf"]);
}

#[test]
fn a_process_whose_first_thread_has_exited() {
    shape("leaderless", &["worker", "plain", "leaf"]);
}

#[test]
fn a_program_that_is_deleted() {
    shape("deleted", &["main", "plain", "leaf"]);
}

#[test]
fn a_program_that_never_had_a_path() {
    shape("memfd", &["main", "plain", "leaf"]);
}

#[test]
fn frames_in_other_registers_and_behind_expressions() {
    let Some(lab) = Lab::new(&["gcc"]) else { return };
    lab.build("shapes.c", "");
    lab.record("-- ./shapes assembly").assert_whole(&["main", "in_register", "by_expression", "leaf"]);
}

#[test]
fn hundreds_of_brief_processes() {
    let Some(lab) = Lab::new(&["gcc"]) else { return };
    lab.build("shapes.c", "");
    let recording = lab.record("-- ./shapes processes");
    assert!(recording.assert_whole(&["main", "plain", "leaf"]).len() > 300);
}

#[test]
fn deep_recursion_is_exact_up_to_the_limit_and_marked_beyond() {
    let Some(lab) = Lab::new(&["gcc"]) else { return };
    lab.build("shapes.c", "");
    let recording = lab.record("--check-walker -- ./shapes deep 2000");
    let depth = |stack: &[String]| stack.iter().filter(|frame| *frame == "descend").count();
    assert!(recording.assert_whole(&["main", "descend", "leaf"]).iter().all(|sample| depth(&sample.stack) == 2000));
    recording.assert_walkers_agree();
    lab.record("-- ./shapes deep 3000").assert_ends(&["descend", "leaf"], "too_deep");
    assert!(lab.run("dawdle export --format folded").contains(";[too deep];descend;"));
}

#[test]
fn samples_in_the_kernel_have_both_stacks() {
    let Some(lab) = Lab::new(&["gcc"]) else { return };
    lab.build("shapes.c", "");
    let recording = lab.record("-- ./shapes kernel");
    let samples = recording.assert_whole(&["main", "in_kernel"]);
    let in_read = samples.iter().filter(|sample| {
        sample.rest["level"] == "kernel"
            && sample.kernel_stack.iter().any(|name| name.ends_with("_sys_read") || name == "ksys_read")
    });
    assert!(in_read.count() > samples.len() * 9 / 10);
}

#[test]
fn time_in_exit_belongs_to_the_stack_that_called_it() {
    let Some(lab) = Lab::new(&["gcc"]) else { return };
    lab.build("shapes.c", "");
    let recording = lab.record("-- ./shapes exit");
    let exiting: Vec<_> =
        recording.events.iter().filter(|event| calls(&event.kernel_stack, &["do_exit", "exit_mmap"])).collect();
    assert!(exiting.len() >= 5, "{}", exiting.len());
    // Kernels before 6.16 tell of an exit only after the stack is gone.
    let is_right = |event: &&crate::harness::Event| match crate::harness::kernel_is_at_least(6, 16) {
        true => calls(&event.stack, &["main", "costly_exit"]),
        false => event.end == "stack_gone",
    };
    assert!(exiting.iter().all(is_right), "{:?}", exiting[0]);
}

#[test]
fn every_linker_and_layout() {
    let Some(lab) = Lab::new(&["gcc", "ld.lld", "mold", "ld.gold"]) else { return };
    for flags in ["-fuse-ld=lld", "-fuse-ld=mold", "-fuse-ld=gold", "-no-pie", "-static", "-static-pie"] {
        lab.build("shapes.c", flags);
        lab.record("-- ./shapes plain").assert_whole(&["_start", "main", "plain", "leaf"]);
    }
}

#[test]
fn musl_has_no_rules_for_its_own_code() {
    let Some(lab) = Lab::new(&["musl-gcc"]) else { return };
    for flags in ["-static", ""] {
        lab.build_with("musl-gcc", "shapes.c", flags);
        let recording = lab.record("--check-walker -- ./shapes signals");
        // On AArch64, the first functions jump to the next and leave no frame.
        let root = if cfg!(target_arch = "aarch64") { "*" } else { "_start*" };
        let samples =
            recording.assert_whole(&[root, "main", "signalled", "on_outer_signal", "on_inner_signal", "leaf"]);
        assert!(samples.iter().all(|sample| sample.inferred || sample.end != "root"));
        recording.assert_walkers_agree();
        let recording = lab.record("-- ./shapes threads");
        recording.assert_whole(&["worker", "plain", "leaf"]);
        assert!(recording.events.iter().filter(|event| event.end != "root").count() < recording.events.len() / 20);
    }
}

#[test]
fn debug_frame_in_the_file_and_in_its_debug_file() {
    let Some(lab) = Lab::new(&["gcc", "objcopy"]) else { return };
    lab.build("shapes.c", "-g -gz -fno-asynchronous-unwind-tables -DNO_ASSEMBLY");
    for step in ["true", "objcopy --only-keep-debug shapes s.debug && objcopy -S --add-gnu-debuglink=s.debug shapes"] {
        lab.run(step);
        let recording = lab.record("-- ./shapes realigned");
        let samples = recording.assert_whole(&["main", "realigned", "leaf"]).len() as u64;
        assert!(recording.stats["frames"]["debug_frame"].as_u64().unwrap() >= 3 * samples);
    }
}

#[test]
fn unwind_forces_one_source() {
    let Some(lab) = Lab::new(&["gcc"]) else { return };
    lab.build("shapes.c", "-Wa,--gsframe -DNO_ASSEMBLY");
    let sources = |recording: &crate::harness::Recording| {
        Vec::from_iter(
            ["sframe", "eh_frame", "fp", "code"].into_iter().filter(|source| recording.stats["frames"][source] != 0),
        )
    };
    let recording = lab.record("--unwind eh-frame -- ./shapes plain");
    recording.assert_whole(&["main", "plain", "leaf"]);
    assert_eq!(sources(&recording), ["eh_frame"]);

    let recording = lab.record("--check-walker --unwind sframe -- ./shapes plain");
    assert!(recording.of("cpu", &["main", "plain", "leaf"]).len() >= 40);
    assert_eq!(sources(&recording), ["sframe"]);
    recording.assert_walkers_agree();

    lab.build("waits.c", "-fno-omit-frame-pointer");
    let recording = lab.record("--check-walker --unwind fp -- ./waits crowded");
    assert_eq!(sources(&recording), ["fp"]);
    assert!(recording.of("cpu", &["crowd"]).iter().filter(|sample| sample.inferred).count() >= 40);
    recording.assert_walkers_agree();
}

#[test]
fn libraries_that_take_each_others_address() {
    let Some(lab) = Lab::new(&["gcc"]) else { return };
    lab.build("host.c", "");
    lab.build("plugin.c", "-shared -fPIC -DLEAF=first -DPAD=200 && mv plugin first.so");
    lab.build("plugin.c", "-shared -fPIC -DLEAF=second -DPAD=600 && mv plugin second.so");
    let recording = lab.record("-- ./host 10 ./first.so ./second.so");
    for leaf in ["first", "second"] {
        recording.assert_whole(&["main", "use", "entry", leaf]);
    }
}

#[test]
fn go_stripped_with_cgo_and_the_system_stack() {
    let Some(lab) = Lab::new(&["go", "gcc"]) else { return };
    for flags in ["", "-buildmode=pie"] {
        lab.run(&format!(
            "CGO_CPPFLAGS=-I$PROGRAMS GOCACHE=$PWD/go go build {flags} -ldflags='-s -w' $PROGRAMS/goroutines.go"
        ));
        let mut recording = lab.record("--check-walker -- ./goroutines");
        // It rewrites the interrupted registers one by one, and in between they describe no stack.
        recording.events.retain(|event| !calls(&event.stack, &["runtime.doSigPreempt"]) || event.end == "root");
        recording.assert_whole(&["runtime.goexit", "main.inGo", "main.leaf"]);
        let in_c = recording.assert_whole(&["runtime.goexit", "main.main", "main.inC"]);
        assert!(in_c.iter().filter(|sample| calls(&sample.stack, &["main.inC", "runtime.asmcgocall"])).count() >= 300);
        let cut = recording.events.iter().filter(|event| event.end != "root").count();
        assert!(cut < recording.events.len() / 20, "{}", recording.stats["stacks"]);
        recording.assert_walkers_agree();
    }
}

#[test]
fn every_switch_to_gos_system_stack_leads_back_to_the_goroutine() {
    let Some(lab) = Lab::new(&["go", "gcc"]) else { return };
    lab.run("CGO_CPPFLAGS=-I$PROGRAMS GOCACHE=$PWD/go go build -ldflags='-s -w' $PROGRAMS/switches.go");
    let recording = lab.record("--check-walker -- ./switches");
    recording.assert_walkers_agree();
    // That is the return address which Go leaves on the goroutine's stack.
    let to_c = if cfg!(target_arch = "aarch64") { "runtime.systemstack_switch" } else { "runtime.asmcgocall" };
    for chain in [
        &["runtime.goexit", "main.descend", "runtime.morestack", "runtime.newstack"][..],
        &["runtime.goexit", "main.yield", "runtime.mcall", "runtime.gosched_m"],
        &["runtime.goexit", "main.trace", "runtime.Stack", "runtime.systemstack"],
        &["runtime.goexit", "main.signal", "runtime.cgoSigtramp"],
        &["runtime.goexit", "main.callC", "runtime.cgocall", to_c, "main.calledBack", "time.now"],
    ] {
        let whole = recording.of("cpu", chain).into_iter().filter(|sample| sample.end == "root");
        // AArch64's vDSO has no unwind tables.
        let is_in_vdso = cfg!(target_arch = "aarch64") && chain.contains(&"time.now");
        let count = whole.filter(|sample| !sample.inferred || is_in_vdso).count();
        assert!(count >= 10, "{chain:?}: {:?}", recording.of("cpu", &chain[chain.len() - 1..]).first());
    }
    for sample in recording.events.iter().filter(|event| event.end == "root") {
        let has = |name| calls(&sample.stack, &[name]);
        // The scheduler works for no goroutine. A stack grows only for one, and only one can call C.
        assert!(!(has("runtime.schedule") && has("runtime.goexit")), "{sample:?}");
        assert!(!has("runtime.copystack") || !has("runtime.newstack") || has("runtime.goexit"), "{sample:?}");
        assert!(!has("main.calledBack") || has("main.callC"), "{sample:?}");
    }
    // After the callback, the frame pointer that C has saved points into a stack that is gone.
    let in_c = recording.of("cpu", &["runtime.goexit", "main.callC", "runtime.cgocall", "runtime.asmcgocall"]);
    assert!(in_c.iter().filter(|sample| !calls(&sample.stack, &["runtime.cgocallback"])).count() >= 40);
    let cut = recording.events.iter().filter(|event| event.end != "root").count();
    assert!(cut < recording.events.len() / 20, "{}", recording.stats["stacks"]);

    // Without root there is only a copy of the system stack.
    let recording = lab.record("--engine perf -- ./switches");
    let growing = recording.of("cpu", &["runtime.newstack", "runtime.copystack"]);
    assert!(growing.len() >= 10 && growing.iter().all(|sample| sample.end != "root"), "{:?}", growing.first());
    assert!(recording.of("cpu", &["runtime.mcall", "runtime.schedule"]).iter().all(|sample| sample.end == "root"));
}

#[test]
fn a_faulty_library_costs_only_its_own_frames() {
    let Some(lab) = Lab::new(&["gcc", "objcopy"]) else { return };
    lab.build("host.c", "");
    lab.build("plugin.c", "-shared -fPIC -DLEAF=hot -DPAD=200");
    lab.run("objcopy -O binary -j .eh_frame plugin frames");
    let (whole, frames) = (fs::read(lab.path("plugin")).unwrap(), fs::read(lab.path("frames")).unwrap());
    let at = whole.windows(frames.len()).position(|window| window == frames).unwrap();
    let mut garbled = whole.clone();
    garbled[at..at + frames.len()].fill(0x7f);
    // The loader needs neither section headers nor unwind tables.
    for (bytes, reason) in [(&garbled[..], ".eh_frame"), (&whole[..whole.len() - 100], "section headers")] {
        fs::write(lab.path("faulty.so"), bytes).unwrap();
        let recording = lab.record("-- ./host 5 ./faulty.so");
        recording.assert_whole(&["main", "afterwards"]);
        let problem = &recording.stats["problems"][0];
        assert!(
            problem["path"].as_str().unwrap().ends_with("faulty.so")
                && problem["problem"].as_str().unwrap().contains(reason)
        );
        assert!(lab.run("dawdle report").contains(reason));
    }
}

#[test]
fn a_library_that_is_touched_is_still_read() {
    let Some(lab) = Lab::new(&["gcc"]) else { return };
    lab.build("host.c", "");
    lab.build("plugin.c", "-shared -fPIC -DLEAF=hot -DPAD=200");
    let recording =
        lab.record("-- sh -c 'for i in 1 2 3 4 5 6 7 8; do touch plugin; sleep 0.02; done & ./host 10 ./plugin; wait'");
    recording.assert_whole(&["main", "use", "entry", "hot"]);
    assert_eq!(recording.stats["problems"], serde_json::json!([]));
}

#[test]
fn text_that_was_copied_onto_other_pages_keeps_its_file() {
    let Some(lab) = Lab::new(&["gcc"]) else { return };
    lab.build("huge_text.c", "-DLIBRARY -shared -fPIC -o libhot.so");
    for flags in ["", "-DLINKED -L. -lhot -Wl,-rpath,$PWD"] {
        lab.build("huge_text.c", flags);
        for (how, engine) in [("anonymous", "bpf"), ("deleted", "perf")] {
            lab.record(&format!("--engine {engine} -- ./huge_text {how}")).assert_whole(&["main", "query", "score"]);
            let target = lab.start(&format!("./huge_text {how} endless"));
            lab.record(&format!("--engine {engine} -d 0.6 -p {}", target.pid()))
                .assert_whole(&["main", "query", "score"]);
        }
    }
}
