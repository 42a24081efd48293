//! Windows-only operations, and their fallbacks on other platforms.

#[cfg(not(windows))]
mod other;
#[cfg(windows)]
mod windows;

#[cfg(not(windows))]
pub(crate) use other::*;
#[cfg(windows)]
pub(crate) use windows::*;
