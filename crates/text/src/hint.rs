//! The region hint for chardetng, from a setting, the locale or the Windows code page.

use std::env;
use std::sync::{LazyLock, PoisonError, RwLock};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::*;

use crate::platform;

/// chardetng takes a region as a top-level domain. This has one domain for each family of legacy encodings, so that
/// the content index can cover every hint that a client may have.
static REGIONS: [(&str, &[&Encoding]); 15] = [
    ("cn", &[GBK]),
    ("tw", &[BIG5]),
    ("jp", &[SHIFT_JIS, EUC_JP]),
    ("kr", &[EUC_KR]),
    ("th", &[WINDOWS_874]),
    ("cz", &[WINDOWS_1250]),
    ("pl", &[ISO_8859_2]),
    ("ru", &[WINDOWS_1251, KOI8_R, KOI8_U, IBM866, ISO_8859_5]),
    ("fr", &[WINDOWS_1252, ISO_8859_15]),
    ("gr", &[WINDOWS_1253, ISO_8859_7]),
    ("tr", &[WINDOWS_1254]),
    ("il", &[WINDOWS_1255, ISO_8859_8]),
    ("sa", &[WINDOWS_1256, ISO_8859_6]),
    ("lt", &[WINDOWS_1257, ISO_8859_13, ISO_8859_4]),
    ("vn", &[WINDOWS_1258]),
];

static CONFIGURED_HINT: RwLock<Option<Hint>> = RwLock::new(None);
static SYSTEM_HINT: LazyLock<Hint> = LazyLock::new(read_system_hint);

/// What is known of the legacy encoding that the user's files are likely to have.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Hint {
    pub(crate) region: Option<&'static str>,
    /// The user's own legacy encoding. A guess that agrees with it is reliable enough to write in.
    pub encoding: Option<&'static Encoding>,
}

impl Hint {
    /// Returns the hint of this process: the configured one, or else the system's.
    pub fn get_current() -> Hint {
        CONFIGURED_HINT.read().unwrap_or_else(PoisonError::into_inner).unwrap_or_else(|| *SYSTEM_HINT)
    }

    /// Overrides the system's hint for the whole process. `None` removes the override.
    pub fn set_override(hint: Option<Hint>) {
        *CONFIGURED_HINT.write().unwrap_or_else(PoisonError::into_inner) = hint;
    }

    /// Parses a WHATWG label. `utf-8` means no hint. Returns `None` for an encoding that has no region.
    pub fn from_label(label: &str) -> Option<Hint> {
        match Encoding::for_label(label.as_bytes())? {
            encoding if encoding == UTF_8 => Some(Hint::default()),
            encoding if encoding == GB18030 => Hint::from_encoding(GBK),
            encoding => Hint::from_encoding(encoding),
        }
    }

    fn from_encoding(encoding: &'static Encoding) -> Option<Hint> {
        let (region, _) = REGIONS.iter().find(|(_, encodings)| encodings.contains(&encoding))?;
        Some(Hint { region: Some(region), encoding: Some(encoding) })
    }

    fn from_code_page(code_page: u32) -> Option<Hint> {
        match code_page {
            932 => Hint::from_encoding(SHIFT_JIS),
            936 | 54936 => Hint::from_encoding(GBK),
            949 => Hint::from_encoding(EUC_KR),
            950 => Hint::from_encoding(BIG5),
            _ => Hint::from_label(&format!("windows-{code_page}")),
        }
    }

    /// Parses a POSIX locale name, `language_TERRITORY.codeset@modifier`.
    pub(crate) fn from_locale(locale: &str) -> Option<Hint> {
        let locale = locale.split('@').next()?.to_ascii_lowercase();
        let (name, codeset) = locale.split_once('.').unwrap_or((&locale, ""));
        let label = codeset.replace("eucjp", "euc-jp").replace("euckr", "euc-kr").replace("koi8r", "koi8-r");
        if let Some(hint) = Hint::from_label(&label).filter(|hint| hint.encoding.is_some()) {
            return Some(hint);
        }
        let (language, territory) = name.split_once('_')?;
        // Programmers everywhere use English locales, and a Western hint would rule out Central European text.
        if language == "en" || territory.len() != 2 || !territory.bytes().all(|byte| byte.is_ascii_lowercase()) {
            return None;
        }
        // With no input, chardetng returns the region's default encoding.
        let detector = EncodingDetector::new(Iso2022JpDetection::Deny);
        let hint = Hint::from_encoding(detector.guess(Some(territory.as_bytes()), Utf8Detection::Deny))?;
        // This locale names no legacy encoding. Any bytes decode in a single-byte one, so that remains only a guess.
        Some(Hint { encoding: hint.encoding.filter(|encoding| !encoding.is_single_byte()), ..hint })
    }
}

/// Returns a hint for each region that any process can have, and the absent hint.
pub(crate) fn list_hints() -> impl Iterator<Item = Hint> {
    REGIONS.iter().map(|(region, _)| Hint { region: Some(region), encoding: None }).chain([Hint::default()])
}

fn read_system_hint() -> Hint {
    let read_variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
    let locale = ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().find_map(read_variable);
    let locale_hint = locale.and_then(|locale| Hint::from_locale(&locale));
    locale_hint.or_else(|| Hint::from_code_page(platform::get_code_page()?)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn locale_gives_a_region_and_an_encoding() {
        for (locale, expected) in [
            ("zh_CN.UTF-8", Some(("cn", Some(GBK)))),
            ("zh_CN.GB18030", Some(("cn", Some(GBK)))),
            ("zh_HK", Some(("tw", Some(BIG5)))),
            ("ja_JP.eucJP", Some(("jp", Some(EUC_JP)))),
            ("ko_KR.utf8", Some(("kr", Some(EUC_KR)))),
            ("ru_RU.UTF-8", Some(("ru", None))),
            ("ru_RU.CP1251", Some(("ru", Some(WINDOWS_1251)))),
            ("de_DE.UTF-8@euro", Some(("fr", None))),
            ("en_US.UTF-8", None),
            ("C.UTF-8", None),
            ("x_é", None),
        ] {
            let actual = Hint::from_locale(locale).map(|hint| (hint.region.unwrap(), hint.encoding));
            assert_eq!(actual, expected, "{locale}");
        }
    }

    #[test]
    fn code_page_gives_its_encoding() {
        for (code_page, expected) in
            [(936, Some(GBK)), (1251, Some(WINDOWS_1251)), (874, Some(WINDOWS_874)), (65001, None)]
        {
            assert_eq!(Hint::from_code_page(code_page).and_then(|hint| hint.encoding), expected);
        }
    }
}
