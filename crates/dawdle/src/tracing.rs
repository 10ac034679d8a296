//! A `tracing-subscriber` layer that makes requests of root spans.
//!
//! ```
//! use tracing_subscriber::layer::SubscriberExt;
//!
//! let subscriber = tracing_subscriber::registry().with(dawdle::tracing::SpanLayer::new());
//! tracing::subscriber::set_global_default(subscriber).unwrap();
//!
//! let _checkout = tracing::info_span!("checkout").entered();
//! assert_ne!(dawdle::activity(), 0);
//! ```

use std::cell::RefCell;

use tracing_core::{
    Subscriber,
    span::{Attributes, Id},
};
use tracing_subscriber::{Layer, layer::Context, registry::LookupSpan};

use crate::Request;

/// A root span is a request with the span's name, from its creation until it closes. A thread that enters it, or any
/// span below it, works for that request.
///
/// A span with no parent that is created during an activity joins it, unless it says `parent: None`. To keep a
/// long-lived span from swallowing the requests below it, hide it from this layer with `Layer::with_filter`.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct SpanLayer;

impl SpanLayer {
    /// The layer has no settings.
    pub fn new() -> SpanLayer {
        SpanLayer
    }
}

/// Kept in each span's extensions.
struct SpanActivity {
    id: u64,
    /// Only a root has one.
    _request: Option<Request>,
}

struct Entered {
    span: Id,
    previous_activity: u64,
}

thread_local! {
    /// A span can be entered on several threads at once, so what to restore cannot be kept with it.
    static ENTERED: RefCell<Vec<Entered>> = const { RefCell::new(Vec::new()) };
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for SpanLayer {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let Some(span) = context.span(id) else { return };
        let inherited = match span.parent() {
            Some(parent) => parent.extensions().get::<SpanActivity>().map_or(0, |activity| activity.id),
            None if attributes.is_contextual() => crate::activity(),
            None => 0,
        };
        let request = (inherited == 0).then(|| Request::begin(span.name()));
        let id = request.as_ref().map_or(inherited, Request::id);
        span.extensions_mut().replace(SpanActivity { id, _request: request });
    }

    fn on_enter(&self, id: &Id, context: Context<'_, S>) {
        let Some(span) = context.span(id) else { return };
        let Some(activity) = span.extensions().get::<SpanActivity>().map(|activity| activity.id) else { return };
        // This fails only while the thread exits.
        let _ = ENTERED.try_with(|entered| {
            entered.borrow_mut().push(Entered { span: id.clone(), previous_activity: crate::activity() });
            crate::set_activity(activity);
        });
    }

    fn on_exit(&self, id: &Id, _: Context<'_, S>) {
        let _ = ENTERED.try_with(|entered| {
            let mut entered = entered.borrow_mut();
            let Some(index) = entered.iter().rposition(|entry| entry.span == *id) else { return };
            let previous_activity = entered.remove(index).previous_activity;
            match entered.get_mut(index) {
                // Exits may come in any order, and the span entered last stays in force.
                Some(later) => later.previous_activity = previous_activity,
                None => crate::set_activity(previous_activity),
            }
        });
    }

    fn on_close(&self, id: Id, context: Context<'_, S>) {
        if let Some(span) = context.span(&id) {
            span.extensions_mut().remove::<SpanActivity>();
        }
    }
}
