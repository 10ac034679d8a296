//! Putting Python's frames in the places of the interpreter's.
//!
//! Each call to the interpreter runs the Python frames up to the next entry. The innermost call may not have begun its
//! frames yet, so calls and runs of frames are paired from the root where that is known.

use std::rc::Rc;

use dawdle_events::{RuntimeFrame, RuntimeStack};
use dawdle_unwind::{Frame, Stop};

use crate::runtime::{Merged, Placed, Source};

pub fn merge(
    native: &[Frame],
    is_whole: bool,
    is_evaluator: impl Fn(&Frame) -> bool,
    stack: &RuntimeStack,
    mut source: impl FnMut(&RuntimeFrame) -> Option<Rc<Source>>,
) -> Merged {
    let (mut runs, is_cut) =
        (stack.frames.split_inclusive(|frame| frame.is_entry).peekable(), stack.stop != Stop::Root);
    let calls = native.iter().filter(|frame| is_evaluator(frame)).count();
    let mut is_starting = is_whole && !is_cut && calls == runs.clone().count() + 1;
    let (mut frames, mut outermost) = (Vec::with_capacity(native.len() + stack.frames.len()), None);
    for frame in native {
        if is_cut && runs.peek().is_none() {
            break;
        }
        if !is_evaluator(frame) || std::mem::take(&mut is_starting) {
            frames.push(Placed::Native(*frame));
        } else if let Some(run) = runs.next() {
            frames.extend(run.iter().filter_map(&mut source).map(Placed::Source));
            outermost = Some(frames.len());
        } else {
            frames.push(Placed::Native(*frame));
        }
    }
    // Python's own chain goes on where the native walk was cut.
    let at = outermost.filter(|_| is_whole).unwrap_or(frames.len());
    if outermost.is_some() || !is_whole {
        frames.splice(at..at, runs.flatten().filter_map(source).map(Placed::Source));
    }
    Merged { frames, is_cut, ..Merged::default() }
}

#[cfg(test)]
mod tests {
    use dawdle_profile::Language;
    use dawdle_unwind::RuleSource;

    use super::*;

    /// Innermost first. A native `e` is the evaluator; a Python frame is a digit, and `|` follows an entry.
    fn merged(native: &str, is_whole: bool, python: &str, stop: Stop) -> String {
        let native =
            Vec::from_iter(native.bytes().map(|byte| Frame { address: byte.into(), found_by: RuleSource::Registers }));
        let frame = |(at, byte): (usize, u8)| RuntimeFrame {
            code: byte.into(),
            cookie: 0,
            position: 0,
            depth: 0,
            is_entry: python[at + 1..].starts_with('|'),
        };
        let frames = python.bytes().enumerate().filter(|&(_, byte)| byte != b'|').map(frame).collect();
        let stack = RuntimeStack { frames, stop, thread: 1, task: 0, doing: None };
        let source =
            |frame: &RuntimeFrame| Some(Source::new(Language::Python, "".into(), "".into(), frame.code as u32));
        let letter = |placed: Placed| match placed {
            Placed::Native(frame) => frame.address as u8 as char,
            Placed::Source(source) => source.line as u8 as char,
        };
        merge(&native, is_whole, |frame| frame.address == b'e'.into(), &stack, source)
            .frames
            .into_iter()
            .map(letter)
            .collect()
    }

    #[test]
    fn each_call_to_the_interpreter_gets_its_own_frames() {
        assert_eq!(merged("aebem", true, "12|3|", Stop::Root), "a12b3m");
        assert_eq!(merged("eaebem", true, "12|3|", Stop::Root), "ea12b3m");
    }

    #[test]
    fn either_chain_may_be_cut() {
        assert_eq!(merged("aeb", false, "12|3|", Stop::Root), "a12b3");
        assert_eq!(merged("aebecem", true, "1|2", Stop::Unreadable), "a1b2");
    }
}
