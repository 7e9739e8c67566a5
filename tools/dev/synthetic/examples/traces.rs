// SPDX-License-Identifier: GPL-2.0

//! Prints `samples/traces/synthetic.csv`.

fn main() {
    print!("{}", corral_synthetic::traces::text());
}
