//! The qualified names of C++ functions for which GCC writes no linkage name: static ones, those in anonymous
//! namespaces, lambdas, and templates that have one of these as an argument.
//!
//! They are spelled as the demangler would spell their symbols, so that inlined and called copies merge.

use std::collections::HashMap;

use gimli::{DwTag, constants as dw};

use super::{
    entries::{Entry, EntryId, is_class},
    spelling::{ANONYMOUS_NAMESPACE, respell, split_arguments, with_arguments},
};
use crate::names::{demangle::demangle, name::MAX_NAME_BYTES};

/// Of scopes and types inside each other.
const MAX_DEPTH: usize = 64;
/// For one function's name.
const MAX_STEPS: usize = 4096;
/// From this version on, GCC numbers a function's lambdas by their parameters, and not all in one row.
const GCC_NUMBERS_BY_SIGNATURE: u32 = 13;
/// The classes that symbols abbreviate.
const ABBREVIATIONS: [(&str, &str); 2] = [
    ("std::basic_string<char, std::char_traits<char>, std::allocator<char> >", "std::string"),
    ("std::basic_ostream<char, std::char_traits<char> >", "std::ostream"),
];

#[derive(Default)]
pub(super) struct Speller {
    functions: HashMap<EntryId, Option<String>>,
    scopes: HashMap<EntryId, String>,
    depth: usize,
    steps: usize,
}

impl Speller {
    /// `symbol_at` gives the demangled symbol at an address.
    pub fn function(&mut self, instance: &Entry, symbol_at: &dyn Fn(u64) -> Option<String>) -> Option<String> {
        let id = instance.follow(dw::DW_AT_abstract_origin).map_or(instance.id(), |origin| origin.id());
        if let Some(known) = self.functions.get(&id) {
            return known.clone();
        }
        self.steps = 0;
        // The tree lacks some of what a symbol has, such as arguments for unnamed template parameters. A copy that the
        // linker discarded has a made-up address, and so the symbol there must fit.
        let name = instance.name()?;
        let of_copy = instance.out_of_line_copy().and_then(symbol_at);
        let spelled = of_copy.filter(|symbol| symbol.contains(split_arguments(&name).0)).or_else(|| {
            let is_local = scopes_around(instance).any(|scope| scope.tag() == dw::DW_TAG_subprogram);
            let qualifier = if is_local { const_qualifier(instance) } else { "" };
            Some(cut(self.function_name(instance)? + qualifier))
        });
        self.functions.insert(id, spelled.clone());
        spelled
    }

    /// Bounds the work, since entries may refer to each other in circles.
    pub(super) fn nested(&mut self, spell: impl FnOnce(&mut Self) -> Option<String>) -> Option<String> {
        (self.depth, self.steps) = (self.depth + 1, self.steps + 1);
        let spelled = (self.depth < MAX_DEPTH && self.steps < MAX_STEPS).then(|| spell(self)).flatten();
        self.depth -= 1;
        spelled.map(cut)
    }

    /// A namespace, class or function, as it stands before `::`.
    pub(super) fn scope(&mut self, entry: &Entry) -> Option<String> {
        if let Some(known) = self.scopes.get(&entry.id()) {
            return Some(known.clone());
        }
        let spelled = self.nested(|speller| match entry.tag() {
            dw::DW_TAG_subprogram => speller.enclosing_function(entry),
            dw::DW_TAG_namespace => speller.qualify(entry, &entry.name().unwrap_or(ANONYMOUS_NAMESPACE.into())),
            _ => speller.class(entry),
        })?;
        self.scopes.insert(entry.id(), spelled.clone());
        Some(spelled)
    }

    fn qualify(&mut self, entry: &Entry, name: &str) -> Option<String> {
        match entry.declaration().parent() {
            Some(parent) => Some(format!("{}::{name}", self.scope(&parent)?)),
            None => Some(name.into()),
        }
    }

    fn function_name(&mut self, function: &Entry) -> Option<String> {
        let name = function.name()?;
        if has_c_linkage(function) {
            return Some(name);
        }
        let own = match name
            .strip_prefix("operator ")
            .filter(|rest| !rest.starts_with("new") && !rest.starts_with("delete"))
        {
            Some(target) => format!("operator {}", self.type_of(&function.declaration(), "").unwrap_or(target.into())),
            None => self.with_template_arguments(function, &name),
        };
        self.qualify(function, &own)
    }

    fn enclosing_function(&mut self, function: &Entry) -> Option<String> {
        if let Some(encoding) = function.linkage_name().as_deref().and_then(|symbol| symbol.strip_prefix("_Z")) {
            // The symbol of a variable `x` in it.
            return demangle(&format!("_ZZ{encoding}E1x")).strip_suffix("::x").map(String::from);
        } else if has_c_linkage(function) {
            return function.name();
        }
        let parameters = self.parameters(&function.declaration()).unwrap_or("...".into());
        Some(format!("{}({parameters}){}", self.function_name(function)?, const_qualifier(function)))
    }

