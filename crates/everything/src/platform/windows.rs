//! Instance detection and Authenticode verification on Windows.

#![allow(unsafe_code)]

use std::ffi::OsStr;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::ptr;

use windows_sys::Win32::Foundation::{HANDLE, INVALID_HANDLE_VALUE};
use windows_sys::Win32::Security::Cryptography::{CERT_NAME_ATTR_TYPE, CertGetNameStringW, szOID_COMMON_NAME};
use windows_sys::Win32::Security::WinTrust::{
    WINTRUST_ACTION_GENERIC_VERIFY_V2, WINTRUST_DATA, WINTRUST_DATA_0, WINTRUST_FILE_INFO, WTD_CHOICE_FILE,
    WTD_REVOKE_WHOLECHAIN, WTD_STATEACTION_CLOSE, WTD_STATEACTION_VERIFY, WTD_UI_NONE, WTHelperGetProvCertFromChain,
    WTHelperGetProvSignerFromChain, WTHelperProvDataFromStateData, WinVerifyTrust,
};
use windows_sys::Win32::UI::WindowsAndMessaging::FindWindowW;
use windows_sys::core::w;

#[derive(Debug, thiserror::Error)]
pub(crate) enum SignatureError {
    #[error("the file's signature has no signer name")]
    MissingSignerName,
    #[error("Windows does not trust the file's signature (error {0:#x})")]
    Untrusted(i32),
}

/// Returns the name of the Everything instance that runs in this session. It is empty except for the 1.5 alphas.
pub(crate) fn find_running_instance() -> Option<&'static str> {
    let classes = [("", w!("EVERYTHING_TASKBAR_NOTIFICATION")), ("1.5a", w!("EVERYTHING_TASKBAR_NOTIFICATION_(1.5a)"))];
    // SAFETY: each class is a static string that ends in NUL, and the title may be null.
    classes.into_iter().find(|&(_, class)| !unsafe { FindWindowW(class, ptr::null()) }.is_null()).map(|(name, _)| name)
}

pub(crate) fn append_raw_argument(command: &mut Command, text: &str) {
    command.raw_arg(text);
}

/// Returns the common name of the signer of `path`, if Windows verifies the digest and trusts the certificate chain.
pub(crate) fn get_signer_name(path: &Path) -> Result<String, SignatureError> {
    let path: Vec<u16> = OsStr::new(path).encode_wide().chain([0]).collect();
    let mut file = WINTRUST_FILE_INFO {
        cbStruct: size_of::<WINTRUST_FILE_INFO>() as u32,
        pcwszFilePath: path.as_ptr(),
        ..Default::default()
    };
    let mut data = WINTRUST_DATA {
        cbStruct: size_of::<WINTRUST_DATA>() as u32,
        dwUIChoice: WTD_UI_NONE,
        fdwRevocationChecks: WTD_REVOKE_WHOLECHAIN,
        dwUnionChoice: WTD_CHOICE_FILE,
        Anonymous: WINTRUST_DATA_0 { pFile: &raw mut file },
        ..Default::default()
    };
    let mut action = WINTRUST_ACTION_GENERIC_VERIFY_V2;
    let mut call_verify_trust = |state_action| {
        data.dwStateAction = state_action;
        // SAFETY: `data`, and the `file` and `path` that it points to, outlive the call.
        let status = unsafe { WinVerifyTrust(INVALID_HANDLE_VALUE, &raw mut action, (&raw mut data).cast()) };
        (status, data.hWVTStateData)
    };
    let signer = match call_verify_trust(WTD_STATEACTION_VERIFY) {
        // SAFETY: the state is from a verification that is not closed yet.
        (0, state) => unsafe { get_common_name(state) }.ok_or(SignatureError::MissingSignerName),
        (status, _) => Err(SignatureError::Untrusted(status)),
    };
    call_verify_trust(WTD_STATEACTION_CLOSE);
    signer
}

/// Returns the common name in the certificate of the first signer.
///
/// # Safety
///
/// `state` must be that of an open verification.
unsafe fn get_common_name(state: HANDLE) -> Option<String> {
    let mut name = [0; 256];
    // SAFETY: each pointer is checked for null, and lives as long as `state`. The buffer's length is passed with it.
    let length = unsafe {
        let provider = ptr::NonNull::new(WTHelperProvDataFromStateData(state))?;
        let signer = ptr::NonNull::new(WTHelperGetProvSignerFromChain(provider.as_ptr(), 0, 0, 0))?;
        let certificate = WTHelperGetProvCertFromChain(signer.as_ptr(), 0).as_ref()?.pCert;
        let attribute = szOID_COMMON_NAME.cast();
        CertGetNameStringW(certificate, CERT_NAME_ATTR_TYPE, 0, attribute, name.as_mut_ptr(), name.len() as u32)
    };
    String::from_utf16(name.get(..(length as usize).checked_sub(1)?)?).ok()
}
