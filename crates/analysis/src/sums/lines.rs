//! Time by source line.

use dawdle_profile::{End, FrameId, FunctionId, StringId};
use rustc_hash::FxHashMap;

use super::{group::Group, stack_key::times_by_stack};
use crate::view::{Times, View};

/// A place in a program, as exactly as it is known.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Location {
    Line(FunctionId, StringId, u32),
    Address(FrameId),
    Function(FunctionId),
    /// A stack without frames.
    Nowhere(End),
}

impl Location {
    /// The line of the function that is `depth` deep among those inlined at the frame.
    pub fn of(view: &View, frame: FrameId, depth: usize) -> Option<Location> {
        let name = view.profile.frame(frame).names.get(depth).filter(|name| name.line > 0)?;
        Some(Location::Line(view.functions.of_frame(frame)[depth], name.file, name.line))
    }

    pub fn group(self, view: &View) -> Group {
        let (profile, name_of) = (&view.profile, |id| Some(view.functions.name(id).into()));
        match self {
            Location::Line(function, file, line) => Group {
                name: format!("{}:{line}", profile.string(file)),
                function: name_of(function),
                file: Some(profile.string(file).into()),
                line: Some(line),
                ..Group::default()
            },
            Location::Address(id) => {
                let frame = profile.frame(id);
                Group {
                    name: format!("{}+{:#x}", profile.module(frame.module).file_name(), frame.address),
                    ..Group::default()
                }
            }
            Location::Function(id) => Group { name: "[no line]".into(), function: name_of(id), ..Group::default() },
            Location::Nowhere(end) => Group { name: end.marker().unwrap_or("[no line]".into()), ..Group::default() },
        }
    }
}

/// By the innermost user frame.
pub(crate) fn by_line(view: &View) -> Vec<Group> {
    let mut locations = FxHashMap::<Location, Times>::default();
    for (stack, times) in times_by_stack(view) {
        let location = view.profile.stack(stack.frames).next().map_or(Location::Nowhere(stack.end), |frame| {
            let functions = view.functions.of_frame(frame);
            Location::of(view, frame, functions.len() - 1).unwrap_or(Location::Function(functions[functions.len() - 1]))
        });
        locations.entry(location).or_default().merge(&times);
    }
    locations.into_iter().map(|(location, times)| Group { times, ..location.group(view) }).collect()
}
