// SPDX-License-Identifier: GPL-2.0

//! The letters that stand for applications, so that nothing depends on colour.

use ratatui::style::Color;

const LETTERS: usize = 26;
/// Middle tones, which can be read on a dark and on a light background.
const COLOURS: [u8; 11] = [39, 214, 41, 170, 203, 44, 141, 142, 211, 69, 173];

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Tag(usize);

impl Tag {
    pub(super) fn letter(self) -> char {
        char::from(b'A' + self.0 as u8)
    }

    pub(super) fn colour(self) -> Color {
        Color::Indexed(COLOURS[self.0 % COLOURS.len()])
    }
}

/// The id of the application that has each letter.
#[derive(Default)]
pub(super) struct Tags([Option<u64>; LETTERS]);

impl Tags {
    /// Gives a letter to each of the first `ids`. One that has a letter already keeps it.
    pub(super) fn assign(&mut self, ids: impl Iterator<Item = u64>) {
        let mut wanted = Vec::new();
        for id in ids {
            if wanted.len() < LETTERS && !wanted.contains(&id) {
                wanted.push(id);
            }
        }
        for holder in &mut self.0 {
            holder.take_if(|id| !wanted.contains(id));
        }
        wanted.retain(|&id| self.of(id).is_none());
        let free = self.0.iter_mut().filter(|holder| holder.is_none());
        free.zip(wanted).for_each(|(holder, id)| *holder = Some(id));
    }

    pub(super) fn of(&self, id: u64) -> Option<Tag> {
        self.0.iter().position(|&it| it == Some(id)).map(Tag)
    }
}
