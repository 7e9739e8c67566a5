// SPDX-License-Identifier: GPL-2.0

//! What Corral's plots have in common.

/// Colour-blind readers can tell them apart.
pub const COLOURS: [&str; 4] = ["#0072b2", "#e69f00", "#009e73", "#cc79a7"];

/// A round distance between ticks, of which at most five cover `span`.
pub fn round_step(span: f64) -> f64 {
    let power = 10f64.powf((span / 5.0).log10().floor());
    let mut steps = [1.0, 2.0, 5.0].into_iter().map(|it| it * power);
    steps.find(|it| span <= 5.0 * it).unwrap_or(10.0 * power)
}

/// The decimals that tell ticks apart.
pub fn decimals(step: f64) -> usize {
    (-step.log10().floor()).max(0.0) as usize
}
