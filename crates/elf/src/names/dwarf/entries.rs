//! Moving about in the tree of debugging information entries (DIEs): up to scopes, and across to other units.

use std::{
    cell::{OnceCell, RefCell},
    collections::HashMap,
    path::{Component, PathBuf},
    ptr,
    rc::Rc,
    sync::Arc,
};

use dawdle_unwind::Bytes;
use gimli::{
    AttributeValue, DebugInfoOffset, DebuggingInformationEntry, DwAt, DwTag, Dwarf, Unit, UnitOffset, UnitRef,
    constants as dw,
};

use crate::names::name::MAX_NAME_BYTES;

/// A concrete instance leads to an abstract one, and that to a declaration. Longer chains are loops.
const MAX_ORIGINS: usize = 8;

/// Where each unit starts. It is opened when a reference leads there.
type Units = Vec<(DebugInfoOffset, OnceCell<Option<Box<Unit<Bytes>>>>)>;

/// Where a unit is in memory, which tells apart the units of all files for as long as they stay open.
type UnitId = usize;
pub(super) type EntryId = (UnitId, UnitOffset);

pub(super) struct Tree {
    dwarf: Arc<Dwarf<Bytes>>,
    own_units: OnceCell<Units>,
    supplement_units: OnceCell<Units>,
    outlines: RefCell<HashMap<UnitId, Rc<Outline>>>,
}

/// What an entry does not say of itself. It takes one pass over the unit.
#[derive(Default)]
struct Outline {
    /// Functions, types, namespaces and global variables, in order.
    nodes: Vec<Node>,
    /// From an inline function to a function that is a copy of it.
    copies: HashMap<Reference, UnitOffset>,
}

struct Node {
    offset: UnitOffset,
    tag: DwTag,
    /// The nearest node around it.
    parent: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Reference {
    Unit(UnitOffset),
    File(DebugInfoOffset),
    Supplement(DebugInfoOffset),
}

impl Reference {
    fn of(value: AttributeValue<Bytes>) -> Option<Reference> {
        match value {
            AttributeValue::UnitRef(offset) => Some(Reference::Unit(offset)),
            AttributeValue::DebugInfoRef(offset) => Some(Reference::File(offset)),
            AttributeValue::DebugInfoRefSup(offset) => Some(Reference::Supplement(offset)),
            _ => None,
        }
    }
}

#[derive(Clone)]
pub(super) struct Entry<'a> {
    tree: &'a Tree,
    unit: UnitRef<'a, Bytes>,
    pub die: DebuggingInformationEntry<Bytes>,
}

pub(super) fn is_class(tag: DwTag) -> bool {
    [dw::DW_TAG_structure_type, dw::DW_TAG_class_type, dw::DW_TAG_union_type, dw::DW_TAG_enumeration_type]
        .contains(&tag)
}

impl Tree {
    pub fn new(dwarf: Arc<Dwarf<Bytes>>) -> Tree {
        Tree { dwarf, own_units: OnceCell::new(), supplement_units: OnceCell::new(), outlines: RefCell::default() }
    }

    pub fn entry<'a>(&'a self, unit: UnitRef<'a, Bytes>, offset: UnitOffset) -> Option<Entry<'a>> {
        Some(Entry { tree: self, unit, die: unit.entry(offset).ok()? })
    }

    fn entry_in_file(&self, offset: DebugInfoOffset, in_supplement: bool) -> Option<Entry<'_>> {
        let (dwarf, units) =
            if in_supplement { (self.dwarf.sup()?, &self.supplement_units) } else { (&*self.dwarf, &self.own_units) };
        let units = units.get_or_init(|| {
            let mut headers = dwarf.units();
            std::iter::from_fn(|| Some((headers.next().ok()??.debug_info_offset()?, OnceCell::new()))).collect()
        });
        let (start, unit) = units[..units.partition_point(|(start, _)| *start < offset)].last()?;
        let open = || dwarf.unit(dwarf.debug_info.header_from_offset(*start).ok()?).ok().map(Box::new);
        let unit = unit.get_or_init(open).as_ref()?;
        self.entry(unit.unit_ref(dwarf), offset.to_unit_offset(&unit.header)?)
    }
}

