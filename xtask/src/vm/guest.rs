//! One boot: the initial file system, QEMU, and what the console says.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, bail, ensure};

use super::{builds::Builds, kernel::Kernel};
use crate::{machine::Machine, tools::shell};

/// Software emulation, which every machine allows, and no network.
const MACHINE: &str = "-accel tcg -m 2048 -nic none -nodefaults -display none -serial stdio -no-reboot";
/// With `norandmaps`, QEMU translates each program once and not at every start. A host that pauses would alarm the
/// watchdogs.
const BOOT_LINE: &str = "quiet panic=-1 oops=panic norandmaps mitigations=off init_on_alloc=0 \
                         cryptomgr.notests nowatchdog tsc=reliable no_timer_check rcupdate.rcu_cpu_stall_suppress=1";
const TEST_LIMIT: Duration = Duration::from_secs(1200);
const POLL: Duration = Duration::from_millis(50);
/// The bit among the kernel's taints that says that it has printed a warning.
const WARNED: u64 = 1 << 9;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cpus {
    /// The clock counts instructions, so to the tests the guest is no slow machine, and a busy host takes no time from it.
    One,
    /// With the host's clock. When it counts instructions, QEMU 7 lets one CPU starve the other.
    Two,
}

pub struct Guest<'a> {
    pub machine: Machine,
    pub root: &'a Path,
    pub cpus: Cpus,
    pub kernel: &'a Kernel,
    pub busybox: &'a Path,
    pub tests_program: &'a Path,
    /// To be seen in the guest even if they are under /tmp.
    pub folders: &'a [PathBuf],
}

#[derive(PartialEq, Eq)]
pub enum Verdict {
    Passed,
    /// What it needs.
    Skipped(String),
    /// What it said.
    Failed(String),
}

pub struct Outcome {
    pub test: String,
    pub verdict: Verdict,
}

pub fn emulator(machine: Machine) -> String {
    format!("qemu-system-{}", machine.name())
}

struct Qemu(Child);

impl Drop for Qemu {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

impl Guest<'_> {
    pub fn run(&self, tests: &[String], builds: &Builds) -> anyhow::Result<Vec<Outcome>> {
        let exchange = self.kernel.folder.join(if self.cpus == Cpus::One { "one-cpu" } else { "two-cpus" });
        self.prepare(&exchange, tests)?;
        let mut qemu = self.boot(&exchange)?;
        let (console, (sender, lines)) = (qemu.0.stdout.take().context("no console")?, mpsc::channel());
        thread::spawn(move || {
            BufReader::new(console).split(b'\n').map_while(Result::ok).try_for_each(|line| sender.send(line))
        });

        let (mut log, mut outcomes) = (File::create(exchange.join("console"))?, Vec::<Outcome>::new());
        // Silence is counted in polls, so that a pause of the whole host is none.
        let (mut began, mut silence, mut doing) = (Instant::now(), Duration::ZERO, "the boot".to_owned());
        loop {
            builds.serve(&exchange.join("builds"))?;
            let line = match lines.recv_timeout(POLL) {
                Ok(line) => String::from_utf8_lossy(&line).into_owned(),
                Err(RecvTimeoutError::Disconnected) => {
                    bail!("the guest died in {doing}:\n{}", last_lines(&exchange.join("console")))
                }
                Err(RecvTimeoutError::Timeout) => {
                    silence += POLL;
                    ensure!(silence < TEST_LIMIT + TEST_LIMIT / 4, "the guest hangs in {doing}");
                    continue;
                }
            };
            writeln!(log, "{line}")?;
            match line.split_whitespace().skip_while(|word| !word.starts_with('@')).collect::<Vec<_>>()[..] {
                ["@began", test] => (began, silence, doing) = (Instant::now(), Duration::ZERO, test.into()),
                ["@ended", test, status] => {
                    let said = exchange.join(format!("{test}.log"));
                    let verdict = judge(&said, status);
                    let word = match verdict {
                        Verdict::Passed => "ok",
                        Verdict::Skipped(_) => "skipped",
                        Verdict::Failed(_) => "FAILED",
                    };
                    println!("{:24} {word:7} {:4} s  {test}", self.kernel.release, began.elapsed().as_secs());
                    for figure in fs::read_to_string(&said).unwrap_or_default().split("FIGURE").skip(1) {
                        println!("{:24} {}", self.kernel.release, figure.lines().next().unwrap_or_default());
                    }
                    outcomes.push(Outcome { test: test.into(), verdict });
                }
                ["@done", taints] => {
                    ensure!(taints.parse::<u64>()? & WARNED == 0, "the kernel printed a warning on its console");
                    ensure!(
                        outcomes.len() == tests.len(),
                        "only {} of {} tests were heard from",
                        outcomes.len(),
                        tests.len()
                    );
                    return Ok(outcomes);
                }
                _ => {}
            }
        }
    }

