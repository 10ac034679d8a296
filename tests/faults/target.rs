//! The target is debugged, replaced or killed while it is recorded.

use rustix::process::Signal;

use super::{CHAIN, PROBES, Scene, WAYS};
use crate::harness::{calls, eventually};

#[test]
fn a_debugger_and_a_tracer_come_and_go() {
    let Some(scene) = Scene::new(4, 1, &["gdb", "strace"]) else { return };
    let (lab, pid) = (&scene.lab, scene.target.pid());
    for flags in WAYS {
        let recorder = scene.attach(flags);
        // It steps out through the probes on the way.
        let steps = "-ex 'break first' -ex continue -ex delete -ex backtrace -ex up -ex finish -ex 'stepi 40'";
        let said = lab.run(&format!("timeout 60 gdb -nx -batch -p {pid} {steps} -ex 'shell sleep 0.1'"));
        assert!(said.contains("Breakpoint 1,") && said.contains("in serve ()") && !said.contains("SIG"), "{said}");

        let tracer = lab.spawn(&format!("strace -f -e clock_nanosleep -o calls -p {pid}"));
        eventually("strace sees calls", || lab.attempt("cat calls").stdout.lines().count() > 20);
        tracer.signal(Signal::TERM);
        tracer.finish();
        lab.run("rm calls");
        scene.serve(100);
        recorder.interrupt();

        let mut recording = lab.read();
        // In the trap of the debugger's own breakpoint, the thread is in the middle of an instruction.
        recording.events.retain(|event| event.end == "root" || !calls(&event.kernel_stack, &["asm_exc_int3"]));
        recording.assert_whole(&CHAIN);
        let held = recording.of("wait", &["main"]).into_iter().max_by_key(|wait| wait.weight_ns).unwrap();
        assert!(held.end == "root" && (flags != PROBES || held.rest["state"] == "stopped"), "{held:?}");
        assert!((flags != PROBES || scene.requests("") >= 98) && !scene.has_leftovers());
    }
}

#[test]
fn a_second_thread_runs_another_program_which_is_then_killed() {
    for flags in WAYS {
        let Some(scene) = Scene::new(5, 1, &[]) else { return };
        let lab = &scene.lab;
        lab.build("steady.c", "-DSPIN=second -DPADDING='\"64\"' -o successor");
        let recorder = scene.attach(flags);
        scene.serve(100);
        scene.target.signal(Signal::USR1);
        eventually("it is replaced", || lab.run(&format!("cat /proc/{}/comm", scene.target.pid())) == "successor\n");
        scene.serve(100);
        scene.target.signal(Signal::KILL);
        let (status, said) = recorder.finish();
        assert_eq!(status, Some(0), "{said}");

        let recording = lab.read();
        for (process, function) in [("steady", "first"), ("successor", "second")] {
            recording.assert_whole(&["main", "serve", function]);
            let mut of_function = recording.events.iter().filter(|event| calls(&event.stack, &[function]));
            assert!(of_function.all(|event| event.rest["process"] == process), "{flags}: {function}");
        }
        assert!(recording.stats["complete"] == true && !scene.has_definitions());
    }
}
