// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `libcorral_omp.so`: preloaded over libgomp, it makes a program follow its thread target.
//!
//! Teams keep their size. Surplus threads sleep between the chunks of a loop, which the program
//! cannot tell from their being slow. `Documentation/openmp.rst` is the manual.
//!
//! - [`parking`] decides who runs. It knows neither libgomp nor the kernel.
//! - [`aid`] sizes chunks for big and small cores, if [`setting`] says so. Nor does it know them.
//! - [`gomp`] turns libgomp's entry points into calls of both.
//! - [`process`], with [`link`], [`slot`] and [`watcher`], connects them to the page.
//! - [`affinity`] hides the mask that Corral imposes.

mod affinity;
mod aid;
mod claim;
mod gomp;
mod link;
mod parking;
mod process;
mod setting;
mod slot;
mod unnoticed;
mod watcher;
