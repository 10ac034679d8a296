//! The formats of tracepoints, which differ between kernels and which perf therefore copies into the file.

use super::fields::Fields;

const MAGIC: &[u8] = b"\x17\x08\x44tracing";

pub(crate) struct Tracepoint {
    /// As in `sched:sched_switch`.
    pub name: String,
    pub id: u64,
    format: String,
}

/// Where a number lies in a sample's raw bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Field {
    offset: usize,
    len: usize,
}

impl Field {
    pub fn number(self, raw: Fields<'_>) -> Option<u64> {
        let mut field = raw.at(self.offset);
        match self.len {
            1 => field.rest.first().map(|&byte| byte.into()),
            2 => field.u16().map(u64::from),
            4 => field.u32().map(u64::from),
            _ => field.u64(),
        }
    }
}

impl Tracepoint {
    fn new(system: &str, format: String) -> Option<Tracepoint> {
        let value = |key| format.lines().find_map(|line| line.strip_prefix(key)).map(str::trim);
        Some(Tracepoint { name: format!("{system}:{}", value("name:")?), id: value("ID:")?.parse().ok()?, format })
    }

    pub fn field(&self, name: &str) -> Option<Field> {
        self.format.lines().find_map(|line| {
            let mut parts = line.trim().strip_prefix("field:")?.split(';');
            parts.next()?.rsplit(' ').next().filter(|&declared| declared == name)?;
            let mut number = |key| parts.next()?.trim().strip_prefix(key)?.parse().ok();
            Some(Field { offset: number("offset:")?, len: number("size:")? })
        })
    }
}

/// Adds those in perf's tracing data. `None` if it is damaged.
pub(crate) fn read(mut data: Fields<'_>, tracepoints: &mut Vec<Tracepoint>) -> Option<()> {
    fn sized<'a>(data: &mut Fields<'a>) -> Option<&'a [u8]> {
        data.u64().and_then(|len| data.part(len)).map(|part| part.rest)
    }
    data.rest = data.rest.strip_prefix(MAGIC)?;
    let (_version, _order_word_and_page_size) = (data.ended_text()?, data.part(6)?);
    for _page_and_event_header in 0..2 {
        data.ended_text().and_then(|_| sized(&mut data))?;
    }
    for _ftrace_format in 0..data.u32()? {
        sized(&mut data)?;
    }
    for _ in 0..data.u32()? {
        let system = data.ended_text().filter(|name| name.len() < 256)?;
        for _ in 0..data.u32()? {
            tracepoints.push(Tracepoint::new(&system, String::from_utf8_lossy(sized(&mut data)?).into())?);
        }
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_is_found_by_its_whole_name() {
        let format = "name: sched_waking\nID: 7\nformat:\n\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;\n\n\
                      \tfield:char comm[16];\toffset:8;\tsize:16;\n\tfield:pid_t pid;\toffset:24;\tsize:4;\n";
        let tracepoint = Tracepoint::new("sched", format.into()).unwrap();
        assert_eq!((tracepoint.name.as_str(), tracepoint.id), ("sched:sched_waking", 7));
        assert_eq!([tracepoint.field("pid"), tracepoint.field("id")], [Some(Field { offset: 24, len: 4 }), None]);
    }
}
