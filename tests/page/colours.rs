//! Whether the page's colours can be told apart, and its text read.

use super::{Visit, in_browsers};

type Rgb = [f64; 3];

/// From linear RGB to what is seen: typical sight, then protanopia, deuteranopia and tritanopia as Machado, Oliveira
/// and Fernandes (2009) model them.
const SIGHTS: [[Rgb; 3]; 4] = [
    [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]],
    [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
];
/// Each is drawn beside the others of its set.
const SETS: [&[&str]; 3] = [
    &["running", "queued", "blocked", "idle"],
    &["running-tint", "queued-tint", "blocked-tint"],
    &["more", "less", "idle-tint"],
];
/// In OKLab, where 0.02 is just noticeable.
const LEAST_DISTANCE: f64 = 0.09;

fn colour(visit: &mut Visit, name: &str) -> Rgb {
    let hex = visit.browser.evaluate(&format!("getComputedStyle(document.body).getPropertyValue('--{name}')"));
    let channel = |at: usize| f64::from(u8::from_str_radix(&hex.as_str().unwrap()[at..at + 2], 16).unwrap()) / 255.0;
    [1, 3, 5].map(|at| ((channel(at) + 0.055) / 1.055).powf(2.4))
}

fn times(matrix: [Rgb; 3], vector: Rgb) -> Rgb {
    matrix.map(|row| row.iter().zip(vector).map(|(a, b)| a * b).sum())
}

fn oklab(linear: Rgb) -> Rgb {
    let cones = times([[0.4122, 0.5363, 0.0514], [0.2119, 0.6807, 0.1074], [0.0883, 0.2817, 0.6300]], linear);
    times([[0.2105, 0.7936, -0.0041], [1.9780, -2.4286, 0.4506], [0.0259, 0.7828, -0.8087]], cones.map(f64::cbrt))
}

fn contrast(colours: [Rgb; 2]) -> f64 {
    let [a, b] = colours.map(|[red, green, blue]| 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05);
    a.max(b) / a.min(b)
}

#[test]
fn both_themes_are_legible_with_any_colour_blindness() {
    in_browsers(|visit| {
        visit.open_shop();
        for scheme in ["dark", "light"] {
            visit.browser.driver.prefer_dark(scheme == "dark");
            visit.browser.press("2");
            assert_eq!(colour(visit, "panel")[0] < 0.1, scheme == "dark");
            for (set, sight) in SETS.into_iter().flat_map(|set| SIGHTS.map(|sight| (set, sight))) {
                let seen = Vec::from_iter(set.iter().map(|name| oklab(times(sight, colour(visit, name)))));
                for (a, b) in (0..set.len()).flat_map(|a| (0..a).map(move |b| (a, b))) {
                    let distance = (0..3).map(|at| (seen[a][at] - seen[b][at]).powi(2)).sum::<f64>().sqrt();
                    assert!(
                        distance > LEAST_DISTANCE,
                        "{scheme}: {} and {} are {distance} apart in {sight:?}",
                        set[a],
                        set[b]
                    );
                }
            }
            let on_tints = SETS[1..]
                .iter()
                .flat_map(|set| set.iter())
                .chain(&["more-tint", "less-tint"])
                .map(|&tint| ["ink", tint]);
            for pair in on_tints.chain([["quiet", "panel"], ["warning", "warning-tint"]]) {
                assert!(contrast(pair.map(|name| colour(visit, name))) >= 4.5, "{scheme}: {pair:?}");
            }
        }
        visit.browser.press("t");
        assert!(colour(visit, "panel")[0] < 0.1);
    });
}
