//! From a reference to the functions that it stands for, with those that were inlined.

use std::{
    collections::BTreeMap,
    rc::Rc,
    time::{Duration, Instant},
};

use dawdle_events::RuntimeFrame;
use dawdle_profile::Language;

use super::{
    functions::{Function, Functions},
    heap::Heap,
    optimised::{Code, Inlining},
};
use crate::{
    generated::{Remembered, Sources},
    runtime::Source,
};

const GONE: &str = "[JavaScript function that was gone before it could be named]";
/// Code has no number of its own, and a function that is compiled again may get its old address.
const CODE_IS_BELIEVED_FOR: Duration = Duration::from_secs(1);
const DEEPEST_INLINING: usize = 64;

#[derive(Default)]
pub struct Names {
    functions: Functions,
    interpreted: Remembered<(u64, u32, u32), Sources>,
    compiled: Option<Compiled>,
}

struct Compiled {
    since: Instant,
    /// By function and start.
    code: BTreeMap<(u64, u64), Rc<Code>>,
    places: Remembered<(u64, u64), Sources>,
}

impl Names {
    /// Without a `pc`, the frame is in a built-in, such as the interpreter. `None` if that is all there is to say.
    pub fn sources(&mut self, heap: Heap<'_>, pc: Option<u64>, frame: &RuntimeFrame) -> Option<Sources> {
        let &RuntimeFrame { code: shared, cookie, position, .. } = frame;
        let Some(function) = self.functions.get(heap, shared, cookie) else {
            return Some([Source::new(Language::JavaScript, GONE.into(), "".into(), 0)].into());
        };
        let (function, key) = (function?, (shared, cookie, position));
        let Some(pc) = pc else {
            let source = || function.source(function.offset_of_bytecode(heap, shared, position));
            return Some(self.interpreted.get(&key).unwrap_or_else(|| self.interpreted.keep(key, [source()].into())));
        };
        self.compiled.take_if(|compiled| compiled.since.elapsed() > CODE_IS_BELIEVED_FOR);
        let fresh = || Compiled { since: Instant::now(), code: BTreeMap::new(), places: Remembered::default() };
        let Compiled { code: known, places, .. } = self.compiled.get_or_insert_with(fresh);
        Some(places.get(&(shared, pc)).unwrap_or_else(|| {
            let before = known.range((shared, 0)..=(shared, pc)).next_back().map(|(_, code)| code.clone());
            let code = before.filter(|code| code.instructions.contains(&pc)).or_else(|| {
                let code = Rc::new(Code::around(heap, pc)?);
                known.insert((shared, code.instructions.start), code.clone());
                Some(code)
            });
            let sources = code.and_then(|code| {
                let inlining = code.inlining.as_ref().filter(|inlining| inlining.function == shared)?;
                inlined(&mut self.functions, heap, &function, inlining, pc - code.instructions.start)
            });
            places.keep((shared, pc), sources.unwrap_or_else(|| [function.source(None)].into()))
        }))
    }
}

fn inlined(
    functions: &mut Functions,
    heap: Heap<'_>,
    outermost: &Function,
    code: &Inlining,
    offset: u64,
) -> Option<Sources> {
    let (mut position, mut sources) = (code.positions.at(offset as i64), Vec::new());
    while let Some(call) = position.inlined.filter(|_| sources.len() < DEEPEST_INLINING) {
        let &(caller, shared) = code.calls.get(usize::from(call))?;
        let function = functions.get(heap, shared?, heap.cookie_of(shared?)?)?;
        sources.extend(function.map(|function| function.source(position.offset)));
        position = caller;
    }
    sources.push(outermost.source(position.offset));
    Some(sources.into())
}
