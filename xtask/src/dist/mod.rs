//! What a release is made of, and checks that each way of installing it works.

mod build;
mod deb;
mod notices;
mod sources;

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::ensure;
use build::{SONAME, VERSION, watch};

use crate::{
    machine::{Machine, has_rust_for},
    tools::{find, is_root, shell, target_folder},
};

#[derive(clap::Args)]
pub struct Options {
    /// Install dawdle in these ways, and profile a program with each (needs root)
    #[arg(long, value_name = "WAY", num_args = 0.., default_missing_values = ["deb", "git", "crates"])]
    check: Vec<Way>,
    /// Build for this architecture [default: this machine's]
    #[arg(long, conflicts_with = "check")]
    arch: Option<Machine>,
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
    let (target, machine) = (target_folder(root)?, options.arch.unwrap_or(Machine::NATIVE));
    let dist = target.join("dist");
    fs::create_dir_all(&dist)?;
    if options.check.is_empty() || options.check.contains(&Way::Deb) {
        find("dpkg-deb", "apt install dpkg")?;
        let binary = build_binary(machine, root, &target, &dist)?;
        let package = deb::build(machine, root, &binary, &build_libraries(machine, root, &target)?, &dist)?;
        for file in [&binary, &package] {
            println!("{:5.1} MB  {}", file.metadata()?.len() as f64 / 1e6, file.display());
        }
        shell("sha256sum dawdle* > SHA256SUMS", &dist, &[])?;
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

/// The C library inside the static binary: musl where Rust has it, and else glibc.
fn c_library(machine: Machine) -> &'static str {
    let has_compiler = find(&format!("{}-linux-musl-gcc", machine.name()), "").is_ok();
    if has_compiler && has_rust_for(&machine.target("musl")) { "musl" } else { "gnu" }
}

/// Returns the folder of what it built.
fn build_tuned(machine: Machine, triple: &str, what: &str, root: &Path, target: &Path) -> anyhow::Result<PathBuf> {
    let mut cargo = machine.cargo(target)?;
    cargo.args(["rustc", "--locked", "--profile", "tuned", "--target", triple, "--target-dir"]).arg(target);
    watch(cargo.args(what.split(' ')).current_dir(root))?;
    Ok(target.join(triple).join("tuned"))
}

fn build_binary(machine: Machine, root: &Path, target: &Path, dist: &Path) -> anyhow::Result<PathBuf> {
    let what = "--package dawdle-cli --bin dawdle -- -Ctarget-feature=+crt-static";
    let built = build_tuned(machine, &machine.target(c_library(machine)), what, root, target)?.join("dawdle");
    let binary = dist.join(format!("dawdle-{VERSION}-{}-linux", machine.name()));
    // The symbols stay, so that a profile of a host names dawdle's own functions.
    let line =
        format!("{} --strip-debug \"$1\" -o \"$2\" && readelf --dynamic --segments \"$2\"", machine.tool("strip"));
    let headers = shell(&line, dist, &[&built, &binary])?;
    ensure!(!headers.contains("INTERP") && !headers.contains("NEEDED"), "{} is not static", binary.display());
    Ok(binary)
}

/// Programs that link the library use the system's C library.
fn build_libraries(machine: Machine, root: &Path, target: &Path) -> anyhow::Result<PathBuf> {
    let what = format!("--package dawdle --lib -- -Clink-arg=-Wl,-soname,{SONAME}");
    build_tuned(machine, &machine.target("gnu"), &what, root, target)
}
