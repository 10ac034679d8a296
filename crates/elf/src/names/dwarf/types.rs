//! C++ types and template arguments, spelled as the demangler spells them.

use std::collections::HashSet;

use gimli::{AttributeValue, DwTag, constants as dw};

use super::{
    entries::{Entry, is_class},
    scopes::{Speller, const_qualifier},
    spelling::respell,
};

const MAX_DEPTH: usize = 32;
const TEMPLATE_PARAMETERS: [DwTag; 4] = [
    dw::DW_TAG_template_type_parameter,
    dw::DW_TAG_template_value_parameter,
    dw::DW_TAG_GNU_template_template_param,
    dw::DW_TAG_GNU_template_parameter_pack,
];

impl<'a> Entry<'a> {
    /// Its type without typedefs and outer qualifiers, which are no part of a signature.
    pub(super) fn unqualified_type(&self) -> Option<Entry<'a>> {
        let wrappers = [dw::DW_TAG_typedef, dw::DW_TAG_const_type, dw::DW_TAG_volatile_type, dw::DW_TAG_restrict_type];
        let types = std::iter::successors(self.follow(dw::DW_AT_type), |outer| outer.follow(dw::DW_AT_type));
        types.take(MAX_DEPTH).find(|inner| !wrappers.contains(&inner.tag()))
    }

    /// GCC lists those of a generic lambda twice.
    fn template_parameters(&self) -> Vec<Entry<'a>> {
        let (mut all, mut names) = (self.children(&TEMPLATE_PARAMETERS), HashSet::new());
        all.retain(|parameter| parameter.name().is_none_or(|name| names.insert(name)));
        all
    }

    /// Those that the source has, with packs expanded.
    fn written_parameters(&self) -> Vec<Entry<'a>> {
        let pack = dw::DW_TAG_GNU_formal_parameter_pack;
        let listed = self.children(&[dw::DW_TAG_formal_parameter, dw::DW_TAG_unspecified_parameters, pack]);
        let expand = |entry: Entry<'a>| match entry.tag() == pack {
            true => entry.children(&[dw::DW_TAG_formal_parameter]),
            false => vec![entry],
        };
        listed.into_iter().flat_map(expand).filter(|parameter| !parameter.die.has_attr(dw::DW_AT_artificial)).collect()
    }
}

impl Speller {
    /// The type of `entry`. `declarator` is what outer types add to it, such as `*`.
    pub(super) fn type_of(&mut self, entry: &Entry, declarator: &str) -> Option<String> {
        match entry.die.has_attr(dw::DW_AT_type) {
            true => self.type_name(&entry.follow(dw::DW_AT_type)?, declarator),
            false => Some(format!("void{declarator}")),
        }
    }

    fn type_name(&mut self, entry: &Entry, declarator: &str) -> Option<String> {
        let bracketed =
            |inner: &str| if inner.is_empty() { String::new() } else { format!("({})", inner.trim_start()) };
        self.nested(|speller| match entry.tag() {
            dw::DW_TAG_base_type | dw::DW_TAG_unspecified_type => Some(respell(&entry.name()?) + declarator),
            tag if is_class(tag) => Some(speller.scope(entry)? + declarator),
            dw::DW_TAG_typedef => speller.type_of(entry, declarator),
            dw::DW_TAG_subroutine_type => {
                let (result, parameters) = (speller.type_of(entry, "")?, speller.parameters(entry)?);
                Some(format!("{result} {}({parameters}){}", bracketed(declarator), const_qualifier(entry)))
            }
            dw::DW_TAG_array_type => {
                // Its elements have the qualifier too.
                let outer = bracketed(declarator.trim_start_matches(" const"));
                let lengths: String = entry.children(&[dw::DW_TAG_subrange_type]).iter().map(dimension).collect();
                Some(format!("{} {}", speller.type_of(entry, "")?, format!("{outer} {lengths}").trim_start()))
            }
            tag => {
                let mark = match tag {
                    dw::DW_TAG_pointer_type => "*".into(),
                    dw::DW_TAG_reference_type => "&".into(),
                    dw::DW_TAG_rvalue_reference_type => "&&".into(),
                    dw::DW_TAG_const_type if declarator.starts_with(" const") => String::new(),
                    dw::DW_TAG_const_type => " const".into(),
                    dw::DW_TAG_volatile_type => " volatile".into(),
                    dw::DW_TAG_restrict_type => " restrict".into(),
                    dw::DW_TAG_ptr_to_member_type => {
                        format!(" {}::*", speller.type_name(&entry.follow(dw::DW_AT_containing_type)?, "")?)
                    }
                    _ => return None,
                };
                speller.type_of(entry, &(mark + declarator))
            }
        })
    }

