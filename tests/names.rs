//! Names from each source, and what stands in for one that is missing.

use std::{
    collections::BTreeSet,
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use crate::harness::{Lab, Recording};

const CHAIN: [&str; 3] = ["main", "plain", "leaf"];

/// A stripped `shapes`, and its debug file in the folder `away`.
fn stripped() -> Option<(Lab, String)> {
    let lab = Lab::new(&["gcc", "objcopy", "readelf"])?;
    lab.build("shapes.c", "-g && mkdir away && objcopy --only-keep-debug shapes away/shapes.debug && strip shapes");
    let build_id = lab.run("readelf -n shapes | sed -n 's/.*Build ID: //p'").trim().into();
    Some((lab, build_id))
}

#[test]
fn cpp_with_inlined_frames_and_lines() {
    let Some(lab) = Lab::new(&["g++"]) else { return };
    for flags in ["-gdwarf-4", "-gdwarf-5 -gz", "-g -flto"] {
        lab.build_with("g++", "inlined.cpp", flags);
        let chain = ["main", "solver::Step::operator()", "solver::folded", "solver::Grid<double>::relax"];
        let chain = chain.map(|name| if flags.contains("lto") && name == "solver::folded" { "*" } else { name });
        lab.record("-- ./inlined").assert_whole(&chain);
        let profile = dawdle_profile::Profile::parse(&fs::read(lab.path("profile.dawdle")).unwrap()).unwrap();
        let mut names = profile.frames().flat_map(|(_, frame)| &frame.names);
        assert!(names.any(|name| profile.string(name.function).ends_with("folded")
            && profile.string(name.file).ends_with("inlined.cpp")
            && name.line == 9));
    }
}

#[test]
fn no_template_of_the_standard_library_stays_mangled() {
    let Some(lab) = Lab::new(&["g++", "clang++-19"]) else { return };
    for compiler in ["g++", "clang++-19"] {
        lab.run(&format!("{compiler} -std=c++20 $PROGRAMS/templates.cpp -o templates"));
        let recording = lab.record("-- ./templates");
        recording.assert_whole(&["main", "twice<int>", "std::swap<Slow>", "Slow::operator="]);
        assert!(recording.of("cpu", &["_Z*"]).is_empty());
    }
}

/// The stacks of `scopes` between `main` and `leaf`.
fn scopes(lab: &Lab, compiler: &str, flags: &str) -> BTreeSet<Vec<String>> {
    lab.build_with(compiler, "scopes.cpp", flags);
    let recording = lab.record("-- ./scopes");
    let between = |stack: &[String]| {
        Some(stack.iter().skip_while(|name| *name != "main").take_while(|name| *name != "leaf").cloned().collect())
    };
    recording.of("cpu", &["main", "leaf"]).iter().filter_map(|sample| between(&sample.stack)).collect()
}

#[test]
fn an_inlined_function_has_the_name_that_its_symbol_would_have() {
    let Some(lab) = Lab::new(&["g++", "clang++-19"]) else { return };
    let variants = [("g++", &["-g", "-g -flto", "-gdwarf-4 -gsplit-dwarf"][..]), ("clang++-19", &["-g"])];
    for (compiler, variants) in variants {
        let called = scopes(&lab, compiler, "-O0");
        assert!(called.len() == 19 && called.contains(&vec!["main".into(), "parser::step".into()]), "{called:#?}");
        for flags in variants {
            let inlined = scopes(&lab, compiler, &format!("-DINLINED {flags}"));
            let different = Vec::from_iter(inlined.symmetric_difference(&called));
            assert!(different.is_empty(), "{compiler} {flags}: {different:#?}");
        }
    }
}

#[test]
fn a_symbol_without_a_size_names_only_the_code_that_it_leads_to() {
    let Some(lab) = Lab::new(&["gcc"]) else { return };
    lab.build("unsized.c", "");
    let recording = lab.record("-- ./unsized");
    recording.assert_whole(&["main", "first", "by_hand"]);
    recording.assert_whole(&["main", "second", "unsized+0x*"]);
}

#[test]
fn folded_functions_are_listed_and_aliases_are_not() {
    let Some(lab) = Lab::new(&["gcc", "ld.lld", "ld.gold", "mold"]) else { return };
    for linker in ["lld", "gold", "mold"] {
        lab.build("folded.c", &format!("-g -ffunction-sections -fuse-ld={linker} -Wl,--icf=all"));
        let recording = lab.record("-- ./folded");
        let samples = recording.assert_whole(&["main", "save or send_reply [folded]", "leaf"]);
        assert!(recording.of("cpu", &["to_*"]).is_empty(), "{linker}");
        // mold makes all symbols local, so a weak alias looks like any other function.
        recording.assert_whole(&["main", if linker == "mold" { "fetch or retrieve [folded]" } else { "fetch" }]);
        let filtered = lab.run("dawdle export --format jsonl --kind cpu --function send_reply");
        assert!(filtered.lines().count() >= samples.len());
    }
}

#[test]
fn functions_of_one_name_in_two_files_stay_apart() {
    let Some(lab) = Lab::new(&["gcc"]) else { return };
    lab.build("namesakes.c", &format!("-g {}/namesakes_other.c", crate::harness::programs().display()));
    lab.record("-- ./namesakes");
    let report = lab.json("dawdle report --by function --json");
    let runs = report["groups"].as_array().unwrap().iter().filter(|group| group["name"] == "run");
    let files = Vec::from_iter(runs.map(|group| group["file"].as_str().unwrap().rsplit('/').next().unwrap()));
    assert_eq!(BTreeSet::from_iter(files), BTreeSet::from(["namesakes.c", "namesakes_other.c"]));
    let callers = lab.run("dawdle report --callers namesakes_other.c:run");
    assert!(callers.contains("< other < main"), "{callers}");
    assert!(lab.attempt("dawdle report --callers run").stderr.contains("namesakes.c:run"));
}

#[test]
fn a_write_to_a_socket_is_not_shown_as_one_to_a_file() {
    let Some(lab) = Lab::new(&["rustc"]) else { return };
    lab.run("rustc -O -g $PROGRAMS/folded.rs");
    let recording = lab.record("-- ./folded");
    let waits = recording.sleeps(&["folded::main"]);
    let longest = waits.iter().max_by_key(|wait| wait.weight_ns).unwrap();
    let writers = Vec::from_iter(longest.stack.iter().filter(|name| name.contains("::write_vectored")));
    assert!(writers.iter().any(|name| name.contains("UnixStream")), "{writers:?}");
    assert!(writers.iter().all(|name| !name.contains("fs::") || name.ends_with("[folded]")), "{writers:?}");
}

const INLINED: [&str; 4] = ["main", "outer", "inner", "spin"];

fn problems(recording: &Recording) -> String {
    Vec::from_iter(recording.stats["problems"].as_array().into_iter().flatten().map(|each| each["problem"].to_string()))
        .concat()
}

/// `split`, whose second unit has the code.
fn build_split(lab: &Lab, compiler: &str, flags: &str) {
    let compile = format!("{compiler} -O2 -gsplit-dwarf {flags} -c");
    lab.run(&format!("{compile} $PROGRAMS/split.c -Dmain=other_main -Douter=other -o first.o"));
    lab.run(&format!("{compile} $PROGRAMS/split.c -o split.o && {compiler} first.o split.o -o split"));
}

#[test]
fn split_dwarf_in_dwo_files_and_in_a_package() {
    let Some(lab) = Lab::new(&["gcc", "clang-19", "dwp", "llvm-dwp-19"]) else { return };
    for (compiler, flags, packer) in [
        ("gcc", "-gdwarf-4", Some("dwp")),
        // Neither packer can read GCC's DWARF 5.
        ("gcc", "-gdwarf-5", None),
        ("gcc", "-gdwarf-5 -fdebug-types-section -gz", None),
        ("clang-19", "-gdwarf-4", Some("llvm-dwp-19")),
        ("clang-19", "-gdwarf-5", Some("llvm-dwp-19")),
    ] {
        println!("{compiler} {flags}");
        build_split(&lab, compiler, flags);
        lab.record("-- ./split").assert_whole(&INLINED);
        if let Some(packer) = packer {
            lab.run(&format!("{packer} first.dwo split.dwo -o split.dwp && rm *.dwo"));
            lab.record("-- ./split").assert_whole(&INLINED);
        }
    }
}

#[test]
fn split_dwarf_that_only_a_container_can_see() {
    let Some(lab) = Lab::new(&["gcc", "unshare", "nsenter"]) else { return };
    build_split(
        &lab,
        "gcc",
        &format!("-g -fdebug-prefix-map={}=/mnt/build", lab.path("").display().to_string().trim_end_matches('/')),
    );
    let script = "mount -t tmpfs none /mnt && mkdir /mnt/build && mv *.dwo /mnt/build && echo && exec sleep 600";
    let container = lab.start(&format!("unshare --mount sh -c '{script}'"));
    lab.record(&format!("-- nsenter --target {} --mount --wd ./split", container.pid())).assert_whole(&INLINED);
}

#[test]
fn a_dwo_that_is_missing_or_of_another_build_is_a_problem_until_it_is_given() {
    let Some(lab) = Lab::new(&["gcc"]) else { return };
    build_split(&lab, "gcc", "-g");
    lab.run("mkdir kept && mv split.dwo kept");
    for (then, complaint) in [("true", "lacks"), ("cp first.dwo split.dwo", "does not match")] {
        lab.run(then);
        let recording = lab.record("-- ./split");
        recording.assert_whole(&["main", "outer"]);
        assert!(recording.of("cpu", &["inner"]).is_empty());
        let expected = format!("{complaint} {}", lab.path("split.dwo").display());
        assert!(problems(&recording).contains(&expected), "{}", problems(&recording));
    }
    lab.run("dawdle name --debug-dir kept");
    let named = lab.read();
    named.assert_whole(&INLINED);
    assert_eq!(problems(&named), "");
}

#[test]
fn rust_in_its_newer_mangling_and_its_default() {
    let Some(lab) = Lab::new(&["rustc"]) else { return };
    for flags in ["", "-Csymbol-mangling-version=v0"] {
        lab.run(&format!("rustc -O -g {flags} $PROGRAMS/inlined.rs"));
        let chain = ["inlined::main", "<inlined::Hasher as inlined::Work>::work", "inlined::folded", "inlined::leaf"];
        lab.record("-- ./inlined").assert_whole(&chain);
    }
}

#[test]
fn a_function_without_a_name_is_its_start_and_can_be_named_later() {
    let Some((lab, build_id)) = stripped() else { return };
    let start = |name| {
        let address = lab.run(&format!("nm away/shapes.debug | sed -n 's/^0*\\(.*\\) . {name}$/\\1/p'"));
        format!("shapes+0x{}", address.trim())
    };
    let chain = CHAIN.map(start);
    lab.record("-- ./shapes plain").assert_whole(&chain.each_ref().map(String::as_str));
    assert!(lab.run("dawdle report").contains(&build_id));

    lab.run("rm shapes && mkdir other && cp /bin/true other/shapes.debug && dawdle name --debug-dir other");
    assert!(lab.read().of("cpu", &["leaf"]).is_empty());
    lab.run("mv away/shapes.debug away/any-name && dawdle name --debug-dir away");
    let named = lab.read();
    named.assert_whole(&CHAIN);
    assert_eq!(named.stats["complete"], true);
}

#[test]
fn debug_files_by_build_id_by_link_and_inside() {
    let Some((lab, id)) = stripped() else { return };
    let (folder, rest) = (format!("ids/.build-id/{}", &id[..2]), &id[2..]);
    lab.run(&format!(
        "mkdir -p {folder} && objcopy --compress-debug-sections=zstd away/shapes.debug {folder}/{rest}.debug"
    ));
    lab.record("--debug-dir ids -- ./shapes plain").assert_whole(&CHAIN);

    // Without a build id, the link's checksum decides.
    let unmarked = "objcopy -R .note.gnu.build-id";
    lab.run(&format!(
        "mkdir .debug && {unmarked} away/shapes.debug .debug/x && {unmarked} --add-gnu-debuglink=.debug/x shapes linked"
    ));
    lab.record("-- ./linked plain").assert_whole(&CHAIN);
    assert!(lab.record("-- sh -c 'echo >> .debug/x; ./linked plain'").of("cpu", &["leaf"]).is_empty());

    lab.run(
        "objcopy -g away/shapes.debug mini && xz mini && objcopy --add-section .gnu_debugdata=mini.xz shapes packed",
    );
    lab.record("-- ./packed plain").assert_whole(&CHAIN);
}

#[test]
fn the_package_that_would_name_a_program_is_named() {
    let Some(lab) = Lab::new(&["dpkg", "sha256sum"]) else { return };
    lab.record("-- sh -c 'head -c 100000000 /dev/zero | sha256sum'");
    assert!(lab.run("dawdle report").contains("install coreutils-dbgsym"));
}

/// Serves one file for one build id, or with `None` never answers. Returns its URL and a count of requests for it.
fn debuginfod(build_id: &str, file: Option<Vec<u8>>) -> (String, Arc<AtomicUsize>) {
    let (listener, asked) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(AtomicUsize::new(0)));
    let (url, wanted, count) =
        (format!("http://{}", listener.local_addr().unwrap()), format!("/buildid/{build_id}/debuginfo"), asked.clone());
    std::thread::spawn(move || {
        let mut unanswered = Vec::new();
        for mut client in listener.incoming().map(Result::unwrap) {
            let head: Vec<String> =
                BufReader::new(&client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let is_wanted = head.first().is_some_and(|line| line.contains(&wanted));
            count.fetch_add(is_wanted.into(), Ordering::Relaxed);
            let (status, body) = match &file {
                None => {
                    unanswered.push(client);
                    continue;
                }
                Some(file) if is_wanted => ("200 OK", &file[..]),
                Some(_) => ("404 Not Found", &[][..]),
            };
            _ = write!(client, "HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n", body.len())
                .and_then(|()| client.write_all(body));
        }
    });
    (url, asked)
}

#[test]
fn debuginfod_is_asked_once_and_never_believed_blindly_or_waited_for_long() {
    let Some((lab, build_id)) = stripped() else { return };
    let record = |url: &str| {
        let done = lab.attempt(&format!(
            "NO_PROXY='*' DEBUGINFOD_TIMEOUT=2 DEBUGINFOD_URLS={url} dawdle record -- ./shapes plain"
        ));
        assert_eq!(done.status, Some(0), "{}", done.stderr);
        (lab.read(), done.stderr)
    };
    for (file, complaint) in [(None, "sent nothing for 2 s"), (Some(fs::read("/bin/true").unwrap()), "something other")]
    {
        let (recording, said) = record(&debuginfod(&build_id, file).0);
        assert!(said.contains(complaint) && recording.of("cpu", &["leaf"]).is_empty(), "{said}");
    }
    let (url, asked) = debuginfod(&build_id, fs::read(lab.path("away/shapes.debug")).ok());
    for _ in 0..2 {
        record(&url).0.assert_whole(&CHAIN);
        assert_eq!(asked.load(Ordering::Relaxed), 1);
    }
}

#[test]
fn the_dwz_file_of_a_debug_file_is_fetched_too() {
    for (flag, section) in [("", ".gnu_debugaltlink"), ("--dwarf-5", ".debug_sup")] {
        let Some(lab) = Lab::new(&["gcc", "dwz", "objcopy", "readelf"]) else { return };
        lab.build("split.c", "-g");
        lab.run(&format!("cp split twin && dwz {flag} -m shared -M /nowhere/shared split twin"));
        lab.run(&format!("objcopy --only-keep-debug --dump-section {section}=link split debug && strip split"));
        let build_id = lab.run("readelf -n split | sed -n 's/.*Build ID: //p'");
        let shared_id = lab.run("tail -c 20 link | od -An -v -tx1 | tr -d ' \\n'");
        let serve = |id: &str, file| debuginfod(id.trim(), fs::read(lab.path(file)).ok()).0;
        let (first, second) = (serve(&build_id, "debug"), serve(&shared_id, "shared"));

        lab.run(&format!("NO_PROXY='*' DEBUGINFOD_URLS={first} dawdle record -- ./split"));
        assert!(problems(&lab.read()).contains("lacks the dwz file /nowhere/shared"), "{}", problems(&lab.read()));
        // The cache remembers that the first server does not have it.
        lab.run(&format!("rm -r cache/{shared_id} && NO_PROXY='*' DEBUGINFOD_URLS={second} dawdle name"));
        lab.read().assert_whole(&INLINED);
        assert_eq!(problems(&lab.read()), "");

        lab.run(&format!("rm -r cache && NO_PROXY='*' DEBUGINFOD_URLS='{first} {second}' dawdle record -- ./split"));
        lab.read().assert_whole(&INLINED);
    }
}

fn jit(lab: &Lab, mode: &str) -> Recording {
    let recording = lab.record(&format!("--check-walker -- ./jit {mode}"));
    _ = fs::remove_file(recording.stdout.trim());
    recording
}

#[test]
fn generated_code_is_named_as_it_was_when_sampled() {
    let Some(lab) = Lab::new(&["gcc"]) else { return };
    lab.build("jit.c", "");
    for mode in ["map", "dump"] {
        let recording = jit(&lab, mode);
        recording.assert_whole(&["main", "enter", "first_name", "first_callee"]);
        assert!(
            recording
                .assert_whole(&["main", "enter", "second_name", "second_callee"])
                .iter()
                .all(|sample| sample.inferred)
        );
        recording.assert_walkers_agree();
    }
    for mode in ["late", "fork"] {
        jit(&lab, mode).assert_whole(&["main", "enter", "first_name", "first_callee"]);
    }

    let recording = jit(&lab, "fifo");
    recording.assert_whole(&["main", "enter", "[jit]", "first_callee"]);
    assert!(recording.stats["problems"][0]["problem"].as_str().unwrap().contains("not a regular file"));
}
