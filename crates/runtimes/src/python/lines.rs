//! From an offset in the bytecode to a line, in the three formats that the table has had.

const NO_LINE: i8 = -128;

/// `position` is a frame's: in bytes, but in instructions for 3.10. `None` where the table has no line.
pub fn line_at(minor: u8, table: &[u8], first_line: u32, position: i32) -> Option<u32> {
    let Ok(position) = u64::try_from(position) else { return Some(first_line) };
    let pairs = table.as_chunks::<2>().0.iter().map(|&[bytes, lines]| (u64::from(bytes), lines as i8));
    let (mut end, mut line) = (0, first_line);
    let mut advance = |bytes: u64, lines: i32| {
        (end, line) = (end + bytes, line.wrapping_add_signed(lines));
        (end, line)
    };
    match minor {
        ..=9 => {
            let starts = pairs.map(|(bytes, lines)| advance(bytes, lines.into()));
            Some(starts.take_while(|&(start, _)| start <= position).last().map_or(first_line, |(_, line)| line))
        }
        10 => {
            let mut ranges = pairs.map(|(bytes, lines)| {
                (advance(bytes, if lines == NO_LINE { 0 } else { lines.into() }), lines != NO_LINE)
            });
            ranges.find(|&((end, _), _)| 2 * position < end).and_then(|((_, line), has_line)| has_line.then_some(line))
        }
        // An entry's first byte, and no other, has its top bit set.
        _ => table.chunk_by(|_, next| next & 0x80 == 0).find_map(|entry| {
            let form = entry[0] >> 3 & 15;
            let lines = match form {
                10..=12 => i32::from(form) - 10,
                13 | 14 => signed_varint(&entry[1..]),
                _ => 0,
            };
            let (end, line) = advance(2 * (u64::from(entry[0] & 7) + 1), lines);
            (position < end).then_some((form != 15).then_some(line))
        })?,
    }
}

fn signed_varint(bytes: &[u8]) -> i32 {
    let length = bytes.iter().take(5).position(|byte| byte & 64 == 0).map_or(0, |last| last + 1);
    let number = bytes[..length].iter().rfold(0, |number, byte| number << 6 | i32::from(byte & 63));
    if number & 1 == 1 { -(number >> 1) } else { number >> 1 }
}
