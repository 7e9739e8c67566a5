// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `libcorral_omp.so`: preloaded over libgomp, it makes a program follow its thread target.
//!
//! Teams keep their size. Surplus threads sleep between the chunks of a loop, which the program
//! cannot tell from their being slow. `Documentation/openmp.rst` is the manual.
//!
//! - [`parking`] decides who runs. It knows neither libgomp nor the kernel.
//! - [`gomp`] turns libgomp's entry points into calls of it.
//! - [`process`], with [`link`] and [`watcher`], connects it to the page.
//! - [`affinity`] hides the mask that Corral imposes.

mod affinity;
mod claim;
mod gomp;
mod link;
mod parking;
mod process;
mod unnoticed;
mod watcher;
