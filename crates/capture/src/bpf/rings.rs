//! Each CPU's rings, merged into one stream in time order.

use std::{
    io,
    os::fd::{AsFd, AsRawFd, BorrowedFd},
};

use aya::maps::{Map as AnyMap, MapData, MapType, RingBuf};
use dawdle_events::Input;
use dawdle_perf::{Attr, Event, Record, Ring, Sample, Scope, Stamp};

use super::{
    abi,
    backlog::{Backlog, Running},
    decode::Decoder,
    map::Map,
};
use crate::{
    error::Error,
    machine::ring_size::{KB, MB, SMALLEST_RING, share},
    settings::Settings,
};

/// The bytes of all CPUs' rings for events, and the least and the most for one.
pub const EVENT_RINGS: [usize; 3] = [32 * MB, 256 * KB, 2 * MB];
const SHORTEST_MAPPING: usize = 104;
/// Up to this rate, a continuous recording has rings of a quarter of the size.
const LOW_RATE_HZ: u32 = 250;

/// What the rings of every CPU are made from.
#[derive(Clone, Copy)]
struct Sizing {
    cpu_count: usize,
    /// Each ring is halved this many times.
    shrink: u32,
    is_continuous: bool,
}

struct Cpu {
    number: u32,
    events: Ring,
    copies: Ring,
    transfers: Ring,
    side_band: Ring,
    /// That ring was found full, and one record stands for its loss until the kernel tells how many it was.
    is_owed_count: bool,
}

pub struct Rings {
    cpus: Vec<Cpu>,
    sizing: Sizing,
    /// That of the hook on `sys_exit`, for all CPUs.
    deferred: RingBuf<MapData>,
    code_copies: RingBuf<MapData>,
    /// The place for a ring that takes what those of the CPUs have no room for; that ring, and its size.
    overflow_place: Map,
    overflow: Option<(RingBuf<MapData>, usize)>,
    /// Read from those two.
    shared_bytes: u64,
    held: Backlog,
    pub lost_side_band: u64,
}

impl Cpu {
    fn hand_over(&self, maps: &[Map; 3]) -> io::Result<()> {
        let mut pairs = maps.iter().zip([&self.events, &self.copies, &self.transfers]);
        pairs.try_for_each(|(map, ring)| map.set(&self.number, &ring.as_fd().as_raw_fd()))
    }

    fn open(cpu: u32, sizing: Sizing) -> io::Result<Cpu> {
        let size = |[total, least, most]: [usize; 3]| {
            (share(total, sizing.cpu_count, least, most) >> sizing.shrink).max(SMALLEST_RING)
        };
        let ring = |attr: Attr, bytes: usize, is_urgent: bool| {
            let attr = attr.waking_after(if is_urgent && !sizing.is_continuous { 1 } else { bytes / 4 });
            Ring::new(Event::open(attr, Scope::Everyone, cpu)?, bytes)
        };
        Ok(Cpu {
            number: cpu,
            events: ring(Attr::bpf_output(), size(EVENT_RINGS), false)?,
            // A copy means that the tables lack something.
            copies: ring(Attr::bpf_output(), size([32 * MB, 512 * KB, 8 * MB]), true)?,
            transfers: ring(Attr::bpf_output(), size([32 * MB, 256 * KB, 4 * MB]), false)?,
            // Ten thousand threads that exit at once take half a megabyte.
            side_band: ring(Attr::side_band(), size([8 * MB, 64 * KB, MB]), true)?,
            is_owed_count: false,
        })
    }
}

impl Rings {
    pub fn open(
        online: &[u32],
        maps: &[Map; 3],
        [deferred, code_copies]: [RingBuf<MapData>; 2],
        overflow_place: Map,
        decoder: Decoder,
        settings: &Settings,
    ) -> Result<Rings, Error> {
        let least = if settings.is_continuous && settings.frequency_hz <= LOW_RATE_HZ { 2 } else { 0 };
        let open_all = |shrink| {
            let sizing = Sizing { cpu_count: online.len(), shrink, is_continuous: settings.is_continuous };
            online.iter().map(|&cpu| Cpu::open(cpu, sizing)).collect::<io::Result<Vec<_>>>().map(|cpus| (cpus, sizing))
        };
        // Without CAP_IPC_LOCK, the rings have to fit in RLIMIT_MEMLOCK.
        let opened = (least + 1..=7).fold(open_all(least), |opened, shrink| opened.or_else(|_| open_all(shrink)));
        let (cpus, sizing) = opened.map_err(Error::kernel("open the perf rings"))?;
        cpus.iter().try_for_each(|cpu| cpu.hand_over(maps)).map_err(Error::kernel("hand the perf rings to BPF"))?;
        Ok(Rings {
            cpus,
            sizing,
            deferred,
            code_copies,
            overflow_place,
            overflow: None,
            shared_bytes: 0,
            held: Backlog::new(decoder),
            lost_side_band: 0,
        })
    }

