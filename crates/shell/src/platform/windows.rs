#![allow(unsafe_code)]

use std::io::{self, PipeWriter};
use std::os::windows::io::{AsRawHandle, HandleOrNull, OwnedHandle};
use std::os::windows::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::ptr;

use windows_sys::Win32::Foundation::HANDLE;
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE,
    JOBOBJECT_BASIC_ACCOUNTING_INFORMATION, JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JobObjectBasicAccountingInformation,
    JobObjectExtendedLimitInformation, QueryInformationJobObject, SetInformationJobObject, TerminateJobObject,
};
use windows_sys::Win32::System::Threading::{CREATE_NO_WINDOW, CREATE_SUSPENDED};

use crate::Process;

#[link(name = "ntdll")]
unsafe extern "system" {
    /// The standard library does not give out the handle of a child's first thread.
    fn NtResumeProcess(process: HANDLE) -> i32;
}

/// A job object. Windows terminates its processes when its last handle is closed, as when this process exits.
pub(crate) struct ProcessGroup(OwnedHandle);

impl ProcessGroup {
    /// Starts `command` in a new job object, with no input and with both output streams on `output`.
    pub fn spawn(mut command: Command, output: PipeWriter) -> io::Result<(Child, ProcessGroup)> {
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
        // SAFETY: both arguments may be null, and the result is a new handle or null.
        let job = unsafe { HandleOrNull::from_raw_handle(CreateJobObjectW(ptr::null(), ptr::null())) };
        let job = OwnedHandle::try_from(job).map_err(|_| io::Error::last_os_error())?;
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        // Breaking away is not allowed, since MSYS takes its children out of any job that lets it.
        limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE;
        // The process starts suspended, so that it creates no child before it is in the job object.
        let mut child = command.creation_flags(CREATE_NO_WINDOW | CREATE_SUSPENDED).spawn()?;
        let handle = job.as_raw_handle();
        let size = size_of_val(&limits) as u32;
        // SAFETY: both handles are open, and `limits` is of the size given.
        let is_running = unsafe {
            SetInformationJobObject(handle, JobObjectExtendedLimitInformation, (&raw const limits).cast(), size) != 0
                && AssignProcessToJobObject(handle, child.as_raw_handle()) != 0
                && NtResumeProcess(child.as_raw_handle()) >= 0
        };
        if !is_running {
            let error = io::Error::last_os_error();
            _ = child.kill();
            return Err(error);
        }
        Ok((child, ProcessGroup(job)))
    }

    pub fn may_have_descendants(&self) -> bool {
        self.is_alive()
    }

    /// Returns nothing, because no process can leave a job object or survive its termination.
    pub fn list_survivors(&self) -> Vec<Process> {
        Vec::new()
    }

    pub fn is_alive(&self) -> bool {
        let mut counts = JOBOBJECT_BASIC_ACCOUNTING_INFORMATION::default();
        let handle = self.0.as_raw_handle();
        let size = size_of_val(&counts) as u32;
        // SAFETY: the handle is open, and `counts` is of the size given.
        unsafe {
            QueryInformationJobObject(
                handle,
                JobObjectBasicAccountingInformation,
                (&raw mut counts).cast(),
                size,
                ptr::null_mut(),
            )
        };
        counts.ActiveProcesses > 0
    }

    pub fn terminate(&self, _includes_detached: bool) {
        // SAFETY: the handle is open.
        unsafe { TerminateJobObject(self.0.as_raw_handle(), 1) };
    }

    pub fn release(&mut self) {}
}

/// Does nothing, because a job object needs no reaper.
pub fn run_reaper() {}

pub(crate) fn get_signal_name(_: ExitStatus) -> Option<String> {
    None
}

#[cfg(test)]
mod tests {
    use std::thread;
    use std::time::Duration;

    use super::*;

    #[test]
    fn job_object_contains_grandchild_until_terminated() {
        let mut command = Command::new("cmd.exe");
        command.raw_arg("/c start /b ping -n 99 127.0.0.1");
        let (_reader, writer) = io::pipe().unwrap();
        let (mut child, group) = ProcessGroup::spawn(command, writer).unwrap();
        assert!(child.wait().unwrap().success());
        assert!(group.is_alive());
        group.terminate(true);
        let has_exited = |_| {
            thread::sleep(Duration::from_millis(20));
            !group.is_alive()
        };
        assert!((0..1000).any(has_exited));
    }
}
