//! From a reference to the methods that it stands for, with those that were inlined.

use std::{cmp::Ordering, rc::Rc};

use dawdle_events::RuntimeFrame;
use dawdle_profile::Language;
use dawdle_unwind::arch::Machine;

use super::{
    layout::{Debugging, Layout},
    methods::{Method, cookie_of},
    streams::Stream,
};
use crate::{
    generated::{Remembered, Sources},
    memory::Reader,
    runtime::Source,
};

const GONE: &str = "[Java method that was gone before it could be named]";
const NEARBY_CODE_BYTES: u64 = 2048;
const LONGEST_PATH: usize = 400;
const DEEPEST_INLINING: usize = 128;

#[derive(Default)]
pub struct Names {
    methods: Remembered<(u64, u32), Rc<Method>>,
    /// By block and compile id, for when the code is gone and only a new place in it is asked for.
    compiled: Remembered<(u64, u32), Rc<Method>>,
    places: Remembered<(u64, u32, u32), Sources>,
}

pub fn marker(name: &str) -> Sources {
    [Source::new(Language::Java, name.into(), "".into(), 0)].into()
}

impl Names {
    pub fn sources(&mut self, layout: &Layout, read: Reader<'_>, address: u64, frame: &RuntimeFrame) -> Sources {
        let &RuntimeFrame { code, cookie, position, .. } = frame;
        self.places.get(&(code, cookie, position)).unwrap_or_else(|| {
            let sources = if layout.tables.is_interpreter(address) {
                let index = |method: &Method| position.wrapping_add(code as u32).wrapping_sub(method.bytecode as u32);
                self.method(layout, read, code, cookie).map(|method| [method.source(Some(index(&method)))].into())
            } else if cookie == 0 {
                let name = read.pointer(code, layout.blob_name).and_then(|name| read.c_text(name));
                Some(marker(&name.map_or("[stub]".into(), |name| format!("[stub: {name}]"))))
            } else {
                let outermost = self.compiled.get(&(code, cookie));
                self.scopes(layout, read, frame).or_else(|| Some([outermost?.source(None)].into()))
            };
            sources.map_or_else(|| marker(GONE), |sources| self.places.keep((code, cookie, position), sources))
        })
    }

    fn method(&mut self, layout: &Layout, read: Reader<'_>, address: u64, cookie: u32) -> Option<Rc<Method>> {
        self.methods.get(&(address, cookie)).or_else(|| {
            cookie_of(&layout.tables, address, read).filter(|&now| now == cookie)?;
            Some(self.methods.keep((address, cookie), Rc::new(Method::read(layout, address, read)?)))
        })
    }

    /// A call has a place of its own. Any other instruction is given the scope of the next place that it leads to.
    fn scopes(&mut self, layout: &Layout, read: Reader<'_>, frame: &RuntimeFrame) -> Option<Sources> {
        let (vm, block) = (&layout.tables, frame.code);
        vm.compile_id(block, read).filter(|&now| now == frame.cookie && read.u8(block, vm.block_used) != Some(0))?;
        let mut method_at = |address: u64| self.method(layout, read, address, cookie_of(vm, address, read)?);
        let outermost = method_at(read.pointer(block, layout.nmethod_method)?)?;

        let from = |base: u64, field: u16| base.checked_add(read.u32(block, field)?.into());
        let (places, places_end, scopes, methods) = match layout.debugging {
            Debugging::Inside { places, places_end, scopes, methods } => {
                let blob = block + u64::from(vm.block_bytes);
                (from(blob, places)?, from(blob, places_end)?, read.word(block, scopes)?, from(blob, methods)?)
            }
            Debugging::Apart { immutable, places, scopes, mutable, methods } => {
                let (immutable, mutable) = (read.word(block, immutable)?, read.word(block, mutable)?);
                let scopes = from(immutable, scopes)?;
                (from(immutable, places)?, scopes, scopes, from(mutable, methods)?)
            }
        };
        let (code, stride) = (vm.part(block, vm.blob_code, read)?, u64::from(layout.place_bytes));
        let count = places_end.checked_sub(places)? / stride;
        let scope_at = |pc: u64| {
            let (wanted, mut low, mut high) = (pc.wrapping_sub(code) as i32, 0, count);
            while low < high {
                let place = places + low.midpoint(high) * stride;
                match (read.u32(place, layout.place_pc)? as i32).cmp(&wanted) {
                    Ordering::Less => low = low.midpoint(high) + 1,
                    Ordering::Greater => high = low.midpoint(high),
                    Ordering::Equal => return read.u32(place, layout.place_scope).filter(|&scope| scope != 0),
                }
            }
            None
        };
        let address = block + u64::from(frame.position);
        let next_scope = || {
            let start = address.saturating_sub(NEARBY_CODE_BYTES).max(code);
            let end = (address + NEARBY_CODE_BYTES).min(block + u64::from(read.u32(block, vm.blob_size)?));
            let nearby = Vec::from_iter(read.bytes(start).take(end.saturating_sub(start) as usize));
            Machine::NATIVE.likely_path(&nearby, start, address, LONGEST_PATH).into_iter().find_map(scope_at)
        };
        let mut scope = scope_at(address + 1).or_else(next_scope).unwrap_or(0);
        let mut sources = Vec::new();
        while scope != 0 && sources.len() < DEEPEST_INLINING {
            let mut stream =
                Stream { bytes: read.bytes(scopes.checked_add(scope.into())?), avoids_zero: layout.avoids_zero };
            let (caller, method, index) = (stream.number()?, stream.number()?, stream.number()?);
            let method = method_at(read.pointer(methods, 8 * u64::from(method.checked_sub(1)?))?)?;
            sources.push(method.source(Some(index.saturating_sub(1))));
            scope = caller;
        }
        if sources.is_empty() {
            sources.push(outermost.source(None));
        }
        self.compiled.keep((block, frame.cookie), outermost);
        Some(sources.into())
    }
}