    /// Gives a CPU that has come online new rings, and hands them to the programs through their maps.
    pub fn renew(&mut self, number: u32, maps: &[Map; 3]) -> io::Result<()> {
        let cpu = Cpu::open(number, self.sizing)?;
        cpu.hand_over(maps)?;
        self.read();
        self.cpus.retain(|old| old.number != number);
        self.cpus.push(cpu);
        Ok(())
    }

    /// Makes the ring for overflows at least this large.
    pub fn widen(&mut self, bytes: usize) -> io::Result<()> {
        if bytes > self.overflow_bytes() {
            let ring = RingBuf::try_from(AnyMap::RingBuf(Map::create(MapType::RingBuf, 0, 0, bytes)?));
            let ring = ring.map_err(io::Error::other)?;
            self.read();
            self.overflow_place.hold(&ring)?;
            self.read();
            self.overflow = Some((ring, bytes));
        }
        Ok(())
    }

    fn overflow_bytes(&self) -> usize {
        self.overflow.as_ref().map_or(0, |(_, bytes)| *bytes)
    }

    pub fn bytes(&self) -> u64 {
        (self.all().map(Ring::capacity).sum::<usize>() + self.overflow_bytes()) as u64
    }

    pub fn held(&self) -> usize {
        self.held.inputs.len()
    }

    pub fn bytes_read(&self) -> u64 {
        self.all().map(Ring::bytes_read).sum::<u64>() + self.shared_bytes
    }

    fn all(&self) -> impl Iterator<Item = &Ring> {
        self.cpus.iter().flat_map(|cpu| [&cpu.events, &cpu.copies, &cpu.transfers, &cpu.side_band])
    }

    pub fn fds(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.all().map(AsFd::as_fd).chain([self.deferred.as_fd(), self.code_copies.as_fd()])
    }

    /// Passes on what happened before `horizon`, a time that has passed: its causes are in some ring by now. True if something
    /// later has been seen that the tables are waiting for.
    pub fn drain(&mut self, horizon: u64, mut visit: impl FnMut(Input, Running)) -> bool {
        let (lost_before, mut held) = (self.lost_side_band, self.take_held());
        held.drain(horizon, |held| self.read_into(held), &mut visit);
        self.held = held;
        if self.lost_side_band > lost_before {
            visit(Input::SideBandLost { time: horizon }, Running::default());
        }
        self.held.take_urgency()
    }

    fn take_held(&mut self) -> Backlog {
        let empty = Backlog::new(self.held.decoder);
        std::mem::replace(&mut self.held, empty)
    }

    /// Makes room in the rings, and passes nothing on.
    pub fn read(&mut self) {
        let mut held = self.take_held();
        self.read_into(&mut held);
        self.held = held;
    }

    fn read_into(&mut self, held: &mut Backlog) {
        let (output, side_band) = (Attr::bpf_output().layout(), Attr::side_band().layout());
        let read = |ring: &mut Ring, held: &mut Backlog, add: fn(&mut Backlog, &[u8])| {
            ring.drain(|record| {
                if let Some((_, Record::Sample(Sample { raw, .. }))) = output.parse(record) {
                    add(held, raw);
                }
            })
        };
        // An event is written after the pages of its copy, so it has to be read before them.
        self.cpus.iter_mut().for_each(|cpu| _ = read(&mut cpu.events, held, Backlog::add_event));
        for ring in self.overflow.iter_mut().map(|(ring, _)| ring).chain([&mut self.deferred]) {
            while let Some(record) = ring.next() {
                self.shared_bytes += record.len() as u64;
                if record.len() % 8 == abi::size::PAGE_MARK { held.add_page(&record) } else { held.add_event(&record) }
            }
        }
        for cpu in &mut self.cpus {
            read(&mut cpu.copies, held, Backlog::add_page);
            read(&mut cpu.transfers, held, Backlog::add_transfer);
            let room = cpu.side_band.drain(|record| match side_band.parse(record) {
                Some((_, Record::Lost(count))) => {
                    self.lost_side_band += count.saturating_sub(std::mem::take(&mut cpu.is_owed_count).into());
                }
                Some((Stamp { time: Some(time), .. }, record)) => {
                    let time = held.decoder.own_time(time);
                    let input = |(pid, change)| (Input::SideBand { time, pid, change }, Running::default());
                    held.inputs.extend(record.side_band().map(input));
                }
                _ => {}
            });
            // The kernel tells of a loss only with the next record that fits, which may never come.
            self.lost_side_band +=
                u64::from(room < SHORTEST_MAPPING && !std::mem::replace(&mut cpu.is_owed_count, true));
        }
        // These are written before the events that refer to them, and so have to be read after those.
        while let Some(record) = self.code_copies.next() {
            self.shared_bytes += record.len() as u64;
            held.has_new_code |= record.len() < size_of::<abi::CodeCopy>();
            held.inputs.extend(super::runtimes::code_copy(&record).map(|copy| (Input::Code(copy), Running::default())));
        }
        held.join_copies();
    }
}
