//! Installing with cargo, away from the checkout and with no clang to be found.

use std::{
    env, fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
};

use super::build::{VERSION, cargo, watch};
use crate::tools::shell;

/// A folder outside the checkout.
struct Away {
    folder: tempfile::TempDir,
    /// Builds are kept from one check to the next.
    target: PathBuf,
}

impl Away {
    fn new(scratch: &Path) -> anyhow::Result<Away> {
        let away = Away { folder: tempfile::tempdir()?, target: scratch.join("target") };
        let tools = away.path("tools");
        fs::create_dir(&tools)?;
        let path = env::var_os("PATH").unwrap_or_default();
        for program in env::split_paths(&path).flat_map(fs::read_dir).flatten().flatten() {
            let name = program.file_name().to_string_lossy().into_owned();
            if !name.contains("clang") && !name.contains("llvm") && !tools.join(&name).is_symlink() {
                symlink(program.path(), tools.join(name))?;
            }
        }
        Ok(away)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Unoptimised, which shows the same in a quarter of the time.
    fn cargo(&self, arguments: &str) -> Command {
        let mut command = cargo(self.folder.path(), arguments);
        command
            .env("PATH", self.path("tools"))
            .env("CARGO_TARGET_DIR", &self.target)
            .env("CARGO_INSTALL_ROOT", self.path(""));
        command.env("CARGO_PROFILE_DEV_OPT_LEVEL", "0").env("CARGO_PROFILE_DEV_DEBUG", "false");
        command
    }

    /// With the command that has been installed, and the header and library in these folders.
    fn profile(&self, root: &Path, include: &Path, libraries: &Path) -> anyhow::Result<()> {
        let line = "cp \"$1\"/packaging/check/* . && PATH=$PWD/bin:$PWD/tools \
                    sh profile.sh -I\"$2\" \"$3/libdawdle.a\" -lpthread -ldl -lm";
        print!("{}", shell(line, self.folder.path(), &[root, include, libraries])?);
        Ok(())
    }
}

pub fn check_git(root: &Path, scratch: &Path) -> anyhow::Result<()> {
    let away = Away::new(scratch)?;
    let clone = away.path("clone");
    watch(Command::new("git").args(["clone", "--quiet"]).args([root, &clone]))?;
    watch(away.cargo("install --debug --locked dawdle-cli --git").arg(format!("file://{}", clone.display())))?;
    watch(away.cargo("build --locked --package dawdle").current_dir(&clone))?;
    away.profile(root, &clone.join("include"), &away.target.join("debug"))?;
    println!("ok: `cargo install --git` gives a dawdle that profiles");
    Ok(())
}

/// The crates stand in for each other's published versions.
pub fn check_crates(root: &Path, scratch: &Path) -> anyhow::Result<()> {
    let (away, packages) = (Away::new(scratch)?, tempfile::tempdir()?);
    watch(
        cargo(root, "package --workspace --exclude xtask --locked --no-verify --allow-dirty --target-dir")
            .arg(packages.path()),
    )?;
    let names = shell(
        "for file in \"$1\"/package/*.crate; do tar -xmf \"$file\"; done; ls -d dawdle-*",
        away.folder.path(),
        &[packages.path()],
    )?;
    let mut patches = String::from("[patch.crates-io]\n");
    for folder in names.lines() {
        shell("ls README.md LICENSE-MIT LICENSE-APACHE", &away.path(folder), &[])?;
        let name = folder.trim_end_matches(&format!("-{VERSION}"));
        patches += &format!("{name}.path = {:?}\n", away.path(folder));
    }
    fs::write(away.path("patches.toml"), patches)?;
    watch(&mut away.cargo(&format!("install --debug --config patches.toml --path dawdle-cli-{VERSION}")))?;
    let library = away.path(&format!("dawdle-{VERSION}"));
    for arguments in ["test --quiet --locked --all-features", "build --locked"] {
        watch(away.cargo(arguments).current_dir(&library))?;
    }
    away.profile(root, &library.join("include"), &away.target.join("debug"))?;
    println!("ok: the packaged crates give a dawdle that profiles, and a library that passes its tests");
    Ok(())
}
