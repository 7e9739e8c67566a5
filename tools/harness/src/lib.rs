// SPDX-License-Identifier: GPL-2.0

//! Runs mixes of programs under plugins, and compares the outcomes.
