//! Edits the `[Everything]` section of Everything.ini, and preserves every other line.

pub(crate) struct Ini {
    /// The lines of the file, with their terminators.
    lines: Vec<String>,
    /// The index of the first line after the section's heading.
    section_start: usize,
}

impl Ini {
    pub(crate) fn new(text: &str) -> Ini {
        let mut lines: Vec<String> = text.split_inclusive('\n').map(str::to_owned).collect();
        if let Some(last) = lines.last_mut().filter(|last| !last.ends_with('\n')) {
            last.push_str("\r\n");
        }
        let heading = lines.iter().position(|line| line.trim_start_matches('\u{feff}').trim() == "[Everything]");
        let heading = heading.unwrap_or_else(|| {
            lines.push("[Everything]\r\n".into());
            lines.len() - 1
        });
        Ini { lines, section_start: heading + 1 }
    }

    /// Enables the HTTP server on loopback only, without file downloads. An existing login is kept.
    pub(crate) fn enable_http_server(&mut self, port: u16, username: &str, password: &str) {
        self.set("http_server_enabled", "1");
        self.set("http_server_port", &port.to_string());
        self.set("http_server_bindings", "127.0.0.1");
        self.set("http_server_allow_file_download", "0");
        if self.get("http_server_username").is_empty() && self.get("http_server_password").is_empty() {
            self.set("http_server_username", username);
            self.set("http_server_password", password);
        }
    }

    pub(crate) fn get(&self, key: &str) -> &str {
        self.find_entry(key).map_or("", |(_, value)| value)
    }

    pub(crate) fn to_text(&self) -> String {
        self.lines.concat()
    }

    fn set(&mut self, key: &str, value: &str) {
        let line = format!("{key}={value}\r\n");
        match self.find_entry(key) {
            Some((index, _)) => self.lines[index] = line,
            None => self.lines.insert(self.section_start, line),
        }
    }

    fn find_entry(&self, key: &str) -> Option<(usize, &str)> {
        let mut section =
            self.lines.iter().enumerate().skip(self.section_start).take_while(|(_, line)| !line.starts_with('['));
        section.find_map(|(index, line)| Some((index, line.strip_prefix(key)?.strip_prefix('=')?.trim())))
    }
}
