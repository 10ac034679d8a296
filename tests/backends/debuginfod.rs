//! Reaching debuginfod servers: their URLs, logins and timeouts.

use std::fs;

use rustix::process::Signal;

use super::{
    SECRET,
    cluster::free_addresses,
    mock::{Mock, raw, reply},
    proxies::LOGIN,
};
use crate::{
    harness::{Lab, eventually},
    made_up::MadeUp,
};

pub const PATH: &str = "/buildid/07/debuginfo";

/// With a profile that lacks a debug file, and that file, which is also under `served`.
pub fn lab(tools: &[&str]) -> Option<(Lab, Vec<u8>)> {
    let lab = Lab::without_root(&[tools, &["gcc"]].concat())?;
    let mut profile = MadeUp::new(&lab, "profile.dawdle", 7, 1);
    profile.samples("0x1000", 1);
    profile.finish();
    lab.run("mkdir -p served/buildid/07 && echo 'int main() {}' > app.c");
    lab.run(&format!("gcc -g -Wl,--build-id=0x07 app.c -o served{PATH}"));
    let file = fs::read(lab.path(&format!("served{PATH}"))).unwrap();
    Some((lab, file))
}

/// `dawdle name` with an empty cache. An error, with what it said, unless the file is in the cache afterwards.
pub fn name(lab: &Lab, variables: &str) -> Result<(), String> {
    let done = lab.attempt(&format!("rm -rf cache; {variables} dawdle name -o named.dawdle"));
    assert!(done.status == Some(0) && !done.stderr.contains("hunter2"), "{variables}: {}", done.stderr);
    assert_eq!(lab.attempt("grep -r hunter2 named.dawdle cache").status, Some(1));
    let [cached, served] = ["cache/07/debuginfo", &format!("served{PATH}")].map(|name| fs::read(lab.path(name)).ok());
    if cached == served { Ok(()) } else { Err(done.stderr) }
}

#[test]
fn a_url_may_be_a_folder_or_lack_its_scheme() {
    let Some((lab, file)) = lab(&[]) else { return };
    let server = Mock::always(reply("200 OK", file));
    lab.run("cp -r served 'with space'");
    for urls in [
        "file://$PWD/served",
        "file://localhost$PWD/with%20space/",
        "file://$PWD file://$PWD/absent ima:ignore file:$PWD/served",
        &server.address.to_string(),
        &format!("me:hunter2%2Ds3cret@{}/below/", server.address),
    ] {
        assert_eq!(name(&lab, &format!("DEBUGINFOD_URLS=\"{urls}\"")), Ok(()), "{urls}");
    }
    let last = server.heads().pop().unwrap();
    assert!(last.starts_with(&format!("GET /below{PATH} ")) && last.contains(LOGIN), "{last}");
}

#[test]
fn no_warning_shows_a_login_or_a_path() {
    let Some((lab, _)) = lab(&[]) else { return };
    let [nobody] = free_addresses();
    let of = |answer| format!("http://me:{SECRET}@{}/{SECRET}", Mock::always(answer).address);
    for (url, words) in [
        (format!("http://me:{SECRET}@{nobody}"), &*format!("http://{nobody} cannot be reached")),
        (format!("{SECRET}@{nobody}"), "cannot be reached"),
        (format!("http://{nobody}/{SECRET}@rest"), "server 1 of DEBUGINFOD_URLS cannot be reached"),
        (format!("http://me:{SECRET}/x@{nobody}"), "server 1 of DEBUGINFOD_URLS cannot be reached: it is not a URL"),
        (format!("ftp://me:{SECRET}@{nobody}"), "it is not a URL"),
        (format!("file://me:{SECRET}@host/folder"), "it is not a URL"),
        (of(reply("401 Unauthorized", SECRET)), "401 Unauthorized"),
        (of(reply("200 OK", "<h1>Log in</h1>")), "something other"),
        (of(reply(&format!("302 Found\nLocation: ftp://me:{SECRET}@{nobody}"), "")), "redirects to"),
        (of(reply("302 Found\nLocation: again", "")), "redirects more than"),
        (of(raw("200 OK\nContent-Length: 9\nConnection: close", "half")), "broke off"),
    ] {
        let said = name(&lab, &format!("DEBUGINFOD_URLS={url}")).unwrap_err();
        assert!(said.contains(words), "{url}: {said}");
    }
}

#[test]
fn a_redirect_is_followed_without_the_login() {
    let Some((lab, file)) = lab(&[]) else { return };
    let store = Mock::always(reply("200 OK", file));
    let front = Mock::always(reply(&format!("302 Found\nLocation: http://{}/blob", store.address), ""));
    assert_eq!(name(&lab, &format!("DEBUGINFOD_URLS=http://me:{SECRET}@{}", front.address)), Ok(()));
    assert!(front.heads()[0].contains(LOGIN) && !store.heads()[0].contains("Basic"), "{:?}", store.heads());
}

#[test]
fn a_server_is_waited_for_and_asked_again_as_by_elfutils() {
    let Some((lab, file)) = lab(&[]) else { return };
    let (silent, stalled) = (Mock::always(Vec::new()), Mock::always(raw("200 OK\nContent-Length: 99", "some")));
    for (variables, server, words) in [
        ("DEBUGINFOD_TIMEOUT=1", &silent, "sent nothing for 1 s"),
        ("DEBUGINFOD_TIMEOUT=0 DEBUGINFOD_MAXTIME=1", &stalled, "takes over 1 s"),
        ("DEBUGINFOD_MAXSIZE=98", &stalled, "over 98 bytes"),
    ] {
        let said = name(&lab, &format!("{variables} DEBUGINFOD_URLS={}", server.address)).unwrap_err();
        assert!(said.contains(words), "{said}");
    }
    // The silent one would be waited for without end, if it were asked alone.
    let urls = format!("DEBUGINFOD_URLS=\"{} file://$PWD/served\"", silent.address);
    assert_eq!(name(&lab, &format!("timeout 60 env DEBUGINFOD_TIMEOUT=0 {urls}")), Ok(()));

    for (variables, asked) in [("", 3), ("DEBUGINFOD_RETRY_LIMIT=1", 2)] {
        let file = file.clone();
        let busy =
            Mock::start(move |_, earlier| if earlier < 2 { reply("503 Busy", "") } else { reply("200 OK", &file) });
        let fetched = name(&lab, &format!("{variables} DEBUGINFOD_URLS={}", busy.address));
        assert_eq!((fetched.is_ok(), busy.heads().len()), (asked == 3, asked), "{fetched:?}");
    }
}

#[test]
fn ctrl_c_ends_a_wait_that_has_no_timeout() {
    let Some((lab, _)) = lab(&[]) else { return };
    for answer in [Vec::new(), raw("200 OK\nContent-Length: 99", "some")] {
        let server = Mock::always(answer);
        let mut naming = lab.spawn(&format!("env DEBUGINFOD_TIMEOUT=0 DEBUGINFOD_URLS={} dawdle name", server.address));
        eventually("the server is asked", || !server.heads().is_empty());
        naming.signal(Signal::INT);
        eventually("dawdle ends", || naming.0.try_wait().unwrap().is_some());
        let (status, said) = naming.finish();
        assert!(status == Some(0) && said.contains("the download was stopped"), "{said}");
    }
}