    fn prepare(&self, exchange: &Path, tests: &[String]) -> anyhow::Result<()> {
        _ = fs::remove_dir_all(exchange);
        fs::create_dir_all(exchange.join("builds"))?;
        fs::write(exchange.join("tests"), tests.join("\n"))?;
        let quoted = |text: &str| format!("'{}'", text.replace('\'', r"'\''"));
        let (program, path) =
            (self.tests_program.to_string_lossy(), std::env::var("PATH")? + ":/usr/local/bin:/usr/bin:/usr/sbin:/sbin");
        let settings = format!("TESTS={}\nLIMIT={}\nPATH={}\n", quoted(&program), TEST_LIMIT.as_secs(), quoted(&path));
        fs::write(exchange.join("settings"), settings)?;

        let files = tempfile::tempdir()?;
        let folders: String = self.folders.iter().map(|folder| format!("{}\n", folder.display())).collect();
        let (init, tests, root) = (include_str!("init.sh"), include_str!("tests.sh"), &*self.root.to_string_lossy());
        for (name, text) in [("init", init), ("tests.sh", tests), ("folders", &folders), ("root-folder", root)] {
            fs::write(files.path().join(name), text)?;
            fs::set_permissions(files.path().join(name), fs::Permissions::from_mode(0o755))?;
        }
        shell(
            "cp \"$1\" busybox && cp -r \"$2/modules\" . && find . | cpio -o -H newc > \"$2/initrd\"",
            files.path(),
            &[self.busybox, &self.kernel.folder],
        )
        .map(drop)
    }

    fn boot(&self, exchange: &Path) -> anyhow::Result<Qemu> {
        let exchange = exchange.to_string_lossy().replace(',', ",,");
        // QEMU's own way of signing pointers is much quicker than Arm's, and its vector units are slow to emulate.
        let (processor, console) = match self.machine {
            Machine::X86_64 => ("-cpu qemu64,+rdrand", "ttyS0"),
            Machine::Aarch64 => ("-machine virt -cpu max,pauth-impdef=on,sve=off,sme=off,pmu=off", "ttyAMA0"),
        };
        let mut command = Command::new(emulator(self.machine));
        command.args(MACHINE.split(' ').chain(processor.split(' '))).args(["-kernel", "vmlinuz", "-initrd", "initrd"]);
        command.args(["-append", &format!("console={console} {BOOT_LINE}")]);
        command.args(if self.cpus == Cpus::One { ["-icount", "shift=1"] } else { ["-smp", "2"] });
        command.args(["-virtfs", "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap"]);
        command.args(["-virtfs", &format!("local,path={exchange},mount_tag=exchange,security_model=none")]);
        command.current_dir(&self.kernel.folder).stdin(Stdio::null()).stdout(Stdio::piped());
        Ok(Qemu(command.spawn().context("cannot start QEMU")?))
    }
}

fn judge(log: &Path, status: &str) -> Verdict {
    let said = String::from_utf8_lossy(&fs::read(log).unwrap_or_default()).into_owned();
    let lack = said.lines().find_map(|line| line.split_once("SKIPPED ")?.1.split_once(": needs "));
    match lack {
        _ if status != "0" || !said.contains(" 1 passed") => {
            Verdict::Failed(format!("{}    (status {status})", last_lines(log)))
        }
        Some((_, lack)) => Verdict::Skipped(lack.into()),
        None => Verdict::Passed,
    }
}

fn last_lines(file: &Path) -> String {
    let text = String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).into_owned();
    let lines: Vec<&str> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    lines[lines.len().saturating_sub(30)..].iter().map(|line| format!("    {line:.500}\n")).collect()
}
