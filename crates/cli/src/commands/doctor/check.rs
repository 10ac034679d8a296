//! One finding.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    /// It works, with less than it could.
    Limited,
    Missing,
}

#[derive(Debug, Serialize)]
pub struct Check {
    pub name: &'static str,
    pub status: Status,
    pub detail: String,
    /// Any one of them is enough.
    pub fixes: Vec<Fix>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Fix {
    /// For a shell. Words in capitals are the user's to fill in.
    pub command: String,
    /// When to choose it, or what else it does.
    pub note: String,
}

impl Check {
    pub fn ok(name: &'static str, detail: impl Into<String>) -> Check {
        Check { name, status: Status::Ok, detail: detail.into(), fixes: Vec::new() }
    }

    pub fn limited(name: &'static str, detail: impl Into<String>, fixes: impl IntoIterator<Item = Fix>) -> Check {
        Check { status: Status::Limited, fixes: Vec::from_iter(fixes), ..Check::ok(name, detail) }
    }

    pub fn missing(name: &'static str, detail: impl Into<String>, fixes: impl IntoIterator<Item = Fix>) -> Check {
        Check { status: Status::Missing, ..Check::limited(name, detail, fixes) }
    }
}

impl Fix {
    pub fn new(command: impl Into<String>, note: impl Into<String>) -> Fix {
        Fix { command: command.into(), note: note.into() }
    }
}
