//! The page of a comparison.

use super::{
    in_browsers,
    made_up::{Script, blind_wait},
};

#[test]
fn a_differential_flame_graph_tells_change_from_noise() {
    in_browsers(|visit| {
        let sides = [
            ("old", [("parse", 1000), ("render", 3000), ("<b>log", 500)], 20),
            ("new", [("parse", 4000), ("render", 1500), ("<b>log", 510)], 60),
        ];
        for (file, functions, wait_ms) in sides {
            let mut script = Script::new(&visit.lab.path(file), "", true);
            for (tid, (function, ms)) in (11..).zip(functions) {
                let thread = script.thread(tid, "worker");
                (0..100).for_each(|at| {
                    script.run(
                        thread,
                        at * 100..at * 100 + (ms * (at + 1) / 100 - ms * at / 100),
                        &format!("main {function}"),
                        0,
                    )
                });
            }
            let thread = script.thread(20, "writer");
            (0..100).for_each(|at| script.wait(thread, at * 100, ["main commit", ""], 0, blind_wait(wait_ms)));
            script.finish(10_000, 0);
        }
        visit.open("diff old new --per run");
        visit.shows(".changes", "parse 1.00 s → 4.00 s +3.00 s · 4.0× render 3.00 s → 1.50 s −1.50 s · −50%");
        assert_eq!(visit.column(0.5), "all > main > commit");

        visit.browser.click_button("render");
        visit.shows(".found", "43% matches");
        let frames = [0.2, 0.7, 0.95].map(|along| {
            let point = visit.on_flame(along, 2);
            visit.browser.hover(point)
        });
        assert!(
            frames[0].contains("Before 1.00 s 1,000 events After 4.00 s 4,000 events +3.00 s · 4.0×: beyond the noise"),
            "{frames:?}"
        );
        assert!(frames[1].starts_with("render") && frames[1].contains("−50%: beyond the noise"), "{frames:?}");
        assert!(frames[2].starts_with("<b>log") && frames[2].contains("+2%: within the noise"), "{frames:?}");
        visit.browser.click_button("Before");
        visit.browser.click_button("Inverted");
        assert_eq!(visit.column(0.6), "all > render > main");
        assert!(visit.lab.attempt("dawdle diff old new -o new").stderr.contains("the profile itself"));
    });
}
