#![allow(unsafe_code)]

use std::{mem, ptr};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::low_level;

pub(super) fn install_handlers() {
    for signal in [SIGHUP, SIGINT, SIGTERM] {
        if is_ignored(signal) {
            continue;
        }
        let handle_signal = move || {
            if !super::defer_signal(signal as u8) {
                terminate(signal as u8);
            }
        };
        // SAFETY: the handler only updates an atomic and calls `emulate_default_handler`, which is async-signal-safe.
        // Registration fails only for a signal that cannot be caught.
        _ = unsafe { low_level::register(signal, handle_signal) };
    }
}

/// Terminates by `signal` itself, so that a shell stops its script as it would have without the handler.
pub(super) fn terminate(signal: u8) {
    _ = low_level::emulate_default_handler(signal.into());
}

fn is_ignored(signal: libc::c_int) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with a null new action the call only writes the current one to it.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &raw mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}
