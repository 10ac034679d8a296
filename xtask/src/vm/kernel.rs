//! Debian's kernels.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, ensure};

use super::debian::Debian;
use crate::tools::{output, shell};

/// What it takes to mount the host's folders, in the order of loading. A kernel has some of them built in.
const MODULES: [&str; 10] = [
    "virtio_ring",
    "virtio",
    "virtio_pci_legacy_dev",
    "virtio_pci_modern_dev",
    "virtio_pci",
    "netfs",
    "fscache",
    "9pnet",
    "9pnet_virtio",
    "9p",
];

/// A folder with `vmlinuz`, and `modules` whose names sort in the order of loading.
pub struct Kernel {
    pub release: String,
    pub folder: PathBuf,
}

impl Kernel {
    /// `wanted` is a series such as 6.1, perhaps with a flavour as in 6.12-16k, or the path of a kernel's package.
    pub fn fetch(wanted: &str, debian: &Debian) -> anyhow::Result<Kernel> {
        let cache = &debian.cache;
        let file = wanted.ends_with(".deb").then(|| std::path::absolute(wanted)).transpose()?;
        let package = match &file {
            Some(file) => output(Command::new("dpkg-deb").arg("--field").arg(file).arg("Package"))?.trim().to_owned(),
            None => newest_of(wanted, debian)?,
        };
        let kernel =
            Kernel { release: package.trim_start_matches("linux-image-").into(), folder: cache.join(&package) };
        if !kernel.folder.exists() {
            let scratch = tempfile::tempdir_in(cache)?;
            let file = file.map_or_else(|| debian.download(&package, scratch.path()), Ok)?;
            unpack(&file, scratch.path()).with_context(|| format!("cannot unpack {package}"))?;
            fs::rename(scratch.path().join("kernel"), &kernel.folder)?;
        }
        Ok(kernel)
    }
}

fn newest_of(wanted: &str, debian: &Debian) -> anyhow::Result<String> {
    let (series, flavour) = wanted.split_at(wanted.find('-').unwrap_or(wanted.len()));
    let flavour = debian.machine.debian_name().to_owned() + flavour;
    let prefix = format!("linux-image-{series}.");
    let dependency = |meta: &str| {
        let listing = output(debian.apt("apt-cache").args(["depends", meta])).ok()?;
        listing.split_whitespace().find(|word| word.starts_with(&prefix)).map(str::to_owned)
    };
    dependency(&format!("linux-image-{series}-{flavour}"))
        .or_else(|| dependency(&format!("linux-image-{flavour}")))
        .with_context(|| {
            format!(
                "apt knows of no Linux {series}. Debian 12 has 6.1 and 6.12, after `apt-get update`; \
             elsewhere, give --kernel the path of a Debian linux-image .deb"
            )
        })
}

fn unpack(file: &Path, scratch: &Path) -> anyhow::Result<()> {
    shell(
        "mkdir -p all kernel/modules && dpkg-deb --fsys-tarfile \"$1\" | \
         tar -x -C all --transform 's,.*/,,' --wildcards '*/vmlinuz-*' '*/virtio*.ko*' '*/9p*.ko*' '*/fs/*.ko*' && \
         mv all/vmlinuz-* kernel/vmlinuz",
        scratch,
        &[file],
    )?;
    for (place, module) in MODULES.iter().enumerate() {
        let kept = format!("kernel/modules/{place}-{module}.ko");
        let line = format!(
            "for file in all/{module}.ko all/{module}.ko.xz; do [ ! -f $file ] || xz --decompress --force --stdout $file > {kept}; done"
        );
        shell(&line, scratch, &[])?;
    }
    ensure!(
        scratch.join("all").read_dir()?.flatten().any(|file| file.file_name().to_string_lossy().starts_with("9p.ko")),
        "it has no 9p, as the cloud flavour does not"
    );
    Ok(())
}
