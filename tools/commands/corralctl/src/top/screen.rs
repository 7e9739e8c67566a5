// SPDX-License-Identifier: GPL-2.0

//! Takes over the terminal, and restores it however the program ends.

use super::{frame::lines, state::UiState};
use ratatui::{
    backend::CrosstermBackend,
    crossterm::{cursor, execute, terminal},
    style::Color,
    text::Text,
    DefaultTerminal, Terminal,
};
use signal_hook::{consts::SIGTSTP, low_level};
use std::{env, io, mem::ManuallyDrop, panic};

pub(super) struct Screen {
    /// A terminal's own `drop` panics once it has hung up.
    pub(super) terminal: ManuallyDrop<DefaultTerminal>,
    has_colours: bool,
}

impl Screen {
    pub(super) fn open() -> io::Result<Self> {
        let screen = Self {
            terminal: ManuallyDrop::new(Terminal::new(CrosstermBackend::new(io::stdout()))?),
            has_colours: env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()),
        };
        // A panic aborts, so no `drop` runs.
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            restore();
            report(panic);
        }));
        take_over()?;
        Ok(screen)
    }

    pub(super) fn draw(&mut self, ui: &mut UiState) -> io::Result<()> {
        let drawn = self.terminal.draw(|frame| {
            let area = frame.area();
            let text = Text::from(lines(ui, area.width.into(), area.height.into()));
            frame.render_widget(text, area);
            if !self.has_colours {
                let cells = frame.buffer_mut().content.iter_mut();
                cells.for_each(|cell| cell.fg = Color::Reset);
            }
        });
        drawn.map(drop)
    }

    /// What Ctrl-Z would do outside raw mode.
    pub(super) fn suspend(&mut self) -> io::Result<()> {
        restore();
        low_level::raise(SIGTSTP)?;
        take_over()?;
        self.terminal.clear()
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        restore();
    }
}

fn take_over() -> io::Result<()> {
    terminal::enable_raw_mode()?;
    execute!(io::stdout(), terminal::EnterAlternateScreen)
}

fn restore() {
    // If this fails, the terminal is gone.
    let _ = terminal::disable_raw_mode();
    let _ = execute!(io::stdout(), terminal::LeaveAlternateScreen, cursor::Show);
}
