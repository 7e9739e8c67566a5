// SPDX-License-Identifier: GPL-2.0

//! Prints `samples/profiles/synthetic.csv`.

use corral_sim::{profiles, synthetic};
use std::io;

fn main() -> io::Result<()> {
    profiles::write(io::stdout(), &synthetic::measurements())
}
