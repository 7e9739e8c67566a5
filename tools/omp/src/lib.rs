// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `libcorral_omp.so`: preloaded over libgomp or libomp, it makes a program follow its thread target.
//!
//! By default teams keep their size. Surplus threads sleep between the chunks of a loop, which the
//! program cannot tell from their being slow. `Documentation/openmp.rst` is the manual.
//!
//! - [`parking`] decides who runs. It knows neither OpenMP nor the kernel.
//! - [`aid`] sizes chunks for big and small cores, if [`setting`] says so. Nor does it know them.
//! - [`shrinking`] makes teams smaller, also on request.
//! - [`efficiency`] measures how well the process scales, from the times in [`ledger`].
//! - [`openmp`] applies these to regions and loops, whose entry points are in [`gomp`] and [`kmp`].
//! - [`process`], with [`link`], [`slot`] and [`watcher`], connects them to the page.
//! - [`affinity`] hides the mask that Corral imposes.

mod affinity;
mod aid;
mod claim;
mod efficiency;
mod gomp;
mod kmp;
mod ledger;
mod link;
mod openmp;
mod parking;
mod process;
mod setting;
mod shrinking;
mod signals;
mod slot;
mod unforked;
mod watcher;
