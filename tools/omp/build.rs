// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Hides libcorral's C functions, which would otherwise override a program's own copy.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-cdylib-link-arg=-Wl,--exclude-libs,ALL");
}
