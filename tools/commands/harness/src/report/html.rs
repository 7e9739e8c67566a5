// SPDX-License-Identifier: GPL-2.0

//! The report as one page, with no script and nothing to fetch.

use super::evidence::{self, Group, Row};
use super::{context, json::Report, number, Recommendation};
use crate::analysis::Metric;
use crate::results::Results;
use corral::CpuSet;
use corral_io::chart::{self, FontStyle};
use corral_io::escape::printable;
use corral_stats::geometric_mean;
use minijinja::{context, escape_formatter, Environment, UndefinedBehavior, Value};

const PLOT_WIDTH: u32 = 900;
/// A long name keeps this many characters at each end, since variants may differ only in a suffix.
const NAME_END_LENGTH: usize = 12;

pub fn html(results: &Results) -> String {
    let mut templates = Environment::new();
    templates.set_undefined_behavior(UndefinedBehavior::Strict);
    templates.set_trim_blocks(true);
    // HTML's own escapes would let control characters through.
    templates.set_formatter(|output, state, value| {
        let text = (!value.is_safe()).then(|| printable(&value.to_string()).into());
        escape_formatter(output, state, text.as_ref().unwrap_or(value))
    });
    templates.add_filter("number", number);
    templates.add_filter("mean", |values: Vec<f64>| geometric_mean(&values));
    templates.add_filter("cpu_list", |cpus: Vec<u32>| {
        CpuSet::from_iter(cpus).to_string()
    });

    let sections = evidence::sections(results).into_iter().map(|section| {
        let groups = Vec::from_iter(section.groups.iter().map(figure));
        context! { title => section.title, heads => section.heads[1..], groups }
    });
    let page = context! {
        recommendation => Recommendation::of(results),
        conditions => context::conditions(results),
        sections => Vec::from_iter(sections),
        report => Report::of(results),
    };
    let page = templates.render_named_str("page.html", include_str!("page.html"), page);
    page.expect("the template fits its data")
}

fn figure(group: &Group) -> Value {
    let scale = match group.metric {
        Metric::Slowdown(_) => "seconds; lower is better",
        Metric::Latency(_) => "milliseconds; lower is better",
        metric if metric.is_better_higher() => "higher is better",
        _ => "lower is better",
    };
    let rows = Vec::from_iter(group.rows.iter().map(|row| &row.cells[1..]));
    let plot = Value::from_safe_string(plot(&group.rows));
    context! { subject => group.subject, scale, rows, plot }
}

fn plot(rows: &[Row]) -> String {
    let bars = Vec::from_iter(rows.iter().map(|row| row.bar.clone()));
    // The axis covers zero, and is never empty.
    let mut axis = 0.0f64..1e-9;
    for bar in &bars {
        // The interval of two repeats can be so wide that no bar would show.
        let (value, reach) = (bar.value, bar.value.abs());
        let (low, high) = bar.interval.unwrap_or((value, value));
        axis.start = axis.start.min(low.max(value - reach));
        axis.end = axis.end.max(high.min(value + reach));
    }
    let names = Vec::from_iter(rows.iter().map(|row| abbreviated(&row.name)));
    // Only the browser knows the font, so this is an estimate in pixels.
    let letter_width = |letter: char| if letter.is_ascii() { 8 } else { 13 };
    let width = |name: &String| name.chars().map(letter_width).sum();
    let bars_x = names.iter().map(width).fold(80, u32::max) + 16;
    chart::svg(PLOT_WIDTH, rows.len() as u32 + 1, |canvas| {
        for (row, name) in (0..).zip(&names) {
            chart::text(canvas, (0, row), name, FontStyle::Normal)?;
        }
        chart::bars(&canvas.split_horizontally(bars_x).1, axis, &bars)
    })
}

fn abbreviated(name: &str) -> String {
    let mut letters = Vec::from_iter(name.chars());
    if letters.len() > 2 * NAME_END_LENGTH + 1 {
        letters.splice(NAME_END_LENGTH..letters.len() - NAME_END_LENGTH, ['…']);
    }
    String::from_iter(letters)
}
