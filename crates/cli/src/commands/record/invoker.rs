//! The user who typed `sudo`.

use std::{env, ffi::CString, path::PathBuf};

use nix::unistd::{Gid, Uid, User, getgrouplist};

pub struct Invoker {
    pub uid: Uid,
    pub gid: Gid,
    pub groups: Vec<Gid>,
    /// Name and home folder, if the user database has them.
    pub account: Option<(String, PathBuf)>,
}

impl Invoker {
    /// `None` unless dawdle is root by way of another user's `sudo`.
    pub fn from_sudo() -> Option<Invoker> {
        let id = |name| env::var(name).ok()?.parse::<u32>().ok();
        let (uid, gid) = (Uid::from_raw(id("SUDO_UID")?), Gid::from_raw(id("SUDO_GID")?));
        if !Uid::effective().is_root() || uid.is_root() {
            return None;
        }
        let user = User::from_uid(uid).ok().flatten();
        let groups = user.as_ref().and_then(|user| getgrouplist(&CString::new(user.name.as_str()).ok()?, gid).ok());
        Some(Invoker { uid, gid, groups: groups.unwrap_or(vec![gid]), account: user.map(|user| (user.name, user.dir)) })
    }

    pub fn owner(&self) -> (u32, u32) {
        (self.uid.as_raw(), self.gid.as_raw())
    }
}
