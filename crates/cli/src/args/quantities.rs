//! Times and sizes as people type them.

use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use dawdle_text::size;

pub(super) const SMALLEST_FOLDER: u64 = 100_000;

const LONGEST_SECONDS: f64 = 366.0 * 86_400.0;
const NO_TIME: &str = "it is not a time; write seconds (10, 1.5), or add ns, us, ms, s, m, h or d";
const THOUSANDS: &str = "a dot before three digits may mean decimals or thousands; write 1.5 or 1500, not 1.500";

/// A number of seconds, or numbers with units, as in `1m30s`.
pub fn parse_time(text: &str) -> anyhow::Result<Duration> {
    let text = text.trim().to_lowercase();
    if text.contains(',') {
        bail!("a comma may mean decimals or thousands; write 1.5s or 1500ms");
    }
    let (mut rest, mut seconds, mut last_scale) = (text.as_str(), 0.0, f64::INFINITY);
    loop {
        let (number, after) = rest.split_at(rest.find(char::is_alphabetic).unwrap_or(rest.len()));
        let (unit, after) = after.split_at(after.find(|c: char| !c.is_alphabetic()).unwrap_or(after.len()));
        // After another unit, a bare number could be of any.
        let scale = if unit.is_empty() { last_scale.is_infinite().then_some(1.0) } else { seconds_in(unit) };
        let number = number.trim().parse::<f64>().ok().filter(|number| *number >= 0.0);
        let Some((number, scale)) = number.zip(scale.filter(|&scale| scale < last_scale)) else {
            bail!(NO_TIME);
        };
        (rest, seconds, last_scale) = (after, seconds + number * scale, scale);
        match rest {
            _ if seconds > LONGEST_SECONDS => bail!("it is more than a year"),
            "" => return Ok(Duration::from_secs_f64(seconds)),
            _ => {}
        }
    }
}

/// How long files are kept. A wrong guess at the unit would delete them, so none is made.
pub fn parse_retention(text: &str) -> anyhow::Result<Duration> {
    let text = text.trim().to_lowercase();
    let (number, after) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let (number, unit) = (number.trim(), after.split(|c: char| !c.is_alphabetic()).next().unwrap_or_default());
    if let Ok(amount) = number.parse::<f64>() {
        let days = |each: f64| (amount * each).ceil();
        match unit {
            _ if may_group_thousands(number) => bail!(THOUSANDS),
            "" => bail!("give it a unit, as in {number}d, {number}h or {number}s"),
            "m" => bail!("m may mean minutes or months; write {number}min or {}d", days(30.5)),
            "mo" | "month" | "months" => bail!("write it in days, as in {}d", days(30.5)),
            "y" | "year" | "years" => bail!("write it in days, as in {}d", days(365.0)),
            _ => {}
        }
    }
    parse_time(&text).map_err(|why| {
        if why.downcast_ref() == Some(&NO_TIME) { anyhow!("it is not a time; write 30d, 12h or 90min") } else { why }
    })
}

/// In much of the world, `1.500` is fifteen hundred.
fn may_group_thousands(number: &str) -> bool {
    number.split_once('.').is_some_and(|(whole, rest)| {
        whole.parse::<u16>().is_ok_and(|whole| (1..1000).contains(&whole)) && rest.len() == 3
    })
}

fn seconds_in(unit: &str) -> Option<f64> {
    Some(match unit.strip_suffix('s').filter(|_| unit.chars().count() > 2).unwrap_or(unit) {
        "ns" | "nsec" | "nanosecond" => 1e-9,
        "us" | "µs" | "μs" | "usec" | "microsecond" => 1e-6,
        "ms" | "msec" | "millisecond" => 1e-3,
        "s" | "sec" | "second" => 1.0,
        "m" | "min" | "minute" => 60.0,
        "h" | "hr" | "hour" => 3600.0,
        "d" | "day" => 86_400.0,
        "w" | "week" => 7.0 * 86_400.0,
        _ => return None,
    })
}

