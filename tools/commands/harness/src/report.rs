// SPDX-License-Identifier: GPL-2.0

//! Presents the results as text, as a page and as JSON. Text and page begin with a recommendation,
//! and go on to the evidence for it.

mod context;
mod evidence;
mod html;
mod json;
mod recommendation;
#[cfg(test)]
mod tests;

pub use html::html;
pub use json::json;

use crate::results::Results;
use corral_io::table;
use recommendation::Recommendation;

/// The report for a terminal.
pub fn text(results: &Results) -> String {
    let recommendation = Recommendation::of(results);
    let mut paragraphs = vec![
        recommendation.to_string(),
        recommendation.others.join("\n"),
        table(context::conditions(results)),
        context::notes(results).join("\n"),
    ];
    for section in evidence::sections(results) {
        let heads = Vec::from_iter(section.heads.iter().map(|head| head.to_uppercase()));
        let rows = section.groups.into_iter().flat_map(|group| group.rows);
        let lines = table([heads].into_iter().chain(rows.map(|row| row.cells)));
        paragraphs.push(format!("{}\n{lines}", section.title).replace('\n', "\n  "));
    }
    paragraphs.retain(|paragraph| !paragraph.is_empty());
    paragraphs.join("\n\n")
}

/// `value` with three significant digits, or all of its whole part.
fn number(value: f64) -> String {
    let decimals = (2.0 - value.abs().log10().floor()).clamp(0.0, 6.0) as usize;
    format!("{value:.decimals$}")
}
