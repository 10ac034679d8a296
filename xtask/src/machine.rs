//! The architectures, and building for the one that this machine is not.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::ensure;

use crate::tools::{find, output};

/// The newest that conda-forge has a standard library of for other architectures.
const CROSS_RUST: &str = "1.94";

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Machine {
    #[value(name = "x86_64")]
    X86_64,
    Aarch64,
}

impl Machine {
    pub const NATIVE: Machine = if cfg!(target_arch = "aarch64") { Machine::Aarch64 } else { Machine::X86_64 };

    /// As `uname -m` has it.
    pub fn name(self) -> &'static str {
        if self == Machine::X86_64 { "x86_64" } else { "aarch64" }
    }

    /// As Debian and Go have it.
    pub fn debian_name(self) -> &'static str {
        if self == Machine::X86_64 { "amd64" } else { "arm64" }
    }

    /// Debian has each tool of gcc and binutils by such a name, the native ones too.
    pub fn tool(self, tool: &str) -> String {
        format!("{}-linux-gnu-{tool}", self.name())
    }

    pub fn target(self, c_library: &str) -> String {
        format!("{}-unknown-linux-{c_library}", self.name())
    }

    /// The folder of a `cargo` and a `rustc` that build for it: the usual ones, or conda-forge's under `cache`.
    pub fn toolchain(self, cache: &Path) -> anyhow::Result<PathBuf> {
        let target = self.target("gnu");
        if has_rust_for(&target) {
            return Ok(Path::new(env!("CARGO")).with_file_name(""));
        }
        let folder = cache.join(format!("rust-{}", self.name()));
        if !folder.exists() {
            let micromamba = find("micromamba", "micromamba");
            ensure!(micromamba.is_ok(), "Rust's library for {target} is missing. Run `rustup target add {target}`");
            fs::create_dir_all(cache)?;
            let packages = [format!("rust={CROSS_RUST}"), format!("rust-std-{target}={CROSS_RUST}")];
            output(micromamba?.args(["create", "-qy", "-c", "conda-forge", "-p"]).arg(&folder).args(packages))?;
        }
        Ok(folder.join("bin"))
    }

    /// For a static program.
    pub fn run(self, program: &Path) -> anyhow::Result<Command> {
        if self == Machine::NATIVE {
            return Ok(Command::new(program));
        }
        let mut emulator = find(&format!("qemu-{}", self.name()), "apt install qemu-user")?;
        emulator.arg(program);
        Ok(emulator)
    }

    /// It still needs `--target`.
    pub fn cargo(self, cache: &Path) -> anyhow::Result<Command> {
        find(&self.tool("gcc"), "apt install gcc-aarch64-linux-gnu")?;
        let toolchain = self.toolchain(cache)?;
        let mut cargo = Command::new(toolchain.join("cargo"));
        cargo.env("PATH", format!("{}:{}", toolchain.display(), env::var("PATH")?)).env_remove("CARGO");
        for c_library in ["gnu", "musl"].into_iter().filter(|_| self != Machine::NATIVE) {
            let target = self.target(c_library).to_uppercase().replace('-', "_");
            cargo.env(format!("CARGO_TARGET_{target}_LINKER"), self.tool("gcc"));
        }
        Ok(cargo)
    }
}

pub fn has_rust_for(target: &str) -> bool {
    let libraries = output(Command::new("rustc").args(["--print", "target-libdir", "--target", target]));
    libraries.is_ok_and(|folder| Path::new(folder.trim()).exists())
}
