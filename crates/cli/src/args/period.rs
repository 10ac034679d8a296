//! The flags that choose a stretch of the wall clock.

use std::ops::Range;

use anyhow::anyhow;
use clap::Args;
use jiff::{
    Timestamp, ToSpan, Zoned,
    civil::{DateTime, Time},
};

use super::{headings::FILTERS_HEADING, quantities::parse_time};

#[derive(Args, Clone, Copy, Default)]
pub struct Period {
    /// Only from this time on: so long ago (10m, 2h), or local (03:00, '2026-03-01 03:00'), or with a zone
    ///
    /// Of an agent's folder, only the files in the range are opened.
    #[arg(long, value_name = "WHEN", value_parser = parse_moment, allow_hyphen_values = true, help_heading = FILTERS_HEADING)]
    pub since: Option<Moment>,
    /// Only until this time, which is written in the same ways
    #[arg(long, value_name = "WHEN", value_parser = parse_moment, allow_hyphen_values = true, help_heading = FILTERS_HEADING)]
    pub until: Option<Moment>,
}

#[derive(Clone, Copy, Debug)]
pub struct Moment {
    unix_ns: u64,
    /// For a time without a date: the next time that the clock shows it.
    next_unix_ns: Option<u64>,
}

impl Period {
    pub fn is_given(&self) -> bool {
        self.since.is_some() || self.until.is_some()
    }

    /// In nanoseconds since 1970.
    pub fn range(&self) -> anyhow::Result<Range<u64>> {
        let since = self.since.map_or(0, |since| since.unix_ns);
        let until = self.until.map_or(u64::MAX, |until| match until.next_unix_ns {
            Some(next) if until.unix_ns < since => next,
            _ => until.unix_ns,
        });
        anyhow::ensure!(since < until, "--since must be earlier than --until, as in --since 1h --until 30m");
        Ok(since..until)
    }
}

pub fn parse_moment(text: &str) -> anyhow::Result<Moment> {
    moment(text, &Zoned::now()).ok_or_else(|| {
        anyhow!(
            "write how long ago (10m, 2h, 1d), a local time (03:00, '2026-03-01 03:00'), or one with a zone \
         (2026-03-01T03:00:00Z)"
        )
    })
}

fn moment(text: &str, now: &Zoned) -> Option<Moment> {
    let ns = |time: Timestamp| time.as_nanosecond().clamp(0, u64::MAX.into()) as u64;
    let text = text.trim().to_uppercase();
    let text = text.strip_suffix("UTC").map_or(text.clone(), |rest| format!("{}Z", rest.trim_end()));
    let ago = text.strip_suffix("AGO").or(text.strip_prefix('-')).unwrap_or(&text);
    let time = match text.as_str() {
        "NOW" => now.timestamp(),
        "TODAY" => now.start_of_day().ok()?.timestamp(),
        "YESTERDAY" => now.yesterday().ok()?.start_of_day().ok()?.timestamp(),
        _ if text.starts_with('@') => Timestamp::from_second(text[1..].parse().ok()?).ok()?,
        _ if text.contains(':') && !text.contains('-') => {
            // jiff would pass over a zone.
            let clock = Some(&text).filter(|text| !text.contains(['+', 'Z']))?;
            let clock: Time = clock.parse().or_else(|_| format!("0{clock}").parse()).ok()?;
            let today = now.with().time(clock).build().ok()?;
            let last = if today > *now { today.checked_sub(1.day()).ok()? } else { today };
            let next_unix_ns = Some(ns(last.tomorrow().ok()?.timestamp()));
            return Some(Moment { unix_ns: ns(last.timestamp()), next_unix_ns });
        }
        _ => match (parse_time(ago), text.parse::<Timestamp>()) {
            (Ok(ago), _) => now.timestamp().checked_sub(ago).ok()?,
            (_, Ok(time)) => time,
            _ => text.parse::<DateTime>().ok()?.to_zoned(now.time_zone().clone()).ok()?.timestamp(),
        },
    };
    Some(Moment { unix_ns: ns(time), next_unix_ns: None })
}

#[cfg(test)]
mod tests {
    use jiff::tz::{TimeZone, offset};

    use super::*;

    fn noon() -> Zoned {
        "2026-03-01T11:00:00Z".parse::<Timestamp>().unwrap().to_zoned(TimeZone::fixed(offset(1)))
    }

    #[test]
    fn moments_are_read_as_people_type_them() {
        for (texts, minutes_ago) in [
            (&["10m", "10 minutes ago", "-10m", "600", "11:50", "2026-03-01 11:50", "@1772362200"][..], 10),
            (&["2026-03-01T10:50:00Z", "2026-03-01 10:50:00 UTC", "2026-03-01t05:50-05:00"], 10),
            (&["now", "12:00:00"], 0),
            (&["3:00"], 9 * 60),
            (&["Today", "2026-03-01"], 12 * 60),
            (&["13:00"], 23 * 60),
            (&["1d12h", "yesterday"], 36 * 60),
        ] {
            let expected = (noon().timestamp().as_second() - minutes_ago * 60) as u64 * 1_000_000_000;
            texts.iter().for_each(|text| assert_eq!(moment(text, &noon()).unwrap().unix_ns, expected, "{text}"));
        }
        for text in ["", "soon", "01/03/2026", "25:00", "03:00Z", "03:00+02:00", "1772362200", "@x"] {
            assert!(moment(text, &noon()).is_none(), "{text}");
        }
    }

    #[test]
    fn a_range_of_the_clock_may_end_later_today() {
        let period = Period { since: moment("09:00", &noon()), until: moment("18:00", &noon()) };
        assert_eq!(period.range().map(|range| range.end - range.start).unwrap(), 9 * 3_600_000_000_000);
        assert!(Period { since: moment("1h", &noon()), until: moment("2h", &noon()) }.range().is_err());
    }
}
