// SPDX-License-Identifier: GPL-2.0

//! Shows the results as text, as JSON and as a page.

mod html;
mod json;
mod plot;
mod prose;
mod tables;
#[cfg(test)]
mod tests;

pub use html::html;
pub use json::json;

use crate::results::Results;
use tables::Table;

/// For a terminal, where the conclusion is best seen at the end.
pub fn text(results: &Results) -> String {
    let mut paragraphs = vec![prose::setting(results).join("\n")];
    let tables = [
        tables::alone,
        tables::slowdowns,
        tables::metrics,
        tables::service,
    ]
    .map(|table| table(results));
    paragraphs.extend(tables.iter().filter(|it| !it.rows.is_empty()).map(columns));
    paragraphs.push(prose::notes(results).join("\n"));
    paragraphs.push(prose::conclusions(results).join("\n"));
    paragraphs.retain(|it| !it.is_empty());
    paragraphs.join("\n\n")
}

fn columns(table: &Table) -> String {
    let heads = Vec::from_iter(table.heads.iter().map(|it| it.to_uppercase()));
    let rows = || [&heads].into_iter().chain(&table.rows);
    let width = |column: usize| rows().map(|row| row[column].chars().count()).max();
    let widths = Vec::from_iter((0..heads.len()).filter_map(width));
    let lines = rows().map(|row| {
        let cells = row
            .iter()
            .zip(&widths)
            .map(|(it, width)| format!("  {it:width$}"));
        format!("\n{}", String::from_iter(cells).trim_end())
    });
    table.title.to_owned() + &String::from_iter(lines)
}
