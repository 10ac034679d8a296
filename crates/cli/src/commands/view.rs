//! `dawdle view`.

use std::{
    env,
    io::{self, Write},
    os::unix::{ffi::OsStrExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{anyhow, bail};
use dawdle_analysis::View;
use dawdle_text::quoted;
use rustix::fs::{Access, access};

use super::export;
use crate::{
    args,
    input::open::read_profile_for,
    output::{destination::write_error, terminal},
};

/// A browser that has not failed by now is taken to have started.
const PATIENCE: Duration = Duration::from_millis(700);

pub fn run(arguments: &args::view::View) -> anyhow::Result<()> {
    let (profile, filter) = (&arguments.input.file, arguments.filters.filter()?);
    let mut view = View::of_requests(read_profile_for(&arguments.input, &filter)?, &filter);
    let path = arguments.output.clone().map_or_else(|| default_path(profile), Ok)?;
    if !save(&path, &[profile], |out| dawdle_web::html(&mut view, &filter, out))? {
        return Ok(());
    }
    let path = std::path::absolute(&path)?;
    if !arguments.no_open
        && let Err(why) = open(&path)
    {
        terminal::say(why);
    }
    Ok(io::stdout().write_all(&[path.as_os_str().as_bytes(), b"\n"].concat())?)
}

/// Writes a page of `profiles`. False if `path` is a device or a pipe.
pub fn save(
    path: &Path,
    profiles: &[&Path],
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> anyhow::Result<bool> {
    // Whoever names another format expects that.
    let is_html =
        path.extension().is_none_or(|ending| ["html", "htm"].iter().any(|html| ending.eq_ignore_ascii_case(html)));
    anyhow::ensure!(is_html && path != "-", "-o is for a page, in a file. Give it a name that ends in .html");
    let output = export::create(path, profiles)?;
    output.fill(write).map_err(|error| write_error(path, error))?;
    let is_file = output.is_regular();
    output.commit().map(|()| is_file)
}

/// Beside the profile if it can be, since a browser in a sandbox may have a `/tmp` of its own.
fn default_path(profile: &Path) -> io::Result<PathBuf> {
    let beside = std::path::absolute(profile)?.with_added_extension("html");
    let is_writable = |folder: &Path| !folder.starts_with("/dev") && access(folder, Access::WRITE_OK).is_ok();
    if profile.is_file() && beside.parent().is_some_and(is_writable) {
        return Ok(beside);
    }
    Ok(tempfile::Builder::new().prefix("dawdle-").suffix(".html").tempfile()?.into_temp_path().keep()?)
}

/// The error says what to do instead.
fn open(page: &Path) -> anyhow::Result<()> {
    let name = quoted(&page.to_string_lossy());
    if rustix::process::geteuid().is_root() {
        bail!("a browser is not started as root. As yourself, run: xdg-open {name}");
    }
    let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
    let chosen = env::var("BROWSER").unwrap_or_default();
    let mut browsers = Vec::from_iter(chosen.split(':').filter(|line| !line.trim().is_empty()));
    // Without a display, it would start a browser that cannot run the page.
    browsers.extend((is_set("DISPLAY") || is_set("WAYLAND_DISPLAY")).then_some("xdg-open"));
    browsers.extend(is_set("WSL_DISTRO_NAME").then_some("wslview"));
    match browsers.iter().any(|line| starts(line, page)) {
        true => Ok(()),
        false if browsers.is_empty() => {
            Err(anyhow!("there is no browser here. The page is one file: copy it to one, and open it"))
        }
        false => Err(anyhow!("no browser would start. Open the page yourself, or name a browser in BROWSER")),
    }
}

/// `line` is a program and its arguments, in which `%s` may stand for the page. No shell reads it.
fn starts(line: &str, page: &Path) -> bool {
    let mut words = if Path::new(line).is_file() { vec![line] } else { line.split_whitespace().collect() };
    words.extend((!words.contains(&"%s")).then_some("%s"));
    let mut command = Command::new(words[0]);
    command.args(words[1..].iter().map(|&word| if word == "%s" { page.as_os_str() } else { word.as_ref() }));
    // It outlives dawdle, and must not hold its pipes or hear its Ctrl-C.
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
    let (Ok(mut browser), began) = (command.spawn(), Instant::now()) else { return false };
    while began.elapsed() < PATIENCE {
        if let Ok(Some(status)) = browser.try_wait() {
            return status.success();
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    true
}
