//! Cleaning up after the recorder has gone.
//!
//! When it is killed, the kernel takes the probes out of the targets, but keeps the definitions, and with them the probed
//! files and their mounts busy.
//!
//! A debugger that is still attached may write a probe's trap back into its tracee. While the probe is registered, the
//! kernel takes such a trap out again; otherwise it kills the tracee. So the janitor holds the events that keep the
//! probes registered, until the debugger has left.

use std::{
    fs::File,
    io::{self, IoSlice, Write},
    mem::MaybeUninit,
    os::{
        fd::{BorrowedFd, OwnedFd},
        unix::{net::UnixDatagram, process::CommandExt},
    },
    process::{Child, Command, Stdio},
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
};

use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};

/// Its input ends when the recorder does, and the kernel then needs a moment to close the events. A shell cannot
/// receive descriptors, but those that wait in its socket stay open.
const SCRIPT: &str = r#"trap '' HUP INT TERM
exec 3<&2 2>/dev/null
inodes=none traced='^TracerPid:.[1-9]'
while read -r word; do
    case $word in */*) set -- "$@" "$word" ;; *) inodes="$inodes|$word" ;; esac
done
for status in $(grep -ls "$traced" /proc/[0-9]*/status); do
    while grep -qs "$traced" "$status" && grep -qsE "^[^ ]+ r-xp [^ ]+ [^ ]+ ($inodes) " "${status%status}maps"; do
        sleep 0.2
    done
done
exec 3<&-
for delay in 0 0.1 0.2 0.5 1 2 4 8; do
    [ $# -gt 0 ] && sleep $delay
    for name; do shift; echo "-:$name" || set -- "$@" "$name"; done
done"#;
/// The kernel takes 253.
const MAX_DESCRIPTORS_IN_MESSAGE: usize = 250;

/// A shell that waits, and is ended when this is dropped.
pub struct Janitor {
    shell: Option<Child>,
    sender: UnixDatagram,
    /// The shell has this end too.
    receiver: UnixDatagram,
    message_count: AtomicUsize,
    stays: AtomicBool,
}

impl Janitor {
    /// `definitions` is `uprobe_events`, open for appending.
    pub fn start(definitions: File) -> io::Result<Janitor> {
        let (sender, receiver) = UnixDatagram::pair()?;
        receiver.set_nonblocking(true)?;
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", SCRIPT, "dawdle-janitor"]).env_clear().env("PATH", "/usr/bin:/bin").current_dir("/");
        shell.stdin(Stdio::piped()).stdout(definitions).stderr(OwnedFd::from(receiver.try_clone()?)).process_group(0);
        Ok(Janitor { shell: Some(shell.spawn()?), sender, receiver, message_count: 0.into(), stays: false.into() })
    }

    /// Call it before making the definition.
    pub fn answer_for(&self, name: &str) {
        let input = self.shell.iter().flat_map(|shell| &shell.stdin);
        input.for_each(|mut input| _ = input.write_all(format!("{name}\n").as_bytes()));
    }

    /// It is to wait for the debuggers of whatever runs this file.
    pub fn mind_tracees_of(&self, inode: u64) {
        self.answer_for(&inode.to_string());
    }

    /// From now on it holds these, and no others.
    pub fn hold(&self, anchors: &[BorrowedFd<'_>]) -> io::Result<()> {
        let earlier = self.message_count.load(Relaxed);
        for anchors in anchors.chunks(MAX_DESCRIPTORS_IN_MESSAGE) {
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS_IN_MESSAGE))];
            let mut control = SendAncillaryBuffer::new(&mut space);
            control.push(SendAncillaryMessage::ScmRights(anchors));
            sendmsg(&self.sender, &[IoSlice::new(&[0])], &mut control, SendFlags::DONTWAIT)?;
            self.message_count.fetch_add(1, Relaxed);
        }
        // A plain read closes the descriptors that come with a message.
        for _ in 0..earlier {
            self.receiver.recv(&mut [0])?;
            self.message_count.fetch_sub(1, Relaxed);
        }
        Ok(())
    }

    /// It goes on alone when this is dropped.
    pub fn stay(&self) {
        self.stays.store(true, Relaxed);
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        let Some(mut shell) = self.shell.take() else { return };
        if self.stays.load(Relaxed) {
            _ = std::thread::Builder::new().spawn(move || shell.wait());
        } else {
            _ = shell.kill();
            _ = shell.wait();
        }
    }
}
