// SPDX-License-Identifier: GPL-2.0

//! The demo's two scenes.

pub mod fairness;
pub mod lending;

/// Says what the plugin did to a figure, from its ratio with the plugin to without.
fn verdict(figure: &str, ratio: f64) -> String {
    let percent = ((ratio - 1.0) * 100.0).round();
    if percent > 0.0 {
        format!("The plugin raised the {figure} by {percent}%.")
    } else if percent < 0.0 {
        format!("The plugin cut the {figure} by {}%.", -percent)
    } else {
        format!("The plugin did not change the {figure}.")
    }
}

#[cfg(test)]
mod tests {
    use super::verdict;

    #[test]
    fn the_verdict_follows_the_ratio() {
        assert_eq!(verdict("x", 1.3), "The plugin raised the x by 30%.");
        assert_eq!(verdict("x", 0.8), "The plugin cut the x by 20%.");
        assert_eq!(verdict("x", 1.004), "The plugin did not change the x.");
    }
}