    fn class(&mut self, class: &Entry) -> Option<String> {
        let own = match (class.name(), class.linkage_name()) {
            (Some(name), _) => self.with_template_arguments(class, &name),
            // A class that a typedef names.
            (None, Some(mangled)) => return Some(demangle(&format!("_Z{mangled}"))),
            (None, None) => self.closure(class).unwrap_or("{unnamed type#1}".into()),
        };
        let name = self.qualify(class, &own)?;
        Some(ABBREVIATIONS.iter().find(|(long, _)| *long == name).map_or(name, |(_, short)| String::from(*short)))
    }

    /// `{lambda(int)#2}`
    fn closure(&mut self, class: &Entry) -> Option<String> {
        let signature = self.lambda_parameters(class)?;
        let is_local = class.parent().is_some_and(|parent| parent.tag() == dw::DW_TAG_subprogram);
        let variables = if is_local { Vec::new() } else { class.siblings(|tag| tag == dw::DW_TAG_variable) };
        let holds_it = |variable: &&Entry| variable.unqualified_type().is_some_and(|held| held.id() == class.id());
        if let Some(variable) = variables.iter().find(holds_it).and_then(Entry::name) {
            return Some(format!("{variable}::{{lambda({signature})#1}}"));
        }
        let place =
            |entry: &Entry| (entry.number(dw::DW_AT_decl_line), entry.number(dw::DW_AT_decl_column), entry.id());
        let by_signature = gcc_version(class).is_none_or(|version| version >= GCC_NUMBERS_BY_SIGNATURE);
        let mut earlier = class.siblings(is_class);
        earlier.retain(|other| place(other) < place(class) && other.name().is_none());
        let signatures = earlier.iter().filter_map(|other| self.lambda_parameters(other));
        let number = 1 + signatures.filter(|other| !by_signature || *other == signature).count();
        Some(format!("{{lambda({signature})#{number}}}"))
    }

    /// `None` for a class that is no lambda.
    fn lambda_parameters(&mut self, class: &Entry) -> Option<String> {
        let members = class.children(&[dw::DW_TAG_subprogram]);
        let is_called = |member: &&Entry, part: &str| member.name().is_some_and(|name| name.contains(part));
        match members.iter().find(|member| is_called(member, "operator()")) {
            Some(call) => self.generic_parameters(call),
            // It was never called, and still has its number.
            None => members.iter().find(|member| is_called(member, "<lambda>")).map(|_| "...".into()),
        }
    }

    fn with_template_arguments(&mut self, entry: &Entry, name: &str) -> String {
        let (stem, Some(written)) = split_arguments(name) else { return name.into() };
        let listed = entry.origins().find_map(|origin| self.template_arguments(&origin));
        // A class's name has all of its arguments, and its entries may not. With a function it is the other way round.
        let is_whole = |listed: &Vec<String>| listed.len() >= written.len();
        let arguments = listed.filter(is_whole).unwrap_or_else(|| written.iter().map(|text| respell(text)).collect());
        with_arguments(stem, &arguments)
    }
}

fn scopes_around<'a>(entry: &Entry<'a>) -> impl Iterator<Item = Entry<'a>> + use<'a> {
    std::iter::successors(Some(entry.clone()), |inner| inner.declaration().parent()).skip(1).take(MAX_DEPTH)
}

/// `main` and `extern "C"` functions are visible to other units, and still have no linkage name.
fn has_c_linkage(function: &Entry) -> bool {
    let declaration = function.declaration();
    let is_member = declaration.parent().map(|parent| parent.tag()).is_some_and(|tag: DwTag| is_class(tag));
    declaration.die.has_attr(dw::DW_AT_external)
        && !is_member
        && !function.name().is_some_and(|name| name.contains('<'))
}

/// Of a member function, or of a pointer to one.
pub(super) fn const_qualifier(function: &Entry) -> &'static str {
    let parameters = function.declaration().children(&[dw::DW_TAG_formal_parameter]);
    let this = parameters.first().filter(|first| first.die.has_attr(dw::DW_AT_artificial));
    let object = this.and_then(|this| this.unqualified_type()?.follow(dw::DW_AT_type));
    if object.is_some_and(|object| object.tag() == dw::DW_TAG_const_type) { " const" } else { "" }
}

/// From "GNU C++17 12.2.0 -O2".
fn gcc_version(entry: &Entry) -> Option<u32> {
    entry.producer()?.strip_prefix("GNU ")?.split(' ').nth(1)?.split('.').next()?.parse().ok()
}

fn cut(mut name: String) -> String {
    if name.len() > MAX_NAME_BYTES {
        name.truncate(name.floor_char_boundary(MAX_NAME_BYTES - '…'.len_utf8()));
        name.push('…');
    }
    name
}
