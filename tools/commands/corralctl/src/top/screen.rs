// SPDX-License-Identifier: GPL-2.0

//! Borrows the terminal, and gives it back however the program ends.

use ratatui::{
    backend::CrosstermBackend,
    crossterm::{cursor, execute, terminal},
    style::Color,
    text::{Line, Text},
    DefaultTerminal, Terminal,
};
use signal_hook::{consts::SIGTSTP, low_level};
use std::{env, io, mem::ManuallyDrop, panic};

pub(super) struct Screen {
    /// Its own `drop` panics once the terminal has hung up.
    terminal: ManuallyDrop<DefaultTerminal>,
    has_colours: bool,
}

impl Screen {
    pub(super) fn open() -> io::Result<Self> {
        let screen = Self {
            terminal: ManuallyDrop::new(Terminal::new(CrosstermBackend::new(io::stdout()))?),
            has_colours: env::var_os("NO_COLOR").is_none_or(|it| it.is_empty()),
        };
        // A panic aborts, so no `drop` runs.
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            give_back();
            report(panic);
        }));
        borrow()?;
        Ok(screen)
    }

    /// `lines` is given the width and the height.
    pub(super) fn draw(
        &mut self,
        lines: impl FnOnce(usize, usize) -> Vec<Line<'static>>,
    ) -> io::Result<()> {
        let drawn = self.terminal.draw(|frame| {
            let area = frame.area();
            frame.render_widget(
                Text::from(lines(area.width.into(), area.height.into())),
                area,
            );
            if !self.has_colours {
                let cells = frame.buffer_mut().content.iter_mut();
                cells.for_each(|cell| cell.fg = Color::Reset);
            }
        });
        drawn.map(drop)
    }

    pub(super) fn clear(&mut self) -> io::Result<()> {
        self.terminal.clear()
    }

    /// What Ctrl-Z would do outside raw mode.
    pub(super) fn suspend(&mut self) -> io::Result<()> {
        give_back();
        low_level::raise(SIGTSTP)?;
        borrow()?;
        self.clear()
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        give_back();
    }
}

fn borrow() -> io::Result<()> {
    terminal::enable_raw_mode()?;
    execute!(io::stdout(), terminal::EnterAlternateScreen)
}

fn give_back() {
    // If this fails, the terminal is gone.
    let _ = terminal::disable_raw_mode();
    let _ = execute!(io::stdout(), terminal::LeaveAlternateScreen, cursor::Show);
}
