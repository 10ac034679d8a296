//! Loading the BPF object, and attaching its programs.

use std::{
    any::Any,
    fs,
    io::Read,
    os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
};

use aya::{
    Btf, Ebpf, EbpfLoader, VerifierLogLevel,
    maps::{Map as AnyMap, MapData, RingBuf},
    programs::{BtfTracePoint, Iter, KProbe, PerfEvent, Program, ProgramError, RawTracePoint, UProbe},
};
use dawdle_perf::Event;
use zerocopy::IntoBytes;

use super::{
    abi,
    map::Map,
    sleepable::{self, Sleepable},
};
use crate::{
    error::Error,
    probes::program::{Parts, ProbeProgram},
};

#[cfg(target_arch = "x86_64")]
static OBJECT: &[u8] = aya::include_bytes_aligned!("x86_64.bpf.o");
#[cfg(target_arch = "aarch64")]
static OBJECT: &[u8] = aya::include_bytes_aligned!("aarch64.bpf.o");

/// In this order, no wait is begun whose end goes unseen.
const WAIT_HOOKS: [(&str, &str); 3] =
    [("resumed", "sched_exit_tp"), ("waking", "sched_waking"), ("switched", "sched_switch")];
/// In this order, no arrival is noted whose read goes unseen.
const SOCKET_HOOKS: [(&str, &str); 3] =
    [("bytes_written", "sock_send_length"), ("bytes_read", "sock_recv_length"), ("bytes_arrived", "sk_data_ready")];

const TIMER_HOOK: &str = "timer_expired";

/// Everything is detached when this is dropped, or when the process dies.
pub struct Programs {
    object: Ebpf,
    types: Btf,
    exit_hook: Option<Sleepable>,
    /// Of the hooks for waits, in their order. Dropping one takes its hook off.
    wait_links: Vec<Box<dyn Any>>,
    needs_kprobe: bool,
    /// What the maps take, by the kernel's account.
    pub map_bytes: u64,
    pub possible_cpus: usize,
}

impl Programs {
    pub fn load(settings: &abi::Settings, sizes: &[(&str, usize)]) -> Result<Programs, Error> {
        let possible_cpus = aya::util::nr_cpus().map_err(|(_, error)| Error::kernel("count the CPUs")(error))?;
        let mut loader = EbpfLoader::new();
        loader.allow_unsupported_maps().verifier_log_level(VerifierLogLevel::DEBUG);
        loader.override_global("settings", settings.as_bytes(), true);
        loader.map_max_entries("scratches", possible_cpus as u32 * abi::size::SLOT_COUNT as u32);
        loader.map_max_entries("clocks", possible_cpus as u32).map_max_entries("alarms", possible_cpus as u32);
        loader.map_max_entries("socket_copies", 2 * possible_cpus as u32);
        for &(map, entries) in sizes {
            loader.map_max_entries(map, entries as u32);
        }
        let object = loader.load(OBJECT).map_err(Error::kernel("create the BPF maps"))?;
        // The loader has a copy of the kernel's types that it does not lend. One at a time keeps the peak low.
        drop(loader);
        let types = Btf::from_sys_fs().map_err(Error::kernel("read the kernel's types"))?;
        let map_bytes = object.maps().filter_map(|(_, map)| fd_info(data(map)?.fd().as_fd(), "memlock")).sum();
        Ok(Programs {
            object,
            types,
            exit_hook: None,
            wait_links: Vec::new(),
            needs_kprobe: false,
            map_bytes,
            possible_cpus,
        })
    }

    pub fn take_map(&mut self, name: &str) -> Result<Map, Error> {
        let (data, copies) = match self.object.take_map(name) {
            Some(AnyMap::PerCpuArray(data)) => (data, self.possible_cpus),
            Some(
                AnyMap::Array(data)
                | AnyMap::HashMap(data)
                | AnyMap::LruHashMap(data)
                | AnyMap::PerfEventArray(data)
                | AnyMap::ArrayOfMaps(data),
            ) => (data, 1),
            _ => unreachable!("the BPF object has no plain map called {name}"),
        };
        Map::new(data, copies).map_err(Error::kernel(format!("inspect the BPF map {name}")))
    }

    pub fn take_ring(&mut self, name: &str) -> Result<RingBuf<MapData>, Error> {
        let map =
            self.object.take_map(name).unwrap_or_else(|| unreachable!("the BPF object has no ring called {name}"));
        map.try_into().map_err(Error::kernel(format!("map the BPF ring {name}")))
    }

