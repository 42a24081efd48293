//! Lookup tables for character macros, extension macros and unsupported functions.

/// Parses a macro such as `quot:` at the start of `text`, and returns its character and the length of the macro.
pub(super) fn parse_character_macro(text: &[char]) -> Option<(char, usize)> {
    let name_length = text.iter().take(10).position(|&c| c == ':')?;
    let name: String = text[..name_length].iter().collect();
    let character = match &*name {
        "quot" => '"',
        "apos" => '\'',
        "amp" => '&',
        "lt" => '<',
        "gt" => '>',
        _ => {
            let number = name.strip_prefix('#')?;
            let code = number.strip_prefix('x').map_or_else(|| number.parse(), |hex| u32::from_str_radix(hex, 16));
            char::from_u32(code.ok().filter(|&code| code != 0)?)?
        }
    };
    Some((character, name_length + 1))
}

/// Returns the extensions of the macro `name`, separated by whitespace.
///
/// These are Everything's lists plus newer formats, without those that source files share (`ts`, `mts`, `rpm`, `mod`).
pub(super) fn get_macro_extensions(name: &str) -> Option<&'static str> {
    Some(match name {
        "audio" => {
            "aac ac3 aif aifc aiff au cda dts fla flac it m1a m2a m3u m4a mid midi mka mp2 mp3 mpa ogg opus ra rmi snd \
             spc umx voc wav wma xm"
        }
        "zip" => "7z ace arj bz2 cab gz gzip jar r0? r1? r2? rar tar tgz xz z zip zst",
        "doc" => {
            "c chm cpp csv cxx doc docm docx dot dotm dotx h hpp htm html hxx ini java lua md mht mhtml odp ods odt pdf \
             potm potx ppam pps ppsm ppsx ppt pptm pptx rtf sldm sldx thmx txt vsd wpd wps wri xlam xls xlsb xlsm xlsx \
             xltm xltx xml"
        }
        "exe" => "bat cmd exe msi msp msu scr",
        "pic" => "ani avif bmp gif heic ico jpe jpeg jpg pcx png psd svg tga tif tiff webp wmf",
        "video" => {
            "3g2 3gp 3gp2 3gpp amr amv asf avi bdmv bik d2v divx drc dsa dsm dss dsv evo f4v flc fli flic flv hdmov ifo \
             ivf m1v m2p m2t m2ts m2v m4b m4p m4v mkv mov mp2v mp4 mp4v mpe mpeg mpg mpls mpv2 mpv4 ogm ogv pss pva qt \
             ram ratdvd rm rmm rmvb roq smil smk swf tp tpr vob vp6 webm wm wmp wmv"
        }
        _ => return None,
    })
}

/// Returns an alternative if `name` is an Everything function that needs more than names, sizes and dates.
pub(super) fn get_unsupported_function_hint(name: &str) -> Option<&'static str> {
    Some(match name {
        "content" | "ansicontent" | "utf8content" | "utf16content" | "utf16becontent" => {
            "To search inside files, use grep"
        }
        "album" | "artist" | "comment" | "genre" | "title" | "track" | "year" => {
            "Find the files with audio:, and read their tags with a command such as ffprobe"
        }
        "width" | "height" | "dimensions" | "orientation" | "bitdepth" => {
            "Find the files with pic:, and measure them with a command such as file"
        }
        "type" => "Use ext:, file: or folder:",
        "shell" => "Give the directory as the path option",
        "dr" | "daterun" | "runcount" | "frn" | "fsi" | "filelistfilename" => "Only a real Everything has it",
        "stem" | "ancestor-name" | "parent-name" | "parent-path" | "parent-size" => {
            "It belongs to Everything 1.5. Use wildcards, path: or parent:"
        }
        _ => return None,
    })
}
