//! Compiling for the guests, where it takes twenty times as long. `tests/guest.rs` is the other side.
//!
//! A guest writes a command line to `KEY.asked`. It gets the folder `KEY` with what that line makes of an empty
//! folder, which is nothing if it fails.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::Mutex,
};

use super::debian::Debian;
use crate::{machine::Machine, tools::shell};

pub struct Builds {
    programs: PathBuf,
    /// It has the compilers for the guests by their usual names.
    path: String,
    /// A folder for each line so far. They last for one run, and so are never stale.
    made: Mutex<tempfile::TempDir>,
}

impl Builds {
    pub fn new(root: &Path, debian: &Debian, guest_root: &Path) -> anyhow::Result<Builds> {
        let (compilers, machine) = (debian.cache.join("compilers"), debian.machine);
        if machine != Machine::NATIVE {
            let (gcc, name, go_name) = (machine.tool("gcc"), machine.name(), machine.debian_name());
            let scripts = format!(
                r#"mkdir -p compilers && cd compilers
                script() {{ printf '#!/bin/sh
exec %s "$@"
' "$2" > $1 && chmod +x $1; }}
                script gcc "{gcc} -idirafter '$1/usr/include/{name}-linux-gnu'"
                script g++ "{} -idirafter '$1/usr/include/{name}-linux-gnu'"
                script go "env GOARCH={go_name} CGO_ENABLED=1 CC={gcc} GOCACHE='$PWD/go-cache' $(command -v go)"
                script musl-gcc "{gcc} -specs '$PWD/musl.specs'"
                sed "s,/usr/[a-z]*/{name}-linux-musl,$1&,g" "$1/usr/lib/{name}-linux-musl/musl-gcc.specs" > musl.specs || true"#,
                machine.tool("g++")
            );
            shell(&scripts, &debian.cache, &[guest_root])?;
        }
        let path = format!("{}:{}", compilers.display(), std::env::var("PATH")?);
        Ok(Builds { programs: root.join("tests/programs"), path, made: Mutex::new(tempfile::tempdir()?) })
    }

    pub fn serve(&self, folder: &Path) -> anyhow::Result<()> {
        for file in fs::read_dir(folder)? {
            let asked = file?.path();
            let Some(key) = asked.file_stem().filter(|_| asked.extension().is_some_and(|end| end == "asked")) else {
                continue;
            };
            let made = self.made.lock().expect("the other guest's thread panicked");
            let built = made.path().join(key);
            if !built.exists() {
                fs::create_dir(&built)?;
                let mut command = Command::new("sh");
                command.arg(&asked).env("PATH", &self.path).env("PROGRAMS", &self.programs).current_dir(&built);
                if !command.output()?.status.success() {
                    fs::remove_dir_all(&built).and_then(|()| fs::create_dir(&built))?;
                }
            }
            let line =
                "mkdir part && find \"$1\" -maxdepth 1 -type f -exec cp {} part \\; && mv part \"$2\" && rm \"$3\"";
            shell(line, folder, &[&built, Path::new(key), &asked])?;
        }
        Ok(())
    }
}
