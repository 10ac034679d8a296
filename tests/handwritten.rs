//! Real runtimes and libraries, with their hand-written code and their own stacks.

use crate::harness::{Event, Lab, calls, skip};

/// With root, these tools, and a library for which the line succeeds.
fn lab_with(tools: &[&str], library: &str, line: &str) -> Option<Lab> {
    let lab = Lab::new(tools)?;
    if lab.attempt(line).status == Some(0) { Some(lab) } else { skip(library) }
}

/// The samples that have these frames, all of which must be whole once the tables are filled.
fn whole_samples(lab: &Lab, command: &str, names: &[&str]) -> Vec<Event> {
    let recording = lab.record(&format!("--check-walker -- {command}"));
    recording.assert_whole(names);
    recording.assert_walkers_agree();
    recording.events.into_iter().filter(|event| event.end == "root" && calls(&event.stack, names)).collect()
}

#[test]
fn a_blas_kernel() {
    let Some(lab) = lab_with(&["gcc"], "OpenBLAS", "gcc -shared -l:libopenblas.so.0") else { return };
    lab.build("blas.c", "-l:libopenblas.so.0");
    // The kernel for the oldest processors runs on all.
    let command = "env OPENBLAS_CORETYPE=Prescott OPENBLAS_NUM_THREADS=1 ./blas";
    whole_samples(&lab, command, &["main", "multiply", "cblas_dgemm", "dgemm_kernel_PRESCOTT"]);
}

#[test]
fn luajits_helpers_share_a_rule_with_its_interpreter() {
    let Some(lab) = Lab::new(&["luajit"]) else { return };
    let script = "local x = 0.5 while os.clock() < 1 do for i = 1, 1e5 do x = (x + i) % 7.3 end end";
    let recording = lab.record(&format!("--check-walker -- luajit -joff -e '{script}'"));
    let in_helper = recording.of("cpu", &["_start", "lua_pcall"]).into_iter().filter(|sample| sample.inferred);
    assert!(in_helper.count() >= 40);
    let cut: Vec<_> = recording.events.iter().filter(|event| event.end != "root").collect();
    assert!(cut.len() <= recording.events.len() / 100, "{} of {} cut: {:?}", cut.len(), recording.events.len(), cut[0]);
    recording.assert_walkers_agree();
}

#[test]
fn a_fiber_of_boost() {
    let Some(lab) = lab_with(&["g++"], "Boost.Context", "g++ -shared -lboost_context") else { return };
    lab.build_with("g++", "boost_fiber.cpp", "-lboost_context");
    whole_samples(&lab, "./boost_fiber", &["make_fcontext", "leaf"]);
}

#[test]
fn a_fiber_of_php() {
    let Some(lab) = Lab::new(&["php"]) else { return };
    let script =
        r#"(new Fiber(function () { for ($i = 0; $i < 500; $i++) md5(str_repeat("x", 1 << 20)); }))->start();"#;
    let samples = whole_samples(&lab, &format!("php -n -r '{script}'"), &["PHP_MD5Update"]);
    // PHP also hashes as it starts, on its first stack.
    let is_starting = |sample: &Event| calls(&sample.stack, &["php_module_startup"]);
    assert!(samples.iter().all(|sample| (sample.stack[0] == "_start") == is_starting(sample)));
}

#[test]
fn a_fiber_of_ruby() {
    let Some(lab) = Lab::new(&["ruby"]) else { return };
    let script = "Fiber.new { 3**30000 while Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID) < 1.2 }.resume";
    let samples = whole_samples(&lab, &format!("ruby --disable-gems -e '{script}'"), &["rb_big_pow"]);
    assert!(samples.iter().all(|sample| sample.stack[0] != "_start"));
}

#[test]
fn a_greenlet() {
    let Some(lab) = lab_with(&[], "greenlet", "/usr/bin/python3 -c 'import greenlet'") else { return };
    let samples = whole_samples(&lab, "/usr/bin/python3 $PROGRAMS/greenlets.py", &["crc32*"]);
    assert!(samples.iter().all(|sample| sample.stack[0].contains("inner_bootstrap")), "{:?}", samples[0]);
}
