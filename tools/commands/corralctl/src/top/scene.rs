// SPDX-License-Identifier: GPL-2.0

//! What the parts of one frame share.

use super::{tags::Tags, text::FAINT};
use crate::snapshot::{Application, Snapshot};
use ratatui::style::{Style, Stylize};

pub(super) struct Scene<'a> {
    pub(super) snapshot: &'a Snapshot,
    pub(super) tags: &'a Tags,
    pub(super) selected: Option<u64>,
    pub(super) width: usize,
}

impl Scene<'_> {
    pub(super) fn letter(&self, application: &Application) -> char {
        self.tags.of(application.id).map_or('#', |tag| tag.letter())
    }

    /// Its letter and its name.
    pub(super) fn title(&self, application: &Application, width: usize) -> String {
        let letter = self.letter(application);
        match width {
            ..5 => letter.into(),
            _ => format!("{letter} {}", super::text::name(application, width - 2)),
        }
    }

    /// Its colour. While one is selected, the others step back.
    pub(super) fn style(&self, application: &Application) -> Style {
        let tag = self.tags.of(application.id);
        let style = tag.map_or(Style::new(), |tag| Style::new().fg(tag.colour()));
        match self.selected {
            None => style,
            Some(id) if id == application.id => style.bold(),
            Some(_) => FAINT.dim(),
        }
    }
}
