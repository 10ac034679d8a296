//! How long to leave a server alone after a failure.

use std::time::{Duration, SystemTime};

const FIRST: Duration = Duration::from_secs(1);
const LONGEST: Duration = Duration::from_secs(60);
/// A wrong date must not silence an agent for good.
const LONGEST_ASKED: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct Backoff {
    failures: u32,
}

impl Backoff {
    /// It doubles each time, and is random within its upper half, so that a fleet does not come back at once.
    pub fn next(&mut self, not_before: Option<Duration>) -> Duration {
        let most = FIRST.saturating_mul(1 << self.failures.min(16)).min(LONGEST);
        self.failures = self.failures.saturating_add(1);
        match not_before.map(|asked| asked.min(LONGEST_ASKED)) {
            Some(asked) if asked >= FIRST => asked + asked.mul_f64(fastrand::f64() / 10.0),
            asked => most.mul_f64(0.5 + fastrand::f64() / 2.0).max(asked.unwrap_or_default()),
        }
    }
}

/// A `Retry-After` header: seconds, or a date. That is by the server's clock, which its `Date` header tells.
pub fn retry_after(value: &str, date: Option<&str>) -> Option<Duration> {
    let value = value.trim();
    if !value.is_empty() && value.bytes().all(|byte| byte.is_ascii_digit()) {
        return Some(Duration::from_secs(value.parse().unwrap_or(u64::MAX)));
    }
    let now = date.and_then(|date| httpdate::parse_http_date(date).ok()).unwrap_or_else(SystemTime::now);
    Some(httpdate::parse_http_date(value).ok()?.duration_since(now).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_double_with_jitter_up_to_a_minute() {
        let mut backoff = Backoff::default();
        let waits = Vec::from_iter((0..100).map(|_| backoff.next(None).as_secs_f64()));
        for (wait, most) in waits.iter().zip([1.0, 2.0, 4.0, 8.0, 16.0, 32.0].into_iter().chain([60.0; 94])) {
            assert!((most / 2.0..=most).contains(wait), "{wait} of {most}");
        }
        assert!(waits[6..].iter().any(|wait| *wait != waits[6]));
    }

    #[test]
    fn a_server_is_obeyed_within_reason() {
        let wait = |value| Backoff::default().next(retry_after(value, Some("Sun, 06 Nov 1994 08:49:37 GMT")));
        for (value, seconds) in [
            (" 120", 120.0..=132.0),
            ("Sun, 06 Nov 1994 08:51:37 GMT", 120.0..=132.0),
            ("Sunday, 06-Nov-94 08:51:37 GMT", 120.0..=132.0),
            ("99999999999999999999999", 3600.0..=3960.0),
            ("Sun, 06 Nov 1994 08:00:00 GMT", 0.5..=1.0),
            ("0", 0.5..=1.0),
            ("-5", 0.5..=1.0),
            ("soon", 0.5..=1.0),
        ] {
            assert!(seconds.contains(&wait(value).as_secs_f64()), "{value}");
        }
    }
}