impl Outline {
    /// Of a faulty unit, it has the part before the fault.
    fn read(&mut self, unit: UnitRef<Bytes>) -> gimli::Result<()> {
        let mut entries = unit.entries_raw(None)?;
        let mut around = Vec::<(isize, u32)>::new();
        while !entries.is_empty() {
            let (offset, depth) = (entries.next_offset(), entries.next_depth());
            let Some(abbreviation) = entries.read_abbreviation()? else { continue };
            while around.pop_if(|(outer, _)| *outer >= depth).is_some() {}
            let (tag, parent) = (abbreviation.tag(), around.last().map(|&(_, node)| node));
            let is_local = parent.is_some_and(|parent| self.nodes[parent as usize].tag == dw::DW_TAG_subprogram);
            if is_class(tag)
                || matches!(tag, dw::DW_TAG_subprogram | dw::DW_TAG_namespace)
                || tag == dw::DW_TAG_variable && !is_local
            {
                around.push((depth, self.nodes.len() as u32));
                self.nodes.push(Node { offset, tag, parent });
            }
            let attributes = abbreviation.attributes();
            if tag == dw::DW_TAG_subprogram && attributes.iter().any(|spec| spec.name() == dw::DW_AT_abstract_origin) {
                let origin = unit.entry(offset)?.attr_value(dw::DW_AT_abstract_origin).and_then(Reference::of);
                self.copies.extend(origin.map(|origin| (origin, offset)));
            }
            entries.skip_attributes(attributes)?;
        }
        Ok(())
    }

    fn number_of(&self, offset: UnitOffset) -> Option<usize> {
        self.nodes.binary_search_by_key(&offset, |node| node.offset).ok()
    }
}

impl<'a> Entry<'a> {
    pub fn id(&self) -> EntryId {
        (ptr::from_ref(self.unit.unit).addr(), self.die.offset())
    }

    pub fn tag(&self) -> DwTag {
        self.die.tag()
    }

    pub fn text(&self, attribute: DwAt) -> Option<String> {
        self.unit.attr_string(self.die.attr_value(attribute)?).ok()?.text_at(0, MAX_NAME_BYTES)
    }

    pub fn number(&self, attribute: DwAt) -> Option<u64> {
        self.die.attr(attribute)?.udata_value()
    }

