//! A program samples its own thread or process, or another of its user's, with no privileges and no recorder.
//!
//! The kernel writes samples to a ring. The program [drains](Sampler::drain) it when it likes, or when told that a
//! batch is ready: by [`Sampler::wait`], by polling the sampler's descriptor, or by a [signal](Delivery::Signal).
//!
//! ```
//! use dawdle::sampling::{Options, Target};
//!
//! # if Options::new(Target::Thread).start().is_err() && std::env::var("CI").is_err() {
//! #     return Ok(eprintln!("SKIPPED: needs kernel.perf_event_paranoid of 2 or less"));
//! # }
//! let sampler = Options::new(Target::Thread).start()?;
//! while sampler.counts().events < 50_000_000 {
//!     // Work, for 50 ms of CPU time.
//!     (0..100_000).for_each(|number| _ = std::hint::black_box(number));
//! }
//! sampler.stop();
//! let count = sampler.drain(|sample| println!("{:#x} {:?}", sample.address, sample.level));
//! assert!(count > 0);
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! This module exists only on x86-64 and AArch64 Linux.

mod abi;
mod build_id;
mod c_api;
mod error;
mod events;
mod file;
mod histogram;
mod options;
mod procfs;
mod refusal;
mod relay;
mod ring;
mod sample;
mod sampler;
mod shared;
mod system;

pub use histogram::Histogram;
pub use options::{Delivery, Event, Options, Target};
pub use procfs::Mapping;
pub use sample::{Level, Sample};
pub use sampler::{Counts, Sampler};
