//! Folded stacks, which flame graph tools read: frames joined by `;`, a space, and microseconds.

use std::io::{self, Write};

use dawdle_analysis::View;
use rustc_hash::FxHashMap;

use crate::common::{
    interner::Rows,
    path::{Extra, Path},
    tracks::named,
};

/// A line starts with the thread's name, unless the extras tell threads apart. Kernel frames end in `_[k]`.
pub fn folded(view: &View, extras: &[Extra], out: &mut dyn Write) -> io::Result<()> {
    let names_threads = !extras.contains(&Extra::Process) && !extras.contains(&Extra::Thread);
    let mut totals = FxHashMap::<_, u128>::default();
    for event in view.unordered_events() {
        let thread = names_threads.then(|| view.profile.thread(event.thread).name);
        for (doing, weight) in view.parts(&event) {
            *totals.entry((thread, Path::new(view, &event, doing, extras))).or_default() += u128::from(weight);
        }
    }
    let (mut names, mut steps) = (Rows::new(), FxHashMap::<_, Vec<u32>>::default());
    let mut lines = Vec::with_capacity(totals.len());
    for ((thread, path), weight) in totals {
        let mut frames = Vec::from_iter(thread.map(|name| names.id(&frame(&named(view.profile.string(name)), ""))));
        for step in path.steps(view) {
            frames.extend_from_slice(steps.entry(step).or_insert_with_key(|step| {
                let suffix = if step.is_kernel(view) { "_[k]" } else { "" };
                step.calls(view).iter().map(|call| names.id(&frame(&call.name, suffix))).collect()
            }));
        }
        lines.push((frames.into_boxed_slice(), weight));
    }
    let name = |id: &u32| names.all[*id as usize].as_str();
    lines.sort_unstable_by(|(a, _), (b, _)| {
        let shared = a.iter().zip(b).take_while(|(a, b)| a == b).count();
        a.get(shared).map(name).cmp(&b.get(shared).map(name))
    });
    let unit = if view.profile.unit.is_some() { 1 } else { 1000 };
    // Stacks that differ only in their addresses become one line.
    for alike in lines.chunk_by(|a, b| a.0 == b.0) {
        let amount = (alike.iter().map(|(_, weight)| weight).sum::<u128>() + unit / 2) / unit;
        if amount > 0 {
            writeln!(out, "{} {amount}", Vec::from_iter(alike[0].0.iter().map(name)).join(";"))?;
        }
    }
    Ok(())
}

/// A final number would be read as the first count of a differential flame graph.
fn frame(name: &str, suffix: &str) -> String {
    let name = name.replace(';', ":") + suffix;
    match name.trim_end().rsplit_once(' ') {
        Some((head, last)) if last.chars().all(|c| c.is_ascii_digit() || c == '.') => format!("{head}_{last}"),
        _ => name,
    }
}
