//! The processes of one name and service, as a resource.

use dawdle_analysis::View;
use dawdle_profile::Event;
use dawdle_text::printable;

use super::proto::{KeyValue, Resource};
use crate::common::tracks::named;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Process<'a> {
    pid: Option<u32>,
    name: &'a str,
    /// The label that an agent gives it.
    service: Option<&'a str>,
}

impl<'a> Process<'a> {
    pub fn of(view: &'a View, event: &Event, has_pid: bool) -> Self {
        let (profile, thread) = (&view.profile, view.profile.thread(event.thread));
        Process {
            pid: has_pid.then_some(thread.pid),
            name: profile.string(thread.process),
            service: profile.service(event),
        }
    }

    pub fn resource(&self, view: &View) -> Resource {
        let info = &view.profile.info;
        let mut attributes = vec![
            KeyValue::new("service.name", &*named(self.service.unwrap_or(self.name))),
            KeyValue::new("process.executable.name", &*named(self.name)),
            KeyValue::new("os.type", "linux"),
        ];
        attributes.extend(self.pid.map(|pid| KeyValue::new("process.pid", i64::from(pid))));
        let known =
            [("host.name", &info.host), ("os.version", &info.kernel)].into_iter().filter(|(_, text)| !text.is_empty());
        attributes.extend(known.map(|(key, text)| KeyValue::new(key, &*printable(text))));
        Resource { attributes }
    }
}
