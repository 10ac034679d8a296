//! Links, Back, and copying.

use super::*;

fn address(visit: &mut Visit) -> String {
    visit.browser.evaluate("location.href").as_str().unwrap().into()
}

/// What a click on the button puts on the clipboard.
fn copied(visit: &mut Visit, button: &str) -> String {
    visit.browser.evaluate("addEventListener('copy', e => window.copied = e.clipboardData.getData('text/plain'))");
    visit.browser.click_button(button);
    visit.browser.evaluate("window.copied").as_str().unwrap().into()
}

#[test]
fn a_link_has_the_tab_the_request_the_range_the_zoom_and_the_search() {
    in_browsers(|visit| {
        visit.open_shop();
        visit.choose_range("lanes", 0.3, 0.7);
        let rebuild = visit.on_flame(0.05, 3);
        visit.browser.drag(&[rebuild]);
        visit.browser.press("/ s e r v e");
        let (seen, link) = ((visit.totals(), visit.column(0.95), visit.browser.text(".found")), address(visit));
        assert_eq!(seen.1, "all > main > serve > rebuild");
        visit.browser.open(&link);
        assert_eq!((visit.totals(), visit.column(0.95), visit.browser.text(".found")), seen);

        visit.browser.press("3 n");
        visit.shows(".request h2", "POST /reindex #8");
        let link = address(visit);
        visit.browser.open(&link);
        visit.shows(".request h2", "POST /reindex #8");

        visit.go_to("page.html#tab=nothing&from=9&to=x&request=none&zoom=%3Cimg%3E&thread=0&percentile=3");
        visit.shows(".diagnosis-panel", "What stands out");
    });
}

#[test]
fn back_undoes_a_step_and_stays_on_the_page() {
    in_browsers(|visit| {
        visit.open_shop();
        let whole = visit.totals();
        visit.choose_range("lanes", 0.5, 0.7);
        visit.browser.press("4");
        let back = "new Promise(done => { addEventListener('popstate', () => done(), {once: true}); history.back() })";
        visit.browser.evaluate(back);
        visit.browser.settle();
        assert_eq!((visit.browser.text(".trust-panel"), visit.totals() == whole), (String::new(), false));
        visit.browser.evaluate(back);
        visit.browser.settle();
        assert_eq!(visit.totals(), whole);
    });
}

#[test]
fn a_request_is_found_by_its_id_and_copied_as_text() {
    in_browsers(|visit| {
        visit.open_shop();
        visit.browser.press("g 9 9 9 Enter");
        visit.shows(".go-to", "dawdle explain --activity 999");
        visit.browser.press("Escape g # 8 Enter");
        visit.shows(".request h2", "POST /reindex #8 took 1.90 s");
        visit.browser.press("g 7 Enter");
        let (text, printed) = (copied(visit, "Copy"), visit.lab.run("dawdle explain --activity 7"));
        assert!(
            text.contains("POST /reindex") && text.lines().all(|line| printed.contains(line.trim())),
            "{text}{printed}"
        );
        let [x, y, ..] = visit.browser.bounds(".request summary", "rebuild");
        visit.browser.drag(&[(x + 20.0, y + 5.0)]);
        assert_eq!(copied(visit, "Copy the stack"), "main\nserve\nrebuild");
    });
}
