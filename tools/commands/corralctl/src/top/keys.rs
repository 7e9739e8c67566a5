// SPDX-License-Identifier: GPL-2.0

//! What the keys do, and the help that says so.

use super::state::{Page, UiState};
use ratatui::crossterm::event::KeyCode;
use std::ops::ControlFlow;

/// Keys and what they do, in the order in which a narrow screen keeps them.
pub(super) const HINTS: [(&str, &str); 6] = [
    ("q", "quit"),
    ("?", "help"),
    ("↑↓", "select"),
    ("s", "sort"),
    ("c", "cores"),
    ("w", "ways"),
];

pub(super) const HELP: &str = "\
Cores
  A       given to application A alone
  a       A runs there, and has it not to itself
  # *     the same for one without a letter
  +       several run there
  =       given to several, and none runs there
  ~       reserved: not lent to others, but open to Linux
  ·       given to nobody that you can see

Cache ways, in the short form
  A━━     a cluster of A alone, 3 ways wide
  2━━     a cluster of two; + is ten or more
          where they overlap, the narrowest shows

Keys
  ↑ ↓ j k PgUp PgDn Home End   select, or scroll
  s       sort by activity, name, factor or moves
  c w     all cores, or all cache ways
  Esc     back, or select nothing
  q       quit";

/// Acts on a key without Ctrl. It breaks if that quits.
pub(super) fn handle(key: KeyCode, ui: &mut UiState) -> ControlFlow<()> {
    let page = ui.visible_rows.max(1) as isize;
    match key {
        KeyCode::Char('q' | 'Q') => return ControlFlow::Break(()),
        KeyCode::Up | KeyCode::Char('k') => ui.step(-1),
        KeyCode::Down | KeyCode::Char('j') => ui.step(1),
        KeyCode::PageUp => ui.step(-page),
        KeyCode::PageDown => ui.step(page),
        KeyCode::Home => ui.step(isize::MIN),
        KeyCode::End => ui.step(isize::MAX),
        KeyCode::Char('s') => ui.next_order(),
        KeyCode::Char('c') => ui.toggle(Page::Cores),
        KeyCode::Char('w') => ui.toggle(Page::Caches),
        KeyCode::Char('?' | 'h') | KeyCode::F(1) => ui.toggle(Page::Help),
        KeyCode::Esc if ui.page == Page::Overview => ui.selected = None,
        KeyCode::Esc => ui.page = Page::Overview,
        _ => {}
    }
    ControlFlow::Continue(())
}
