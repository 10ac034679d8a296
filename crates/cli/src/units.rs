//! Times, sizes and shares as people write them.

use std::time::Duration;

const LONGEST_SECONDS: f64 = 366.0 * 86_400.0;
const NO_TIME: &str = "it is not a time; write seconds (10, 1.5), or add ns, us, ms, s, m, h or d";
const THOUSANDS: &str = "a dot before three digits may mean decimals or thousands; write 1.5 or 1500, not 1.500";

/// A number of seconds, or numbers with units, as in `1m30s`.
pub fn parse_time(text: &str) -> Result<Duration, String> {
    let text = text.trim().to_lowercase();
    if text.contains(',') {
        return Err("a comma may mean decimals or thousands; write 1.5s or 1500ms".into());
    }
    let (mut rest, mut seconds, mut last_scale) = (text.as_str(), 0.0, f64::INFINITY);
    loop {
        let (number, after) = rest.split_at(rest.find(char::is_alphabetic).unwrap_or(rest.len()));
        let (unit, after) = after.split_at(after.find(|c: char| !c.is_alphabetic()).unwrap_or(after.len()));
        // After another unit, a bare number could be of any.
        let scale = if unit.is_empty() { last_scale.is_infinite().then_some(1.0) } else { seconds_in(unit) };
        let number = number.trim().parse::<f64>().ok().filter(|number| *number >= 0.0);
        let Some((number, scale)) = number.zip(scale.filter(|&scale| scale < last_scale)) else {
            return Err(NO_TIME.into());
        };
        (rest, seconds, last_scale) = (after, seconds + number * scale, scale);
        match rest {
            _ if seconds > LONGEST_SECONDS => return Err("it is more than a year".into()),
            "" => return Ok(Duration::from_secs_f64(seconds)),
            _ => {}
        }
    }
}

