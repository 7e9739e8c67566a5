// SPDX-License-Identifier: GPL-2.0

//! The named numbers that a benchmark reports, and the printing of tables.

use anyhow::Result;
use corral_io::{print, table};
use corral_stats::{flat_object, Ratio};
use serde_json::{Map, Value};

/// The cells of a table's row, from values of any printable types.
macro_rules! row {
    ($($cell:expr),* $(,)?) => { vec![$($cell.to_string()),*] };
}
pub(crate) use row;

/// The first of `rows` is the heading.
pub fn print_table(title: &str, rows: impl IntoIterator<Item = Vec<String>>) -> Result<()> {
    print(format!("\n{title}\n\n{}", table(rows)))
}

#[derive(Default)]
pub struct Figures {
    /// These are printed in this order, and saved with four decimals.
    pub ratios: Vec<(String, Ratio)>,
    /// These are saved as they are. Their benchmarks have tables of their own for them.
    exact: Map<String, Value>,
}

impl Figures {
    /// A figure is `None` if the trials that it needs were left out.
    pub fn add(&mut self, name: impl Into<String>, figure: impl Into<Option<Ratio>>) {
        let figure = figure.into().map(|figure| (name.into(), figure));
        self.ratios.extend(figure);
    }

    /// Adds one that has no interval.
    pub fn add_number(&mut self, name: impl Into<String>, value: f64) {
        self.add(name, Ratio::arithmetic(&[value]));
    }

    pub fn add_exact(&mut self, name: impl Into<String>, value: impl Into<Value>) {
        self.exact.insert(name.into(), value.into());
    }

    pub fn add_exact_with_interval(&mut self, name: &str, figure: Ratio) {
        self.add_exact(name, figure.value);
        if let Some((low, high)) = figure.interval {
            self.add_exact(format!("{name}_low"), low);
            self.add_exact(format!("{name}_high"), high);
        }
    }

    pub fn print(&self, title: &str) -> Result<()> {
        let rows = self.ratios.iter().map(|(name, ratio)| row![name, ratio]);
        print_table(title, rows)
    }

    /// A flat object of names and numbers.
    pub fn json(&self) -> Map<String, Value> {
        let mut object = flat_object(self.ratios.clone());
        object.extend(self.exact.clone());
        object
    }

    #[cfg(test)]
    pub fn lines(&self) -> Vec<String> {
        let line = |(name, ratio): &(String, Ratio)| format!("{name} {ratio}");
        self.ratios.iter().map(line).collect()
    }
}