    pub fn follow(&self, attribute: DwAt) -> Option<Entry<'a>> {
        match Reference::of(self.die.attr_value(attribute)?)? {
            Reference::Unit(offset) => self.at(offset),
            Reference::File(_) if self.unit.dwarf.file_type == gimli::DwarfFileType::Dwo => None,
            Reference::File(offset) => {
                let in_supplement = self.tree.dwarf.sup().is_some_and(|shared| ptr::eq(shared, self.unit.dwarf));
                self.tree.entry_in_file(offset, in_supplement)
            }
            Reference::Supplement(offset) => self.tree.entry_in_file(offset, true),
        }
    }

    /// This entry and those that it completes, ending with the declaration.
    pub fn origins(&self) -> impl Iterator<Item = Entry<'a>> + use<'a> {
        let origin = |entry: &Entry<'a>| {
            entry.follow(dw::DW_AT_abstract_origin).or_else(|| entry.follow(dw::DW_AT_specification))
        };
        std::iter::successors(Some(self.clone()), origin).take(MAX_ORIGINS)
    }

    pub fn declaration(&self) -> Entry<'a> {
        self.origins().last().unwrap_or_else(|| self.clone())
    }

    pub fn name(&self) -> Option<String> {
        self.origins().find_map(|entry| entry.text(dw::DW_AT_name))
    }

    pub fn linkage_name(&self) -> Option<String> {
        self.origins().find_map(|entry| entry.text(dw::DW_AT_linkage_name).or(entry.text(dw::DW_AT_MIPS_linkage_name)))
    }

    /// The source file of a function's definition, by a path that is the same from every unit that includes it.
    pub fn defined_in(&self) -> Option<String> {
        let (unit, number) = self.origins().find_map(|entry| match entry.die.attr_value(dw::DW_AT_decl_file)? {
            AttributeValue::FileIndex(number) => Some((entry.unit, number)),
            _ => None,
        })?;
        let header = unit.line_program.as_ref()?.header();
        let (file, text) = (header.file(number)?, |value| unit.attr_string(value).ok()?.text_at(0, MAX_NAME_BYTES));
        let folders = [
            unit.comp_dir.as_ref().and_then(|dir| dir.text_at(0, MAX_NAME_BYTES)),
            file.directory(header).and_then(text),
        ];
        let joined = PathBuf::from_iter(folders.into_iter().flatten().chain([text(file.path_name())?]));
        let mut path = PathBuf::new();
        for component in joined.components() {
            match component {
                Component::ParentDir if path.file_name().is_some() => _ = path.pop(),
                Component::CurDir => {}
                other => path.push(other),
            }
        }
        Some(path.to_string_lossy().into_owned())
    }

    /// Those that have one of these tags.
    pub fn children(&self, tags: &[DwTag]) -> Vec<Entry<'a>> {
        let mut found = Vec::new();
        let Ok(mut tree) = self.unit.entries_tree(Some(self.die.offset())) else { return found };
        let Ok(mut children) = tree.root().map(|root| root.children()) else { return found };
        while let Ok(Some(child)) = children.next() {
            if tags.contains(&child.entry().tag()) {
                found.push(Entry { tree: self.tree, unit: self.unit, die: child.entry().clone() });
            }
        }
        found
    }

    /// The namespace, class or function around it.
    pub fn parent(&self) -> Option<Entry<'a>> {
        let outline = self.outline();
        let parent = outline.nodes[outline.number_of(self.die.offset())?].parent?;
        self.at(outline.nodes[parent as usize].offset)
    }

    /// The entries with a fitting tag that have the same [`parent`](Entry::parent), itself too.
    pub fn siblings(&self, fits: impl Fn(DwTag) -> bool) -> Vec<Entry<'a>> {
        let outline = self.outline();
        let Some(own) = outline.number_of(self.die.offset()) else { return Vec::new() };
        let parent = outline.nodes[own].parent;
        let after_parent = &outline.nodes[parent.map_or(0, |parent| parent as usize + 1)..];
        let inside = after_parent.iter().take_while(|node| node.parent >= parent);
        inside.filter(|node| node.parent == parent && fits(node.tag)).filter_map(|node| self.at(node.offset)).collect()
    }

    /// For an inlined function: the address of a copy that is not inlined, if the same unit has one.
    pub fn out_of_line_copy(&self) -> Option<u64> {
        let origin = Reference::of(self.die.attr_value(dw::DW_AT_abstract_origin)?)?;
        let copy = self.at(*self.outline().copies.get(&origin)?)?;
        Some(self.unit.die_ranges(&copy.die).ok()?.next().ok()??.begin)
    }

    /// The compiler of its unit, with its version.
    pub fn producer(&self) -> Option<String> {
        self.at(self.unit.header.root_offset())?.text(dw::DW_AT_producer)
    }

    pub fn language(&self) -> Option<gimli::DwLang> {
        let root = self.at(self.unit.header.root_offset())?;
        if let AttributeValue::Language(language) = root.die.attr_value(dw::DW_AT_language)? {
            Some(language)
        } else {
            None
        }
    }

    fn at(&self, offset: UnitOffset) -> Option<Entry<'a>> {
        self.tree.entry(self.unit, offset)
    }

    fn outline(&self) -> Rc<Outline> {
        let read = || {
            let mut outline = Outline::default();
            _ = outline.read(self.unit);
            Rc::new(outline)
        };
        self.tree.outlines.borrow_mut().entry(self.id().0).or_insert_with(read).clone()
    }
}
