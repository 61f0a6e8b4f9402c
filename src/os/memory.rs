//! PLACEHOLDER
#![allow(unused, clippy::all)]
pub fn trim() {}
