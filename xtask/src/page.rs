//! How long pages take to open, and to answer: the table in `docs/reference/benchmarks.md`.

use std::{path::PathBuf, time::Instant};

use anyhow::{Context, ensure};
use browser::Browser;

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/page/browser/mod.rs"]
mod browser;

const RUNS: usize = 5;
const DRAG_STEPS: u32 = 20;

#[derive(clap::Args)]
pub struct Options {
    /// Pages of recordings
    #[arg(required = true, value_name = "PAGE")]
    pages: Vec<PathBuf>,
}

/// The milliseconds that the page's thread spends in `act`: scripts, layout and painting.
fn cpu_ms(browser: &mut Browser, act: impl FnOnce(&mut Browser)) -> f64 {
    let before = cpu_ms_so_far(browser);
    act(browser);
    cpu_ms_so_far(browser) - before
}

/// It starts again with each page.
fn cpu_ms_so_far(browser: &mut Browser) -> f64 {
    browser.driver.cpu_seconds().unwrap_or(f64::NAN) * 1e3
}

fn measure(browser: &mut Browser, page: &std::path::Path) -> [f64; 5] {
    let began = Instant::now();
    browser.open(&format!("file://{}#tab=flame", page.display()));
    let (elapsed, opening) = (began.elapsed().as_secs_f64() * 1e3, cpu_ms_so_far(browser));
    let [x, y, width, _] = browser.bounds(".overview", "");
    let along = |step| (x + width * (0.2 + 0.7 * f64::from(step) / f64::from(DRAG_STEPS)), y + 10.0);
    let dragging = cpu_ms(browser, |browser| browser.drag(&Vec::from_iter((0..=DRAG_STEPS).map(along))));
    let [x, y, width, _] = browser.bounds(".flame", "");
    let zooming = cpu_ms(browser, |browser| browser.drag(&[(x + width / 3.0, y + 65.0)]));
    [elapsed, opening, dragging / f64::from(DRAG_STEPS), zooming, cpu_ms(browser, |browser| browser.press("i"))]
}

pub fn run(options: &Options) -> anyhow::Result<()> {
    println!("| page | size | open, elapsed | open | against the first | a step of a drag | zoom | invert |");
    println!("|---|--:|--:|--:|--:|--:|--:|--:|");
    let (mut browser, mut first) = (Browser::start("chromium"), None);
    for page in &options.pages {
        let path = page.canonicalize().with_context(|| format!("cannot open {}", page.display()))?;
        let mut runs: [_; RUNS] = std::array::from_fn(|_| measure(&mut browser, &path));
        let incidents = browser.driver.take_incidents();
        ensure!(incidents.is_empty(), "{}: {incidents:?}", page.display());
        let [elapsed, open, drag, zoom, invert] = std::array::from_fn(|column| {
            runs.sort_by(|a, b| a[column].total_cmp(&b[column]));
            runs[RUNS / 2][column]
        });
        let (name, megabytes, ratio) =
            (page.display(), path.metadata()?.len() as f64 / 1e6, open / *first.get_or_insert(open));
        println!(
            "| {name} | {megabytes:.2} MB | {elapsed:.0} ms | {open:.0} ms | {ratio:.1} | {drag:.0} ms | {zoom:.0} ms | {invert:.0} ms |"
        );
    }
    Ok(())
}
