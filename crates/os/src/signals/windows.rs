#![allow(unsafe_code)]

use windows_sys::Win32::Foundation::STATUS_CONTROL_C_EXIT;
use windows_sys::Win32::System::Console::SetConsoleCtrlHandler;
use windows_sys::core::BOOL;

pub(super) fn install_handlers() {
    // SAFETY: the handler is a function with the documented signature, and lives as long as the process.
    unsafe { SetConsoleCtrlHandler(Some(handle_console_event), 1) };
}

/// Runs on a thread of its own. Windows terminates the process when this returns 0.
extern "system" fn handle_console_event(_event: u32) -> BOOL {
    if super::defer_signal(1) {
        // The last guard terminates the process.
        loop {
            std::thread::park();
        }
    }
    0
}

pub(super) fn terminate(_signal: u8) {
    std::process::exit(STATUS_CONTROL_C_EXIT);
}
