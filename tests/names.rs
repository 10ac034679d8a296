//! Names from each source, and what stands in for one that is missing.

use std::{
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
