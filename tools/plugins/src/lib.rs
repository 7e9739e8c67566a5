// SPDX-License-Identifier: GPL-2.0

//! The catalogue of the plugins that come with Corral.

pub use corral_aarr as aarr;
pub use corral_beacon as beacon;
pub use corral_dc as dc;
pub use corral_dino as dino;
pub use corral_elastic as elastic;
pub use corral_fair as fair;
pub use corral_hsp as hsp;
pub use corral_lfoc as lfoc;
pub use corral_profiler as profiler;
pub use corral_recorder as recorder;