    pub(super) fn parameters(&mut self, function: &Entry) -> Option<String> {
        let spelled = function.written_parameters().into_iter().map(|parameter| self.parameter(&parameter));
        Some(spelled.collect::<Option<Vec<_>>>()?.join(", "))
    }

    /// A lambda's, in which each `auto` stands in place of the type that this instance has for it.
    pub(super) fn generic_parameters(&mut self, call: &Entry) -> Option<String> {
        let mut deduced = call.template_parameters();
        deduced.retain(|parameter| parameter.tag() == dw::DW_TAG_template_type_parameter);
        let deduced: Vec<String> = deduced.iter().filter_map(|parameter| self.type_of(parameter, "")).collect();
        let (mut spelled, mut used) = (Vec::new(), 0);
        for parameter in call.written_parameters() {
            let own = self.parameter(&parameter)?;
            let is_declarator = |rest: &&str| rest.trim_start_matches(" const").trim_matches(['*', '&']).is_empty();
            spelled.push(match deduced.get(used).and_then(|deduced| own.strip_prefix(deduced)).filter(is_declarator) {
                Some(declarator) => {
                    // Only `auto&&` deduces a reference.
                    let declarator = if deduced[used].ends_with('&') { "&&" } else { declarator };
                    used += 1;
                    format!("auto:{used}{declarator}")
                }
                None => own,
            });
        }
        Some(spelled.join(", "))
    }

    fn parameter(&mut self, parameter: &Entry) -> Option<String> {
        match parameter.tag() {
            dw::DW_TAG_unspecified_parameters => Some("...".into()),
            _ => self.type_name(&parameter.unqualified_type()?, ""),
        }
    }

    /// `None` unless it lists some, and all can be spelled. An empty pack is an empty argument.
    pub(super) fn template_arguments(&mut self, entry: &Entry) -> Option<Vec<String>> {
        let mut arguments = Vec::new();
        for parameter in entry.template_parameters() {
            let is_pack = parameter.tag() == dw::DW_TAG_GNU_template_parameter_pack;
            let members = if is_pack { parameter.children(&TEMPLATE_PARAMETERS) } else { vec![parameter] };
            arguments.extend(members.is_empty().then(String::new));
            for member in members {
                arguments.push(self.template_argument(&member)?);
            }
        }
        Some(arguments).filter(|arguments| !arguments.is_empty())
    }

    fn template_argument(&mut self, parameter: &Entry) -> Option<String> {
        match parameter.tag() {
            dw::DW_TAG_template_type_parameter => self.type_of(parameter, ""),
            dw::DW_TAG_GNU_template_template_param => parameter.text(dw::DW_AT_GNU_template_name),
            _ => {
                let value = match parameter.die.attr_value(dw::DW_AT_const_value)? {
                    AttributeValue::Sdata(value) => value.to_string(),
                    value => value.udata_value()?.to_string(),
                };
                Some(match self.type_name(&parameter.unqualified_type()?, "")?.as_str() {
                    "int" => value,
                    "bool" => (value != "0").to_string(),
                    other => format!("({other}){value}"),
                })
            }
        }
    }
}

fn dimension(range: &Entry) -> String {
    let len = range.number(dw::DW_AT_count).or_else(|| range.number(dw::DW_AT_upper_bound)?.checked_add(1));
    len.map_or("[]".into(), |len| format!("[{len}]"))
}
