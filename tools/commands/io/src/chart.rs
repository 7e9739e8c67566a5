// SPDX-License-Identifier: GPL-2.0

//! Horizontal bar charts in SVG, for the reports of `compare` and `sim`.

use anyhow::Result;
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use std::ops::Range;

pub use plotters::style::{FontStyle, RGBColor};

/// A picture, or a part of one.
pub type Canvas<'a> = DrawingArea<SVGBackend<'a>, Shift>;

/// Blue, orange, green and purple, in shades that colour-blind readers can tell apart.
pub const COLOURS: [RGBColor; 4] = [
    RGBColor(0x00, 0x72, 0xb2),
    RGBColor(0xe6, 0x9f, 0x00),
    RGBColor(0x00, 0x9e, 0x73),
    RGBColor(0xcc, 0x79, 0xa7),
];
pub const FAINT: RGBColor = RGBColor(0xe4, 0xe4, 0xe4);
/// The height of a bar's row or a line of text, in pixels.
pub const ROW: u32 = 24;

const FONT: (&str, u32) = ("sans-serif", 16);
const LABEL_WIDTH: u32 = 250;
/// `plotters` cannot place ticks on an infinite axis.
const MAX_AXIS: f64 = 1e12;

#[derive(Clone)]
pub struct Bar {
    pub value: f64,
    /// Drawn as whiskers. An end beyond the axis has no cap.
    pub interval: Option<(f64, f64)>,
    pub colour: RGBColor,
    /// Stands to the right of the chart.
    pub label: String,
}

/// The document that `draw` makes on a white canvas, `width` pixels wide and `rows` rows high.
pub fn svg(width: u32, rows: u32, draw: impl FnOnce(&Canvas) -> Result<()>) -> String {
    let mut document = String::new();
    let canvas = SVGBackend::with_string(&mut document, (width, rows * ROW)).into_drawing_area();
    let drawn = canvas.fill(&WHITE).map(|()| draw(&canvas));
    assert!(matches!(drawn, Ok(Ok(()))), "a String takes every write");
    drop(canvas);
    document
}

/// Writes printable `text` in a row of `canvas`, `x` pixels from its left edge.
pub fn text(canvas: &Canvas, (x, row): (u32, u32), text: &str, style: FontStyle) -> Result<()> {
    let font = TextStyle::from(FONT.into_font().style(style));
    let font = font.pos(Pos::new(HPos::Left, VPos::Center));
    Ok(canvas.draw_text(text, &font, (x as i32, (row * ROW + ROW / 2) as i32))?)
}

/// Draws a bar in each row of `canvas`, and the axis in the row below them. The bars start at
/// zero, or at the end of `axis` that is nearest to it.
pub fn bars(canvas: &Canvas, axis: Range<f64>, bars: &[Bar]) -> Result<()> {
    let (start, end) = (axis.start.max(-MAX_AXIS), axis.end.min(MAX_AXIS));
    let (rows, label_x) = (bars.len() as u32, canvas.dim_in_pixel().0 - LABEL_WIDTH);
    let (area, _) = canvas.split_vertically((rows + 1) * ROW);
    let mut chart = ChartBuilder::on(&area)
        .margin_right(LABEL_WIDTH + 20)
        .x_label_area_size(ROW)
        .build_cartesian_2d(start..end, -f64::from(rows)..0.0)?;
    // A tick is a sum of steps, with their rounding errors. Adding zero turns -0 into 0.
    let tick = |x: &f64| format!("{}", (x * 1e9).round() / 1e9 + 0.0);
    let mut mesh = chart.configure_mesh();
    mesh.x_labels(8).y_labels(0).max_light_lines(0);
    mesh.bold_line_style(FAINT).axis_style(FAINT);
    mesh.label_style(FONT.into_font().color(&BLACK.mix(0.6)));
    mesh.x_label_formatter(&tick).draw()?;

    let clip = |x: f64| x.clamp(start, end);
    for (row, bar) in (0..).zip(bars) {
        let y = -f64::from(row) - 0.5;
        let corners = [(clip(0.0), y + 0.33), (clip(bar.value), y - 0.33)];
        chart.draw_series([Rectangle::new(corners, bar.colour.filled())])?;
        if let Some((low, high)) = bar.interval {
            let ends = [low, high].into_iter().filter(|&x| clip(x) == x);
            let caps = ends.map(|x| [(x, y - 0.2), (x, y + 0.2)]);
            let lines = caps.chain([[(clip(low), y), (clip(high), y)]]);
            chart.draw_series(lines.map(|line| PathElement::new(line, BLACK)))?;
        }
        text(canvas, (label_x, row), &bar.label, FontStyle::Normal)?;
    }
    Ok(())
}
