//! What a release is made of, and checks that each way of installing it works.

mod build;
mod deb;
mod notices;
mod sources;

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::ensure;
use build::{LIBRARY_TARGET, SONAME, STATIC_TARGET, VERSION, cargo, watch};

use crate::tools::{find, is_root, output, shell};

#[derive(clap::Args)]
pub struct Options {
    /// Install dawdle in these ways, and profile a program with each (needs root)
    #[arg(long, value_name = "WAY", num_args = 0.., default_missing_values = ["deb", "git", "crates"])]
    check: Vec<Way>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Way {
    /// The package, in a clean Debian root (needs debootstrap)
    Deb,
    /// `cargo install --git`, of the last commit
    Git,
    /// `cargo install`, of what `cargo package` makes
    Crates,
}

pub fn run(root: &Path, options: &Options) -> anyhow::Result<()> {
    ensure!(options.check.is_empty() || is_root(), "--check records, and so needs root");
    let root = &root.canonicalize()?;
    let target = std::env::var_os("CARGO_TARGET_DIR").map_or(Ok(root.join("target")), std::path::absolute)?;
    let dist = target.join("dist");
    fs::create_dir_all(&dist)?;
    if options.check.is_empty() || options.check.contains(&Way::Deb) {
        find("dpkg-shlibdeps", "apt install dpkg-dev")?;
        let binary = build_binary(root, &target, &dist)?;
        let package = deb::build(root, &binary, &build_libraries(root, &target)?, &dist)?;
        for file in [&binary, &package] {
            println!("{:5.1} MB  {}", file.metadata()?.len() as f64 / 1e6, file.display());
        }
        shell("sha256sum \"${1##*/}\" \"${2##*/}\" > SHA256SUMS", &dist, &[&binary, &package])?;
        if options.check.contains(&Way::Deb) {
            deb::check(root, &package, &target.join("dist-check"))?;
        }
    }
    if options.check.contains(&Way::Git) {
        sources::check_git(root, &target.join("dist-check"))?;
    }
    if options.check.contains(&Way::Crates) {
        sources::check_crates(root, &target.join("dist-check"))?;
    }
    Ok(())
}

fn build_binary(root: &Path, target: &Path, dist: &Path) -> anyhow::Result<PathBuf> {
    find("musl-gcc", "apt install musl-tools")?;
    let libraries = output(Command::new("rustc").args(["--print", "target-libdir", "--target", STATIC_TARGET]))?;
    ensure!(
        Path::new(libraries.trim()).exists(),
        "Rust's library for musl is missing. Run `rustup target add {STATIC_TARGET}`"
    );
    watch(
        cargo(root, "build --locked --release --package dawdle-cli --target")
            .arg(STATIC_TARGET)
            .arg("--target-dir")
            .arg(target),
    )?;
    let (built, binary) =
        (target.join(STATIC_TARGET).join("release/dawdle"), dist.join(format!("dawdle-{VERSION}-x86_64-linux")));
    // The symbols stay, so that a profile of a host names dawdle's own functions.
    let headers =
        shell("strip --strip-debug \"$1\" -o \"$2\" && readelf --dynamic --segments \"$2\"", dist, &[&built, &binary])?;
    ensure!(!headers.contains("INTERP") && !headers.contains("NEEDED"), "{} is not static", binary.display());
    Ok(binary)
}

/// Returns their folder.
fn build_libraries(root: &Path, target: &Path) -> anyhow::Result<PathBuf> {
    let mut command = cargo(root, "rustc --locked --release --package dawdle --lib --target");
    command.arg(LIBRARY_TARGET).arg("--target-dir").arg(target);
    watch(command.args(["--", &format!("-Clink-arg=-Wl,-soname,{SONAME}")]))?;
    Ok(target.join(LIBRARY_TARGET).join("release"))
}
