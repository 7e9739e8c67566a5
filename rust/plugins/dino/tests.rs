// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The Cargo tests of `dino`, which are built as part of `tests/policies`.

crate::sharing::contention_properties!(corral_dino::Dino);
