// SPDX-License-Identifier: GPL-2.0

//! Prints `samples/profiles/synthetic.csv`.

use corral_synthetic::profiles::measurements;
use std::io;

fn main() -> io::Result<()> {
    corral_sim::profiles::write(io::stdout(), &measurements())
}
