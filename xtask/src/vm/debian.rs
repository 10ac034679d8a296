//! Debian's packages for a guest, unpacked under `target` and never installed.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Context;

use crate::{
    machine::Machine,
    tools::{output, shell},
};

const FOR_SHORT_FORM: &str = "base-files dash coreutils util-linux grep sed findutils libgcc-s1 python3 curl";
const FOR_THE_REST: &str = "bash procps libcap2-bin musl-dev systemtap-sdt-dev redis-server postgresql nginx wrk \
                            default-jdk-headless libtomcat10-embed-java libtomcat10-java nodejs linux-perf";
/// What the packages' scripts would have done, and stand-ins for the compilers that the host runs.
const FINISH: &str = r#"
    mkdir -p proc sys dev tmp run var/tmp usr/local/bin etc/alternatives
    printf 'root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\n' > etc/passwd
    printf 'root:x:0:\nnogroup:x:65534:\n' > etc/group
    echo 127.0.0.1 localhost > etc/hosts
    for tool in gcc g++ musl-gcc go; do ln -s /bin/false usr/local/bin/$tool; done
    for tool in usr/lib/jvm/default-java/bin/java usr/lib/jvm/default-java/bin/javac; do ln -s /$tool usr/bin; done
    /usr/bin/python3 -m compileall -q -s . -p / usr/lib/python3* > /dev/null || true"#;

pub struct Debian {
    pub machine: Machine,
    pub cache: PathBuf,
}

impl Debian {
    /// Another architecture gets lists of its own.
    pub fn new(machine: Machine, cache: PathBuf) -> anyhow::Result<Debian> {
        let debian = Debian { machine, cache };
        fs::create_dir_all(&debian.cache)?;
        if machine != Machine::NATIVE && !debian.cache.join("apt/is-listed").exists() {
            shell("mkdir -p apt/lists/partial apt/archives/partial && touch apt/status", &debian.cache, &[])?;
            output(debian.apt("apt-get").arg("update"))?;
            fs::write(debian.cache.join("apt/is-listed"), "")?;
        }
        Ok(debian)
    }

    pub fn apt(&self, program: &str) -> Command {
        let (mut apt, own, name) = (Command::new(program), self.cache.join("apt"), self.machine.debian_name());
        let options = [
            format!("APT::Architecture={name}"),
            format!("APT::Architectures={name}"),
            format!("Dir::State::Lists={}/lists", own.display()),
            format!("Dir::State::status={}/status", own.display()),
            format!("Dir::Cache={}", own.display()),
            "Debug::NoLocking=1".into(),
        ];
        if self.machine != Machine::NATIVE {
            apt.args(options.iter().flat_map(|option| ["-o", option]));
        }
        apt
    }

    pub fn download(&self, package: &str, folder: &Path) -> anyhow::Result<PathBuf> {
        output(self.apt("apt-get").args(["download", package]).current_dir(folder))
            .with_context(|| format!("cannot download {package}; try `apt-get update`"))?;
        Ok(fs::read_dir(folder)?.next().context("apt-get downloaded nothing")??.path())
    }

    /// The static build, which would displace a host's own if it were installed.
    pub fn busybox(&self) -> anyhow::Result<PathBuf> {
        let program = self.cache.join("busybox");
        if !program.exists() {
            let scratch = tempfile::tempdir_in(&self.cache)?;
            let file = self.download("busybox-static", scratch.path())?;
            let line = "dpkg-deb --extract \"$1\" . && mv \"$(find . -type f -path '*bin/busybox')\" \"$2\"";
            shell(line, scratch.path(), &[&file, &program])?;
        }
        Ok(program)
    }

    /// The guest's root folder. On this machine's architecture, that is the host's.
    pub fn root(&self, is_short: bool) -> anyhow::Result<PathBuf> {
        if self.machine == Machine::NATIVE {
            return Ok("/".into());
        }
        let (whole, short) = (self.cache.join("root"), self.cache.join("short-root"));
        let root = if is_short && !whole.exists() { short } else { whole };
        if !root.exists() {
            let packages = [FOR_SHORT_FORM, if is_short { "" } else { FOR_THE_REST }].join(" ");
            let mut apt = self.apt("apt-get");
            output(
                apt.args(["install", "--yes", "--download-only", "--no-install-recommends"])
                    .args(packages.split_whitespace()),
            )?;
            let unpack = "rm -rf partial && mkdir partial && cd partial
                for folder in bin sbin lib; do mkdir -p usr/$folder && ln -s usr/$folder $folder; done
                for file in ../apt/archives/*.deb; do dpkg-deb --fsys-tarfile \"$file\" | tar -x --keep-directory-symlink; done";
            shell(&format!("{unpack}\n{FINISH}\nmv ../partial \"$1\""), &self.cache, &[&root])?;
        }
        Ok(root)
    }
}
