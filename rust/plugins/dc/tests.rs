// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The Cargo tests of `dc`, which are built as part of `tests/policies`.

crate::sharing::contention_properties!(corral_dc::DivideAndContent);
