// SPDX-License-Identifier: GPL-2.0

//! The letters that stand for applications, so that nothing depends on colour.

use ratatui::style::{Color, Style};
use std::collections::HashSet;

const COUNT: usize = 26;
/// Middle tones, which can be read on a dark and on a light background.
const COLOURS: [u8; 11] = [39, 214, 41, 170, 203, 44, 141, 142, 211, 69, 173];

/// The id of the application that has each letter.
#[derive(Default)]
pub(super) struct Letters([Option<u64>; COUNT]);

impl Letters {
    /// Gives a letter to each of the first `ids`. An application that has a letter keeps it.
    pub(super) fn assign(&mut self, ids: impl Iterator<Item = u64>) {
        let mut seen = HashSet::new();
        let mut wanted = Vec::from_iter(ids.filter(|&id| seen.insert(id)).take(COUNT));
        for holder in &mut self.0 {
            holder.take_if(|id| !wanted.contains(id));
        }
        wanted.retain(|&id| self.of(id).is_none());
        let free = self.0.iter_mut().filter(|holder| holder.is_none());
        free.zip(wanted).for_each(|(holder, id)| *holder = Some(id));
    }

    /// The letter of the application `id`, and the colour that goes with it.
    pub(super) fn of(&self, id: u64) -> Option<(char, Style)> {
        let index = self.0.iter().position(|&holder| holder == Some(id))?;
        let colour = Color::Indexed(COLOURS[index % COLOURS.len()]);
        Some((char::from(b'A' + index as u8), Style::new().fg(colour)))
    }
}
