//! Deferral of termination until a file change has finished or rolled back.
//!
//! While a [`TerminationGuard`] exists, SIGINT, SIGTERM, SIGHUP and Windows's console events only set a flag that the
//! change polls, and the process terminates when the last guard is dropped. At any other time they have their default
//! effect. Ignored signals, as under `nohup`, stay ignored.

#[cfg_attr(unix, path = "signals/unix.rs")]
#[cfg_attr(windows, path = "signals/windows.rs")]
mod system;

use std::io::{self, Write};
use std::sync::Once;
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;
use std::time::Duration;

/// The guard count, the `EXITING` flag and the pending signal. They share one word so that a signal handler can set
/// the signal and read the count in one atomic operation.
static STATE: AtomicU32 = AtomicU32::new(0);
const COUNT_MASK: u32 = 0xffff;
const EXITING: u32 = 1 << 16;
const SIGNAL_SHIFT: u32 = 24;

/// Defers the termination of this process for as long as it exists.
pub struct TerminationGuard(());

impl TerminationGuard {
    /// Defers termination signals until the guard is dropped. The caller must test [`is_termination_requested`] before
    /// its first write, since the process may already be terminating.
    pub fn acquire() -> TerminationGuard {
        static INSTALL: Once = Once::new();
        INSTALL.call_once(system::install_handlers);
        STATE.fetch_add(1, Ordering::SeqCst);
        TerminationGuard(())
    }

    /// Drops the guard. If termination is pending, first writes `describe_outcome()` to standard error, because the
    /// caller may never get to report it.
    pub fn release(self, describe_outcome: impl FnOnce() -> String) {
        if is_termination_requested() {
            _ = writeln!(io::stderr(), "quiver: interrupted. {}", describe_outcome());
        }
    }
}

impl Drop for TerminationGuard {
    fn drop(&mut self) {
        let state = STATE.fetch_sub(1, Ordering::SeqCst);
        let signal = (state >> SIGNAL_SHIFT) as u8;
        if state & COUNT_MASK == 1 && signal != 0 {
            system::terminate(signal);
        }
    }
}

/// Returns whether a signal is pending or [`wait_for_termination_guards`] has been called.
pub fn is_termination_requested() -> bool {
    STATE.load(Ordering::SeqCst) & !COUNT_MASK != 0
}

/// Requests termination, and blocks until every guard is dropped. A process that runs changes on other threads calls
/// this before it exits.
pub fn wait_for_termination_guards() {
    STATE.fetch_or(EXITING, Ordering::SeqCst);
    while STATE.load(Ordering::SeqCst) & COUNT_MASK != 0 {
        thread::sleep(Duration::from_millis(1));
    }
}

/// Records `signal` unless one is pending, and returns whether a guard defers it. This is async-signal-safe.
fn defer_signal(signal: u8) -> bool {
    let state = STATE.update(Ordering::SeqCst, Ordering::SeqCst, |state| {
        if state >> SIGNAL_SHIFT == 0 { state | u32::from(signal) << SIGNAL_SHIFT } else { state }
    });
    state & COUNT_MASK != 0
}
