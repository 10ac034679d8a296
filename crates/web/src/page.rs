//! The page of one recording.

use std::io::{self, Write};

use dawdle_analysis::{
    Filter, Stats, View,
    words::losses::{self, Loss},
};
use serde::Serialize;

use crate::{
    about::About, diagnosis::Findings, events::Events, explained::Explained, requests::Requests, stacks::Stacks,
    thinning::Weights,
};

/// More would not stay smooth under a drag.
const MOST_EVENTS: u64 = 150_000;
/// Whatever they cost: a page of fewer would say little.
const FEWEST_EVENTS: u64 = 2000;

#[derive(Serialize)]
struct Payload<'a> {
    page: &'static str,
    about: &'a About,
    stats: &'a Stats,
    losses: &'a [Loss],
    findings: &'a Findings,
    command: &'a Option<Explained>,
    stacks: Stacks,
    #[serde(flatten)]
    events: Events,
    requests: &'a Option<Requests>,
}

/// `view` must [have all events](View::of_requests), since those that `filter` leaves out may explain a request.
/// It is filtered afterwards.
pub fn html(view: &mut View, filter: &Filter, out: &mut dyn Write) -> io::Result<()> {
    let mut about = About::of(view, filter);
    let mut stacks = Stacks::default();
    let (diagnosis, requests) = std::thread::scope(|scope| {
        let diagnosing = scope.spawn(|| dawdle_analysis::diagnose(view, filter));
        let requests = Requests::of(view, &mut stacks);
        (diagnosing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), requests)
    });
    let command = requests.is_none().then(|| dawdle_analysis::explain_command(view)).flatten();
    let command = command.map(|command| Explained::of(&[], &command.request.name, &command, &mut stacks));
    view.narrow(filter);
    about.note_absence(view);
    let stats = dawdle_analysis::stats(&view.profile);
    let (findings, losses) = (Findings::of(view, &diagnosis), losses::of(&stats));
    let weights = Weights::of(view.unordered_events().map(|event| event.weight_ns));
    let mut most = MOST_EVENTS.min(view.events().len() as u64);
    // What an event costs depends on how varied the stacks are, and only packing tells.
    loop {
        let mut stacks = stacks.clone();
        let events = Events::of(view, weights.threshold(most), &mut stacks);
        let payload = Payload {
            page: "recording",
            about: &about,
            stats: &stats,
            losses: &losses,
            findings: &findings,
            command: &command,
            stacks,
            events,
            requests: &requests,
        };
        let packed = crate::document::pack(&payload)?;
        if packed.len() <= crate::document::MOST_PACKED_BYTES || most <= FEWEST_EVENTS {
            return crate::document::write(&packed, out);
        }
        most = FEWEST_EVENTS.max(most * crate::document::MOST_PACKED_BYTES as u64 / packed.len() as u64 * 85 / 100);
    }
}
