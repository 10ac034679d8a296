//! What this machine allows, has and costs.

pub(crate) mod hotplug;
pub(crate) mod preflight;
pub(crate) mod priority;
pub(crate) mod ring_size;
pub(crate) mod throttling;
pub(crate) mod tick_cost;