/// How long files are kept. A wrong guess at the unit would delete them, so none is made.
pub fn parse_retention(text: &str) -> Result<Duration, String> {
    let text = text.trim().to_lowercase();
    let (number, after) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let (number, unit) = (number.trim(), after.split(|c: char| !c.is_alphabetic()).next().unwrap_or_default());
    if let Ok(amount) = number.parse::<f64>() {
        let days = |each: f64| (amount * each).ceil();
        match unit {
            _ if may_group_thousands(number) => return Err(THOUSANDS.into()),
            "" => return Err(format!("give it a unit, as in {number}d, {number}h or {number}s")),
            "m" => return Err(format!("m may mean minutes or months; write {number}min or {}d", days(30.5))),
            "mo" | "month" | "months" => return Err(format!("write it in days, as in {}d", days(30.5))),
            "y" | "year" | "years" => return Err(format!("write it in days, as in {}d", days(365.0))),
            _ => {}
        }
    }
    parse_time(&text)
        .map_err(|why| if why == NO_TIME { "it is not a time; write 30d, 12h or 90min".into() } else { why })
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
pub fn parse_size(text: &str) -> Result<u64, String> {
    let text = text.trim().to_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    if may_group_thousands(number.trim()) {
        return Err(THOUSANDS.into());
    }
    let prefix = unit.strip_suffix('b').unwrap_or(unit);
    let (prefix, base) = prefix.strip_suffix('i').map_or((prefix, 1000f64), |prefix| (prefix, 1024.0));
    let power = ["", "k", "m", "g", "t"].iter().position(|known| *known == prefix).filter(|_| !unit.is_empty());
    let bytes = number.trim().parse::<f64>().ok().zip(power).map(|(number, power)| number * base.powi(power as i32));
    let bytes = bytes.filter(|bytes| (0.0..1e18).contains(bytes));
    bytes.map(|bytes| bytes as u64).ok_or("it is not a size; write a number and a unit, such as 500MB or 1.5GiB".into())
}

/// A setting's time, in the largest unit that it is a whole number of.
pub fn span(length: Duration) -> String {
    let fits = |&(_, seconds): &(&str, u64)| {
        !length.is_zero() && length.as_nanos().is_multiple_of(u128::from(seconds) * 1_000_000_000)
    };
    let whole = [("d", 86_400), ("h", 3600), ("min", 60), ("s", 1)].into_iter().find(fits);
    whole.map_or_else(
        || time(length.as_nanos() as u64),
        |(unit, seconds)| format!("{} {unit}", length.as_secs() / seconds),
    )
}

/// To three digits, in the largest unit that leaves 1 or more.
fn three_digits(amount: f64, units: &[&str]) -> String {
    let steps = (0..units.len() - 1).take_while(|&step| amount >= 999.5 * 1000f64.powi(step as i32)).count();
    let value = amount / 1000f64.powi(steps as i32);
    let decimals = if steps == 0 { 0 } else { usize::from(value < 99.95) + usize::from(value < 9.995) };
    format!("{value:.decimals$} {}", units[steps])
}

pub fn time(ns: u64) -> String {
    if ns == 0 { "0".into() } else { three_digits(ns as f64, &["ns", "µs", "ms", "s"]) }
}

/// An event's weight: time, unless it counts the event that `unit` names.
pub fn weight(amount: u64, unit: Option<&str>) -> String {
    if unit.is_none() { time(amount) } else { three_digits(amount as f64, &["", "k", "M", "G", "T"]).replace(' ', "") }
}

pub fn size(bytes: u64) -> String {
    three_digits(bytes as f64, &["B", "kB", "MB", "GB"])
}

pub fn count(number: u64) -> String {
    let digits = number.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// `1 thread`, `2 threads`.
pub fn counted(number: u64, noun: &str) -> String {
    let ending = if noun.ends_with('s') { "es" } else { "s" };
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { ending })
}

/// Never 100% for less than all, nor 0% for more than none.
pub fn share(fraction: f64) -> String {
    match fraction * 100.0 {
        percent if percent <= 0.0 || percent >= 100.0 => format!("{:.0}%", percent.max(0.0)),
        ..0.1 => "<0.1%".into(),
        percent @ ..9.95 => format!("{percent:.1}%"),
        percent @ ..99.0 => format!("{percent:.0}%"),
        percent @ ..99.9 => format!("{:.1}%", (percent * 10.0).floor() / 10.0),
        percent => format!("{:.2}%", (percent * 100.0).floor() / 100.0),
    }
}

pub fn percent(part: u64, whole: u64) -> String {
    share(part as f64 / whole.max(1) as f64)
}

#[cfg(test)]
mod tests {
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
            assert_eq!(parse_time(text).map(|time| (time.as_secs_f64() * 1e3).round()), Ok(f64::from(ms)), "{text}");
        }
        assert!(parse_time("1,5s").unwrap_err().contains("comma"));
        assert!(
            ["", "-1", "inf", "NaN", "1e999", "5 moons", "9999999999h", "1m30", "1s1s", "1:30"]
                .iter()
                .all(|text| parse_time(text).is_err())
        );
    }

    #[test]
    fn a_retention_is_never_guessed() {
        for (text, minutes) in [("30d", 43_200), ("2 Weeks", 20_160), ("3min", 3), ("1h30m", 90), ("0.125d", 180)] {
            assert_eq!(parse_retention(text), Ok(Duration::from_secs(60 * minutes)), "{text}");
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
            assert!(parse_retention(text).is_err_and(|why| why.contains(fix)), "{text}");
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
            [0, 999, 999_600, 12_340_000, 7_200_000_000_000].map(time),
            ["0", "999 ns", "1.00 ms", "12.3 ms", "7200 s"]
        );
        assert_eq!(
            [0, 1, 5_000, 99_951, 99_999, 100_000].map(|part| percent(part, 100_000)),
            ["0%", "<0.1%", "5.0%", "99.95%", "99.99%", "100%"]
        );
        assert_eq!([counted(1, "process"), counted(1_234_567, "process")], ["1 process", "1,234,567 processes"]);
    }
}
