//! The Debian package. Its fixed parts are in `packaging/debian`.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Context;

use super::{
    build::{SONAME, VERSION, watch},
    notices,
};
use crate::{
    machine::Machine,
    tools::{find, output, shell},
};

const DOCS: &str = "usr/share/doc/dawdle";
/// From the repository to the package.
const COPIED: [(&str, &str); 9] = [
    ("include/dawdle.h", "usr/include/dawdle.h"),
    ("packaging/systemd/dawdle-agent.service", "usr/lib/systemd/system/dawdle-agent.service"),
    ("packaging/agent.toml", "etc/dawdle/agent.toml"),
    ("README.md", "usr/share/doc/dawdle/README.md"),
    ("packaging/debian/conffiles", "DEBIAN/conffiles"),
    ("packaging/debian/triggers", "DEBIAN/triggers"),
    ("packaging/debian/postinst", "DEBIAN/postinst"),
    ("packaging/debian/prerm", "DEBIAN/prerm"),
    ("packaging/debian/postrm", "DEBIAN/postrm"),
];
/// From dawdle's arguments to the package.
const PRINTED: [(&str, &str); 4] = [
    ("man", "usr/share/man/man1/dawdle.1"),
    ("completions bash", "usr/share/bash-completion/completions/dawdle"),
    ("completions zsh", "usr/share/zsh/vendor-completions/_dawdle"),
    ("completions fish", "usr/share/fish/vendor_completions.d/dawdle.fish"),
];

pub fn build(machine: Machine, root: &Path, binary: &Path, libraries: &Path, dist: &Path) -> anyhow::Result<PathBuf> {
    let stage = tempfile::tempdir()?;
    let stage = stage.path();
    let put = |place: &str, contents: &[u8]| {
        let file = stage.join(place);
        fs::create_dir_all(file.parent().unwrap_or(stage)).and_then(|()| fs::write(&file, contents))
    };
    let read = |name: &str| fs::read_to_string(root.join(name)).with_context(|| format!("cannot read {name}"));
    let (architecture, c_library) = (machine.debian_name(), super::c_library(machine));
    let (lib, strip) = (format!("usr/lib/{}-linux-gnu", machine.name()), machine.tool("strip"));
    let notice = read(&format!("packaging/debian/copyright-{c_library}"))?;
    let fields = [
        ("@VERSION@", VERSION),
        ("@ARCHITECTURE@", architecture),
        ("@MACHINE@", machine.name()),
        ("@C_LIBRARY@", notice.trim_end()),
    ];
    let filled = |name: &str| {
        let text = read(&format!("packaging/debian/{name}"))?;
        anyhow::Ok(fields.iter().fold(text, |text, (field, value)| text.replace(field, value)))
    };

    put("usr/bin/dawdle", &fs::read(binary)?)?;
    for (source, place) in COPIED {
        put(place, read(source)?.as_bytes())?;
    }
    for (arguments, place) in PRINTED {
        put(place, output(machine.run(binary)?.args(arguments.split(' ')))?.as_bytes())?;
    }
    put(&format!("{lib}/pkgconfig/dawdle.pc"), filled("dawdle.pc")?.as_bytes())?;
    put(&format!("{DOCS}/copyright"), (filled("copyright")? + &read("LICENSE-MIT")?).as_bytes())?;
    put(&format!("{DOCS}/third-party"), notices::of_crates(root, &machine.target(c_library))?.as_bytes())?;
    put("DEBIAN/shlibs", format!("{} dawdle (>= {VERSION})\n", SONAME.replace(".so.", " ")).as_bytes())?;
    let finish = format!(
        "cp -r \"$1/docs\" {DOCS}
         gzip -9n usr/share/man/man1/* {DOCS}/third-party
         {strip} --strip-debug \"$2/libdawdle.so\" -o {lib}/{SONAME}
         ln -s {SONAME} {lib}/libdawdle.so
         {strip} --strip-debug -D -R .llvmbc -R .llvmcmd \"$2/libdawdle.a\" -o {lib}/libdawdle.a
         find usr -type f | sort | xargs md5sum > DEBIAN/md5sums
         du -sk --apparent-size . | cut -f 1"
    );
    let size = shell(&finish, stage, &[root, libraries])?;
    let depends = dependencies(&stage.join(&lib).join(SONAME))?;
    put("DEBIAN/control", filled("control")?.replace("@SIZE@", size.trim()).replace("@DEPENDS@", &depends).as_bytes())?;

    let package = dist.join(format!("dawdle_{VERSION}_{architecture}.deb"));
    let pack = "chmod -R a-x,u=rwX,go=rX . && chmod 755 usr/bin/dawdle DEBIAN/p* && dpkg-deb --root-owner-group --build . \"$1\"";
    shell(pack, stage, &[&package])?;
    Ok(package)
}

/// The packages that a shared library needs, by the newest of glibc's versions that it names.
fn dependencies(library: &Path) -> anyhow::Result<String> {
    let line = r#"readelf --version-info "$1" | grep -o 'GLIBC_[0-9][0-9.]*' | sort -V | tail -1 | cut -d _ -f 2"#;
    Ok(format!("libc6 (>= {}), libgcc-s1", shell(line, Path::new("/"), &[library])?.trim()))
}

/// Installs the package in a copy of a minimal Debian, and uses it there. Mounts and processes end with the check.
pub fn check(root: &Path, package: &Path, scratch: &Path) -> anyhow::Result<()> {
    find("debootstrap", "apt install debootstrap")?;
    fs::create_dir_all(scratch)?;
    let script = "
        if [ ! -d debian ]; then
            rm -rf partial
            debootstrap --variant=minbase --include=gcc,libc6-dev,pkgconf,mandoc bookworm partial > debootstrap.log
            umount -qR partial/proc partial/sys partial/dev || true
            mv partial debian
        fi
        rm -rf copy && cp -a debian copy
        cp \"$1\" copy/tmp/dawdle.deb
        cp \"$2\"/packaging/check/* copy/tmp
        mount --bind copy copy && mount -t proc proc copy/proc && mount -t sysfs -o ro sysfs copy/sys
        exec env -i PATH=/usr/bin:/usr/sbin chroot copy sh /tmp/deb.sh";
    let mut command = Command::new("unshare");
    command.args(["--mount", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-ec", script, "sh"]);
    watch(command.args([package, root]).current_dir(scratch).env("PATH", std::env::var("PATH")? + ":/usr/sbin"))?;
    println!("ok: the package installs, profiles and goes again in a clean root");
    Ok(fs::remove_dir_all(scratch.join("copy"))?)
}
