//! A position in a path that has many different values is an id, whatever those look like.

use std::rc::Rc;

use rustc_hash::FxHashMap;

const ID: &str = "{id}";
/// After one prefix. An application's routes branch most at their first segment.
const MOST_VALUES: usize = 24;
const MOST_FIRST_VALUES: usize = 100;
/// When there are too many, a value stays if it has had one in so many of the requests: `/users/me`.
const COMMON_ONE_IN: u32 = 10;
const MOST_NODES: usize = 20_000;

#[derive(Default)]
struct Node {
    children: FxHashMap<Box<str>, Node>,
    count: u32,
    is_full: bool,
}

/// One program's.
#[derive(Default)]
pub struct Paths {
    root: Node,
    nodes: usize,
}

impl Paths {
    /// For a name such as `GET /users/alice`.
    pub fn generalise(&mut self, name: Rc<str>) -> Rc<str> {
        let Some((method, path)) =
            name.split_once(' ').and_then(|(method, path)| Some((method, path.strip_prefix('/')?)))
        else {
            return name;
        };
        let (mut node, mut replaced) = (&mut self.root, Vec::new());
        for (depth, segment) in path.split('/').enumerate() {
            node.count = node.count.saturating_add(1);
            let is_new = !node.children.contains_key(segment);
            if is_new
                && !node.is_full
                && node.children.len() >= if depth == 0 { MOST_FIRST_VALUES } else { MOST_VALUES }
            {
                let least = (node.count / COMMON_ONE_IN).max(2);
                node.children
                    .retain(|value, child| depth == 0 && child.count > 2 || child.count >= least || **value == *ID);
                node.is_full = true;
            }
            let is_id = is_new && (node.is_full || self.nodes >= MOST_NODES);
            replaced.extend(is_id.then_some(depth));
            let value = if is_id { ID } else { segment };
            if is_new && !node.children.contains_key(value) {
                self.nodes += 1;
                node.children.insert(value.into(), Node::default());
            }
            let Some(child) = node.children.get_mut(value) else { return name };
            node = child;
        }
        node.count = node.count.saturating_add(1);
        if replaced.is_empty() {
            return name;
        }
        let segments =
            path.split('/').enumerate().map(|(depth, segment)| if replaced.contains(&depth) { ID } else { segment });
        format!("{method} /{}", Vec::from_iter(segments).join("/")).into()
    }
}
