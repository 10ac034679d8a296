//! Finding CPython in a file, with nothing but what a stripped one exports.

use std::{collections::BTreeMap, ops::Range, path::Path, sync::Arc};

use dawdle_elf::ElfFile;

use super::{layout::Layout, versions::LAYOUTS};
use crate::runtime::Unsupported;

/// Of `Py_Version`'s lowest byte, for a release candidate or a release. An earlier build's layout may yet change.
const LEAST_LEVEL: u64 = 0xc0;
const IS_FREE_THREADED: usize = 16;
/// Bytes that only look like jumps do not lead into one function so often.
const LEAST_JUMPS_TO_A_PART: usize = 8;
const LARGEST_PART_BYTES: u64 = 1 << 20;

/// Addresses are the file's own.
pub struct Binary {
    pub layout: &'static Layout,
    pub runtime: u64,
    pub code: Range<u64>,
    pub evaluator: Vec<Range<u64>>,
}

impl Binary {
    pub fn of(
        file: &Arc<ElfFile>,
        path: &Path,
        function_start: &dyn Fn(u64) -> Option<u64>,
    ) -> Option<Result<Binary, Unsupported>> {
        // This spares other files a search of their symbols.
        file.section(".PyRuntime").map(drop).or(path
            .file_name()?
            .to_string_lossy()
            .contains("python")
            .then_some(()))?;
        let names = [
            "_PyRuntime",
            "_PyEval_EvalFrameDefault",
            "PyEval_EvalFrameEx",
            "Py_Version",
            "PyIter_Send",
            "PyFrame_GetBack",
        ];
        let [runtime, evaluator, any, version, since_10, since_9] = file.exports(names);
        any?;
        let word = |address: u64, offset: usize| file.loaded_from(address)?.bytes.u64_at(offset);
        let version = match version.and_then(|version| word(version.start, 0)) {
            Some(version) => version,
            None => 3 << 24 | (8 + u64::from(since_9.is_some()) + u64::from(since_10.is_some())) << 16 | LEAST_LEVEL,
        };
        let minor = (version >> 16) as u8;
        let unsupported = |what: String| {
            let (oldest, newest) = (LAYOUTS[0].minor, LAYOUTS[LAYOUTS.len() - 1].minor);
            Some(Err(Unsupported(format!(
                "Python frames are missing: {} is {what}, and this dawdle knows the releases of 3.{oldest} to 3.{newest}",
                path.display()
            ))))
        };
        let Some((runtime, evaluator)) = runtime.zip(evaluator).filter(|_| minor >= LAYOUTS[0].minor) else {
            return unsupported("an older version".into());
        };
        let is_free_threaded = minor >= 13 && word(runtime.start, IS_FREE_THREADED) == Some(1);
        let layout = LAYOUTS.iter().find(|layout| (layout.minor, layout.is_free_threaded) == (minor, is_free_threaded));
        let Some(layout) = layout else {
            return unsupported(format!("{}3.{minor}", if is_free_threaded { "a free-threaded " } else { "" }));
        };
        if version & 0xff < LEAST_LEVEL
            || layout.checks.iter().any(|&(at, offset)| word(runtime.start, at) != Some(offset))
        {
            return unsupported(format!("a build of 3.{minor} with another layout"));
        }
        let code = file.code_ranges();
        let code = code.iter().map(|range| range.start).min()?..code.iter().map(|range| range.end).max()?;
        let evaluator = cold_parts(file, &evaluator, function_start).chain([evaluator]).collect();
        Some(Ok(Binary { layout, runtime: runtime.start, code, evaluator }))
    }
}

/// A compiler moves a function's rare paths elsewhere, where they have no exported name. They are known by the jumps
/// into their midst.
fn cold_parts(
    file: &Arc<ElfFile>,
    function: &Range<u64>,
    function_start: &dyn Fn(u64) -> Option<u64>,
) -> std::vec::IntoIter<Range<u64>> {
    let length = (function.end - function.start).min(LARGEST_PART_BYTES) as usize;
    let words = file
        .loaded_from(function.start)
        .into_iter()
        .flat_map(|code| (0..length).step_by(8).map_while(move |at| code.bytes.array_at::<8>(at)));
    let mut targets = Vec::from_iter(
        file.machine
            .far_jump_targets(&Vec::from_iter(words.flatten()), function.start)
            .into_iter()
            .filter(|target| !function.contains(target)),
    );
    targets.sort_unstable();
    targets.dedup();
    let mut jumps = BTreeMap::<u64, (usize, u64)>::new();
    for (target, start) in targets.into_iter().filter_map(|target| Some((target, function_start(target)?))) {
        let (count, last) = jumps.entry(start).or_default();
        (*count, *last) = (*count + 1, target);
    }
    let end = |start: u64, last: u64| {
        let (mut inside, mut step) = (last, LARGEST_PART_BYTES);
        while step > 0 {
            inside += if function_start(inside.saturating_add(step)) == Some(start) { step } else { 0 };
            step /= 2;
        }
        inside + 1
    };
    jumps.retain(|_, (count, _)| *count >= LEAST_JUMPS_TO_A_PART);
    Vec::from_iter(jumps.into_iter().map(|(start, (_, last))| start..end(start, last))).into_iter()
}
