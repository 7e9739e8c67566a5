// SPDX-License-Identifier: GPL-2.0

//! One figure of every variant as an SVG picture: a bar, and whiskers for its interval.

use crate::figures::{Figure, Judgement, Metric};
use crate::results::{Results, STOCK};
use corral_io::chart::{decimals, round_step, COLOURS};
use corral_io::escape::{shortened, xml};

const WIDTH: f64 = 480.0;
const ROW: f64 = 24.0;
const NAME_LENGTH: usize = 16;
const BARS_X: f64 = 130.0;
const BARS_WIDTH: f64 = 205.0;
const GREY: &str = "#999";
const PALE: &str = "#b9cfe0";

/// Covers 0 and all `figures`, in round steps.
struct Axis {
    step: f64,
    first: i64,
    last: i64,
}

impl Axis {
    fn new<'a>(figures: impl Iterator<Item = &'a Figure>) -> Self {
        let (mut least, mut most) = (0.0f64, 0.0f64);
        for Figure { estimate, .. } in figures {
            // The interval of two repeats can be so wide that no bar would show.
            let (value, reach) = (estimate.value, estimate.value.abs().max(1.0));
            let (low, high) = estimate.interval.unwrap_or((value, value));
            least = least.min(low.max(value - reach));
            most = most.max(high.min(value + reach));
        }
        most = most.max(least + 0.05);
        let step = round_step(most - least);
        let (first, last) = ((least / step).floor() as i64, (most / step).ceil() as i64);
        Self { step, first, last }
    }

    fn x(&self, value: f64) -> f64 {
        let part = (value / self.step - self.first as f64) / (self.last - self.first) as f64;
        BARS_X + part * BARS_WIDTH
    }

    fn grid(&self, bottom: f64) -> String {
        let (y, decimals) = (bottom + 15.0, decimals(self.step));
        String::from_iter((self.first..=self.last).map(|tick| {
            let value = tick as f64 * self.step;
            let x = self.x(value);
            format!(
                "<path class=\"grid\" d=\"M{x:.1} 0V{bottom}\"/>\
                 <text class=\"tick\" x=\"{x:.1}\" y=\"{y}\">{value:.decimals$}</text>\n"
            )
        }))
    }
}

/// Plots with one scale, each with its caption, which is fit to print.
pub(super) fn plots(results: &Results, metrics: &[(String, Metric)]) -> String {
    let bars = Vec::from_iter(metrics.iter().map(|&(_, metric)| {
        let variants = STOCK..results.workload.variants.len();
        Vec::from_iter(variants.filter_map(|it| Some((it, results.figure(it, metric)?))))
    }));
    let axis = Axis::new(bars.iter().flatten().map(|it| &it.1));
    String::from_iter(metrics.iter().zip(&bars).map(|((caption, _), bars)| {
        let (caption, bottom) = (xml(caption), bars.len() as f64 * ROW);
        let mut body = axis.grid(bottom);
        for (row, (variant, figure)) in bars.iter().enumerate() {
            let name = &results.workload.variants[*variant].name;
            body += &bar(&axis, (row as f64 + 0.5) * ROW, name, figure);
        }
        format!(
            "<figure><figcaption>{caption}</figcaption>\n\
             <svg role=\"img\" viewBox=\"0 0 {WIDTH} {}\"><title>{caption}</title>\n\
             {body}</svg></figure>\n",
            bottom + ROW
        )
    }))
}

/// `y` is its middle.
fn bar(axis: &Axis, y: f64, name: &str, figure: &Figure) -> String {
    let (value, judgement) = (figure.estimate.value, figure.against_stock.map(|it| it.1));
    let colour = match judgement {
        None => GREY,
        Some(Judgement::Better) => COLOURS[2],
        Some(Judgement::Worse) => COLOURS[1],
        Some(Judgement::Undecided) => PALE,
    };
    let (left, right) = (axis.x(value.min(0.0)), axis.x(value.max(0.0)));
    let (name, verdict) = (
        xml(&shortened(name, NAME_LENGTH)),
        judgement.map_or("", Judgement::name),
    );
    let (top, baseline, end) = (y - 8.0, y + 4.0, BARS_X + BARS_WIDTH);
    let mut shapes = format!(
        "<text x=\"0\" y=\"{baseline}\">{name}</text>\
         <rect x=\"{left:.1}\" y=\"{top}\" width=\"{:.1}\" height=\"16\" fill=\"{colour}\"/>\
         <text x=\"{}\" y=\"{baseline}\">{value:.3} {verdict}</text>",
        right - left,
        end + 12.0
    );
    if let Some((low, high)) = figure.estimate.interval {
        let ends = [low, high].map(|it| axis.x(it));
        let [from, to] = ends.map(|x| x.clamp(BARS_X, end));
        // An end beyond the axis stays open.
        let caps = ends.iter().filter(|x| (BARS_X..=end).contains(x));
        let caps = String::from_iter(caps.map(|x| format!("M{x:.1} {baseline}v-8")));
        shapes += &format!("<path class=\"interval\" d=\"M{from:.1} {y}H{to:.1}{caps}\"/>");
    }
    shapes + "\n"
}
