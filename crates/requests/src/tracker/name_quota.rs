//! Which requests get a group of their own. No program may use up the names that others need.

use std::rc::{Rc, Weak};

use dawdle_profile::{StringId, Writer};
use rustc_hash::FxHashMap;

/// How many names a program may bring in, while all together have fewer than so many.
const QUOTAS: [(usize, usize); 2] = [(1000, 10_000), (50, 20_000)];

/// A process, with those that it has forked and that still run its program.
#[derive(Clone, Default)]
pub(crate) struct Program(Rc<()>);

#[derive(Default)]
pub(crate) struct RequestNames {
    ids: FxHashMap<Rc<str>, StringId>,
    key: String,
    /// Each with the names that it brought in.
    programs: FxHashMap<*const (), (Weak<()>, Vec<Rc<str>>)>,
}

impl RequestNames {
    /// `None` past the quota. With an `owner`, it is apart from the same name of other programs.
    pub fn id(&mut self, name: &str, owner: Option<&str>, program: &Program, writer: &mut Writer) -> Option<StringId> {
        self.key.clear();
        self.key.push_str(name);
        owner.inspect(|owner| self.key.extend(["\0", owner]));
        if let Some(&id) = self.ids.get(self.key.as_str()) {
            return Some(id);
        }
        let new = || (Rc::downgrade(&program.0), Vec::new());
        let (_, own) = self.programs.entry(Rc::as_ptr(&program.0)).or_insert_with(new);
        QUOTAS.iter().find(|&&(most, of_all)| own.len() < most && self.ids.len() < of_all)?;
        let key = Rc::<str>::from(self.key.as_str());
        own.push(key.clone());
        let id = match owner {
            Some(owner) => writer.group_of(name, owner),
            None => writer.string(name),
        };
        Some(*self.ids.entry(key).or_insert(id))
    }

    /// When names are getting scarce, frees those of the programs that have ended, and gives their ids.
    pub fn free(&mut self) -> Vec<StringId> {
        let is_scarce = self.ids.len() > QUOTAS[0].1 / 2;
        let ended = self.programs.extract_if(|_, (program, _)| is_scarce && program.strong_count() == 0);
        ended.flat_map(|(_, (_, names))| names).filter_map(|name| self.ids.remove(&name)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_gets_names_whatever_others_have_taken() {
        let (mut names, mut writer) = (RequestNames::default(), Writer::new(Vec::new(), &Default::default()).unwrap());
        let mut take = |names: &mut RequestNames, program: &Program, prefix: usize| {
            (0..2000).filter_map(|number| names.id(&format!("{prefix} {number}"), None, program, &mut writer)).count()
        };
        let programs = Vec::from_iter((0..12).map(|_| Program::default()));
        let taken = Vec::from_iter(programs.iter().zip(0..).map(|(program, prefix)| take(&mut names, program, prefix)));
        assert_eq!(taken, [[1000; 10].as_slice(), &[50; 2]].concat());
        assert_eq!(take(&mut names, &programs[0].clone(), 99), 0);
        assert!(names.free().is_empty());
        drop(programs);
        assert_eq!(names.free().len(), 10_100);
        assert_eq!(take(&mut names, &Program::default(), 99), 1000);
    }
}