    pub fn attach_ticks<'a>(&mut self, mut clocks: impl Iterator<Item = &'a Event>) -> Result<(), Error> {
        let program: &mut PerfEvent = program(&mut self.object, "tick");
        program.load().map_err(Error::kernel("load the BPF program for ticks"))?;
        clocks.try_for_each(|clock| self.attach_tick(clock)).map_err(Error::kernel("attach to the CPU clocks"))?;
        self.attach(TIMER_HOOK, "hrtimer_expire_exit").map_err(Error::kernel("attach to hrtimer_expire_exit"))
    }

    pub fn attach_tick(&mut self, clock: &Event) -> std::io::Result<()> {
        clock.attach(program::<PerfEvent>(&mut self.object, "tick").fd().map_err(std::io::Error::other)?.as_fd())
    }

    /// The hooks that follow threads through their lives. Without `walks_exits`, no exit or exec costs a walk, and
    /// events in the middle of one have no user stack.
    pub fn attach_lives(&mut self, walks_exits: bool) -> Result<(), Error> {
        self.attach("forked", "task_newtask").map_err(Error::kernel("attach to task_newtask"))?;
        if walks_exits {
            let exit_stack: &mut RawTracePoint = program(&mut self.object, "exit_stack");
            exit_stack
                .load()
                .and_then(|()| exit_stack.attach("sched_process_exit"))
                .map_err(Error::kernel("attach to sched_process_exit"))?;
            // Kernels before 6.10 lack it, and samples in the middle of an exec then have no user stack.
            _ = exit_stack.attach("sched_prepare_exec");
        }
        let iterator: &mut Iter = program(&mut self.object, "each_task");
        iterator.load("task", &self.types).map_err(Error::kernel("load the BPF task iterator"))
    }

    pub fn load_waits(&mut self) -> Result<(), Error> {
        for (name, tracepoint) in WAIT_HOOKS {
            match program::<BtfTracePoint>(&mut self.object, name).load(tracepoint, &self.types) {
                Err(ProgramError::Btf(_)) if name == WAIT_HOOKS[0].0 => {
                    self.needs_kprobe = true;
                    program::<KProbe>(&mut self.object, "resumed_kprobe").load().map_err(|_| Error::NoHookForWaits)?;
                }
                loaded => loaded.map_err(Error::kernel(format!("load the BPF program for {tracepoint}")))?,
            }
        }
        Ok(())
    }

    pub fn attach_waits(&mut self) -> Result<(), Error> {
        for (name, tracepoint) in WAIT_HOOKS.into_iter().skip(self.wait_links.len()) {
            let link: Box<dyn Any> = if self.needs_kprobe && self.wait_links.is_empty() {
                let probe: &mut KProbe = program(&mut self.object, "resumed_kprobe");
                // The compiler usually leaves the function under another name.
                let id =
                    ["finish_task_switch.isra.0", "finish_task_switch"].iter().find_map(|at| probe.attach(at, 0).ok());
                Box::new(id.and_then(|id| probe.take_link(id).ok()).ok_or(Error::NoHookForWaits)?)
            } else {
                let hook: &mut BtfTracePoint = program(&mut self.object, name);
                let link = hook.attach().and_then(|id| hook.take_link(id));
                Box::new(link.map_err(Error::kernel(format!("attach to {tracepoint}")))?)
            };
            self.wait_links.push(link);
        }
        Ok(())
    }

    /// Whoever is waiting when they are attached again has to be looked at anew.
    pub fn detach_waits(&mut self) {
        self.wait_links.drain(..).rev().for_each(drop);
    }

    pub fn load_uprobe(&mut self, name: &str, doing: &'static str) -> Result<OwnedFd, Error> {
        let uprobe: &mut UProbe = program(&mut self.object, name);
        let loaded = uprobe.load().and_then(|()| uprobe.fd()).map_err(Error::kernel(doing))?;
        loaded.as_fd().try_clone_to_owned().map_err(Error::kernel(doing))
    }

    pub fn load_probed(&mut self) -> Result<ProbeProgram, Error> {
        let program = self.load_uprobe("probed", "load the BPF program for probes, which needs Linux 6.0")?;
        let hits = self.take_ring("hits")?;
        let [sites, site_numbers, lost_hits] = ["sites", "site_numbers", "lost_hits"].map(|name| self.take_map(name));
        Ok(ProbeProgram {
            parts: Parts { program, sites: sites?, site_numbers: site_numbers? },
            hits,
            lost_hits: lost_hits?,
        })
    }

    pub fn load_decrypted(&mut self) -> Result<Parts, Error> {
        let program = self.load_uprobe("decrypted", "load the BPF program for TLS")?;
        Ok(Parts { program, sites: self.take_map("tls_sites")?, site_numbers: self.take_map("tls_site_numbers")? })
    }

    /// Call it after [`Programs::attach_waits`], if that is called, and before any map is taken. True if the hook may
    /// wait for pages.
    pub fn attach_deferral(&mut self, has_waits: bool) -> Result<bool, Error> {
        // These tell when the kernel may skip the hook, which those without sched_exit_tp never do.
        if !has_waits {
            match self.attach("resumed", "sched_exit_tp") {
                Err(ProgramError::Btf(_)) => {}
                attached => {
                    attached
                        .and_then(|()| self.attach("switched", "sched_switch"))
                        .map_err(Error::kernel("attach to the scheduler"))?;
                }
            }
        }
        let fd = |(name, map): (&str, &AnyMap)| Some((name.to_owned(), data(map)?.fd().as_fd().as_raw_fd()));
        let maps: Vec<_> = self.object.maps().filter_map(fd).collect();
        self.exit_hook = Sleepable::attach(OBJECT, &maps, &self.types).ok();
        if self.exit_hook.is_none() {
            self.attach(sleepable::PROGRAM, sleepable::TRACEPOINT).map_err(Error::kernel("attach to sys_exit"))?;
        }
        Ok(self.exit_hook.is_some())
    }

    /// Their hooks run for every socket on the machine. False if the kernel has none, and so tells of no arrivals.
    pub fn attach_sockets(&mut self, reads_payloads: bool) -> Result<bool, Error> {
        for (name, tracepoint) in &SOCKET_HOOKS[usize::from(!reads_payloads)..] {
            match self.attach(name, tracepoint) {
                Err(ProgramError::Btf(_)) if reads_payloads => {
                    return self
                        .attach("call_ended", "sys_exit")
                        .map(|()| false)
                        .map_err(Error::kernel("attach to sys_exit"));
                }
                Err(ProgramError::Btf(_)) => return Ok(false),
                attached => attached.map_err(Error::kernel(format!("attach to {tracepoint}")))?,
            }
        }
        Ok(true)
    }

    /// Frees what only attaching needs.
    pub fn finish_attaching(&mut self) {
        self.types = Btf::new();
    }

    /// Runs the task iterator once, and returns what it wrote.
    pub fn iterate(&mut self) -> Result<Vec<u8>, Error> {
        const DOING: &str = "list the threads";
        let iterator: &mut Iter = program(&mut self.object, "each_task");
        let link = iterator.attach().and_then(|id| iterator.take_link(id)).map_err(Error::kernel(DOING))?;
        let (mut file, mut written) = (link.into_file().map_err(Error::kernel(DOING))?, Vec::new());
        loop {
            match file.read_to_end(&mut written) {
                // The kernel pauses after a million tasks that write nothing.
                Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => {}
                done => return done.map(|_| written).map_err(Error::kernel(DOING)),
            }
        }
    }

    /// How often the kernel did not run a program because that program was already running on the CPU. Nothing is
    /// lost when that happens to the hook on `sys_exit` or the one on timers.
    pub fn recursion_misses(&self) -> u64 {
        let programs = self.object.programs().filter(|&(name, _)| ![sleepable::PROGRAM, TIMER_HOOK].contains(&name));
        programs.filter_map(|(_, program)| fd_info(program.fd().ok()?.as_fd(), "recursion_misses")).sum()
    }

    fn attach(&mut self, name: &str, tracepoint: &str) -> Result<(), ProgramError> {
        let program: &mut BtfTracePoint = program(&mut self.object, name);
        program.load(tracepoint, &self.types)?;
        program.attach().map(drop)
    }
}

fn program<'a, P>(object: &'a mut Ebpf, name: &str) -> &'a mut P
where
    &'a mut P: TryFrom<&'a mut Program>,
{
    let program = object.program_mut(name).and_then(|program| program.try_into().ok());
    program.unwrap_or_else(|| unreachable!("the BPF object has no program {name} of that type"))
}

fn data(map: &AnyMap) -> Option<&aya::maps::MapData> {
    match map {
        AnyMap::Array(data)
        | AnyMap::PerCpuArray(data)
        | AnyMap::HashMap(data)
        | AnyMap::LruHashMap(data)
        | AnyMap::PerfEventArray(data)
        | AnyMap::ArrayOfMaps(data)
        | AnyMap::RingBuf(data)
        | AnyMap::SkStorage(data)
        | AnyMap::Unsupported(data) => Some(data),
        _ => None,
    }
}

fn fd_info(fd: BorrowedFd<'_>, key: &str) -> Option<u64> {
    let info = fs::read_to_string(format!("/proc/self/fdinfo/{}", fd.as_raw_fd())).ok()?;
    info.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':')?.trim().parse().ok())
}
