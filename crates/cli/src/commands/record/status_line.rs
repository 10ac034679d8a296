//! One line on the terminal that is redrawn while work goes on.

use std::{
    io::{Write, stderr},
    time::{Duration, Instant},
};

use dawdle_text::fit;
use rustix::termios::{LocalModes, tcgetattr, tcgetpgrp};

use crate::output::terminal;

const REDRAW_INTERVAL: Duration = Duration::from_millis(100);
/// A command that is over in less is not worth rearranging the terminal for.
const SHARED_TERMINAL_DELAY: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq)]
enum Position {
    Nowhere,
    Cursor,
    /// The terminal's last line, kept out of the part that scrolls.
    Bottom,
}

pub struct StatusLine {
    place: Position,
    next_draw: Instant,
    /// The terminal's height when the line was drawn.
    drawn_at: Option<usize>,
}

impl StatusLine {
    pub fn hidden() -> StatusLine {
        StatusLine::new(Position::Nowhere, Duration::ZERO)
    }

    pub fn at_cursor() -> StatusLine {
        StatusLine::new(Position::Cursor, Duration::ZERO)
    }

    /// For when a command writes to the same terminal.
    pub fn below_output() -> StatusLine {
        StatusLine::new(Position::Bottom, SHARED_TERMINAL_DELAY)
    }

    fn new(place: Position, delay: Duration) -> StatusLine {
        let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
        StatusLine {
            place: if is_dumb { Position::Nowhere } else { place },
            next_draw: Instant::now() + delay,
            drawn_at: None,
        }
    }

    pub fn show(&mut self, text: impl FnOnce() -> String) {
        if self.place == Position::Nowhere || Instant::now() < self.next_draw {
            return;
        }
        self.next_draw = Instant::now() + REDRAW_INTERVAL;
        let Some((columns, lines)) = terminal::size(stderr()).filter(|&(_, lines)| lines > 2) else { return };
        // A job in the background, and a command that has taken over the screen, are left in peace.
        let is_background = tcgetpgrp(stderr()).is_ok_and(|group| group != rustix::process::getpgrp());
        let is_raw = tcgetattr(stderr()).is_ok_and(|modes| !modes.local_modes.contains(LocalModes::ICANON));
        if is_background || is_raw && self.place == Position::Bottom {
            return self.clear();
        }
        let text = fit(&text(), columns - 1);
        let is_reserved = self.drawn_at.replace(lines) == Some(lines);
        // Make sure that there is a line below the cursor, then leave the last one out of the scrolling region.
        let reserve = if is_reserved { String::new() } else { format!("\x1bD\x1bM\x1b7\x1b[1;{}r\x1b8", lines - 1) };
        send(&match self.place {
            Position::Bottom => format!("{reserve}\x1b7\x1b[{lines};1H\x1b[0;7m{text}\x1b[0m\x1b[K\x1b8"),
            _ => format!("\r{text}\x1b[K"),
        });
    }

    pub fn clear(&mut self) {
        match self.drawn_at.take() {
            Some(lines) if self.place == Position::Bottom => send(&format!("\x1b7\x1b[r\x1b[{lines};1H\x1b[K\x1b8")),
            Some(_) => send("\r\x1b[K"),
            None => {}
        }
    }
}

impl Drop for StatusLine {
    fn drop(&mut self) {
        self.clear();
    }
}

/// In one write, so that the command's output does not land in the middle.
fn send(sequence: &str) {
    _ = stderr().write_all(sequence.as_bytes());
}