/// A number and a unit, as in `500MB` or `1.5 GiB`.
pub fn parse_size(text: &str) -> anyhow::Result<u64> {
    let text = text.trim().to_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    if may_group_thousands(number.trim()) {
        bail!(THOUSANDS);
    }
    let prefix = unit.strip_suffix('b').unwrap_or(unit);
    let (prefix, base) = prefix.strip_suffix('i').map_or((prefix, 1000f64), |prefix| (prefix, 1024.0));
    let power = ["", "k", "m", "g", "t"].iter().position(|known| *known == prefix).filter(|_| !unit.is_empty());
    let bytes = number.trim().parse::<f64>().ok().zip(power).map(|(number, power)| number * base.powi(power as i32));
    let bytes = bytes.filter(|bytes| (0.0..1e18).contains(bytes));
    bytes.map(|bytes| bytes as u64).context("it is not a size; write a number and a unit, such as 500MB or 1.5GiB")
}

pub fn parse_cap(text: &str) -> anyhow::Result<u64> {
    let bytes = parse_size(text)?;
    if bytes < SMALLEST_FOLDER { Err(anyhow!("it must be {} or more", size(SMALLEST_FOLDER))) } else { Ok(bytes) }
}

pub fn parse_percent(text: &str) -> anyhow::Result<f64> {
    let percent = text.trim().trim_end_matches('%').trim_end().parse::<f64>().ok();
    percent
        .filter(|percent| (0.1..=100.0).contains(percent))
        .context("give a percentage from 0.1 to 100, such as 2 or 0.5")
}

pub fn parse_duration(text: &str) -> anyhow::Result<Duration> {
    parse_time(text).and_then(|time| if time.is_zero() { Err(anyhow!("it must be more than 0")) } else { Ok(time) })
}

#[cfg(test)]
mod tests {
    use dawdle_text::{counted, percent};

    use super::*;

    #[test]
    fn times_are_read_as_people_type_them() {
        for (text, ms) in [
            ("10", 10_000),
            ("1.5S", 1500),
            (" 250 ms", 250),
            ("2m", 120_000),
            (".5", 500),
            ("3000us", 3),
            ("1m 30s", 90_000),
            ("2 Seconds", 2000),
            ("5msec", 5),
        ] {
            assert_eq!(
                parse_time(text).map(|time| (time.as_secs_f64() * 1e3).round()).ok(),
                Some(f64::from(ms)),
                "{text}"
            );
        }
        assert!(parse_time("1,5s").unwrap_err().to_string().contains("comma"));
        assert!(
            ["", "-1", "inf", "NaN", "1e999", "5 moons", "9999999999h", "1m30", "1s1s", "1:30"]
                .iter()
                .all(|text| parse_time(text).is_err())
        );
    }

    #[test]
    fn a_retention_is_never_guessed() {
        for (text, minutes) in [("30d", 43_200), ("2 Weeks", 20_160), ("3min", 3), ("1h30m", 90), ("0.125d", 180)] {
            assert_eq!(parse_retention(text).ok(), Some(Duration::from_secs(60 * minutes)), "{text}");
        }
        for (text, fix) in [
            ("30", "30d"),
            (" 1.5 ", "1.5d"),
            ("3M", "3min or 92d"),
            ("3 m", "3min or 92d"),
            ("3m 10s", "3min or 92d"),
            ("6 months", "183d"),
            ("1y", "365d"),
            ("1.000h", "thousands"),
            ("1,000h", "thousands"),
            ("7d12", "not a time"),
            ("1e3", "not a time"),
        ] {
            assert!(parse_retention(text).is_err_and(|why| why.to_string().contains(fix)), "{text}");
        }
    }

    #[test]
    fn sizes_need_a_unit() {
        assert_eq!(
            ["500MB", " 1.5 GiB", "2g", "64Ki", "9b"].map(|text| parse_size(text).unwrap()),
            [500_000_000, 3 << 29, 2_000_000_000, 65_536, 9]
        );
        assert!(
            ["500", "", "MB", "-1MB", "1,5GB", "1.000 MB", "5 pints", "9999999TB"]
                .iter()
                .all(|text| parse_size(text).is_err())
        );
    }

    #[test]
    fn rounding_never_misleads() {
        assert_eq!(
            [0, 999, 999_600, 12_340_000, 7_200_000_000_000].map(dawdle_text::time),
            ["0", "999 ns", "1.00 ms", "12.3 ms", "7200 s"]
        );
        assert_eq!(
            [0, 1, 5_000, 99_951, 99_999, 100_000].map(|part| percent(part, 100_000)),
            ["0%", "<0.1%", "5.0%", "99.95%", "99.99%", "100%"]
        );
        assert_eq!([counted(1, "process"), counted(1_234_567, "process")], ["1 process", "1,234,567 processes"]);
    }
}
