//! Opens one entry of a read as lines, whether it names a text file, a PDF, a notebook, a directory, a symbol or a URL.

use std::fs::File;
use std::io::{self, Seek};
use std::path::{Path, PathBuf};

use quiver_files::{Excerpt, LineWindow};
use quiver_text::{BinaryKind, ContentClass, Encoding, UTF_8};

use super::opened_file::ContentKind;
use super::page_map::{PagedText, parse_pages};
use super::symbol::SymbolSearch;
use super::{OpenedFile, ReadError, ReadRequest, ReadView, notebook, outline, pdf};
use crate::arguments::parse_encoding;
use crate::notes::{describe_guessed_text, format_size};
use crate::resource::{self, Resource, ResourceBody};
use crate::{CallContext, ToolError, ToolState, paths};

/// The arguments that apply to only some kinds of path.
enum ReadArgument {
    Encoding,
    Pages,
    Hex,
    Outline,
    Symbol,
}

impl ReadRequest {
    /// Opens the path or URL of this request. Lines over `max_line_bytes` are truncated.
    ///
    /// `max_bytes` bounds the text that the caller will use, which lets PDF extraction and symbol search stop early.
    pub fn open(
        &self,
        tool_state: &ToolState,
        call: &CallContext,
        max_line_bytes: usize,
        max_bytes: usize,
    ) -> Result<OpenedFile, ReadError> {
        if self.limit == Some(0) {
            return Err(ReadError::ZeroLimit);
        }
        if self.symbol.is_some()
            && (self.pages.is_some() || matches!(self.view, Some(ReadView::Hex | ReadView::Outline)))
        {
            return Err(ReadError::SymbolWithViewOrPages);
        }
        if self.has_line_suffix(call) {
            return Err(ReadError::ConflictingLineSuffix);
        }
        let window = LineWindow {
            offset: self.offset.unwrap_or(1),
            limit: self.limit.unwrap_or(u64::MAX),
            max_line_bytes,
            max_bytes,
        };
        let opener = FileOpener { request: self, tool_state, call, window };
        let mut opened = match resource::parse_scheme(&self.path) {
            Some(_) => opener.open_url()?,
            None => opener.open_path(Path::new(&self.path))?,
        };
        if let Some(path) = &opened.absolute_path {
            opened.notes.extend(tool_state.conflicts.get_file_note(path, call));
        }
        let Excerpt { first_line, total_lines, .. } = opened.excerpt;
        if total_lines > 0 && first_line > total_lines {
            opened.notes.push(format!("Offset {first_line} is past the end. For the last lines, give a negative one"));
        }
        Ok(opened)
    }

    /// Fails if one of `arguments` is set, because none of them applies to `subject`.
    fn reject_inapplicable_arguments(
        &self,
        subject: &'static str,
        arguments: &[ReadArgument],
    ) -> Result<(), ReadError> {
        for argument in arguments {
            let (argument, is_set) = match argument {
                // All output is UTF-8, so that encoding contradicts nothing.
                ReadArgument::Encoding => {
                    ("encoding", self.parse_forced_encoding()?.is_some_and(|encoding| encoding != UTF_8))
                }
                ReadArgument::Pages => ("pages", self.pages.is_some()),
                ReadArgument::Hex => ("view: hex", self.view == Some(ReadView::Hex)),
                ReadArgument::Outline => ("view: outline", self.view == Some(ReadView::Outline)),
                ReadArgument::Symbol => ("symbol", self.symbol.is_some()),
            };
            if is_set {
                return Err(ReadError::InapplicableArgument { argument, subject });
            }
        }
        Ok(())
    }

    /// Returns whether this request for a notebook is for its cells, and not for its raw lines.
    fn selects_cells(&self) -> Result<bool, ReadError> {
        if self.pages.is_some() {
            self.reject_inapplicable_arguments("a notebook's cells", &[ReadArgument::Encoding, ReadArgument::Outline])?;
            if self.view == Some(ReadView::Text) {
                return Err(ReadError::InapplicableArgument { argument: "pages", subject: "a notebook's raw lines" });
            }
            return Ok(true);
        }
        let has_range = self.offset.is_some() || self.limit.is_some();
        let is_utf8 = self.parse_forced_encoding()?.is_none_or(|encoding| encoding == UTF_8);
        Ok(!has_range && is_utf8 && self.view.is_none_or(|view| view == ReadView::Auto))
    }

    pub(super) fn parse_forced_encoding(&self) -> Result<Option<&'static Encoding>, ToolError> {
        self.encoding.as_deref().map(parse_encoding).transpose()
    }
}

/// The inputs that every way of opening `request` shares.
struct FileOpener<'a> {
    request: &'a ReadRequest,
    tool_state: &'a ToolState,
    call: &'a CallContext,
    window: LineWindow,
}

impl FileOpener<'_> {
    fn open_url(&self) -> Result<OpenedFile, ReadError> {
        let request = self.request;
        let Resource { url, body, mut notes } = resource::resolve_url(&request.path, self.tool_state, self.call)?;
        let text = match body {
            ResourceBody::File(path) => {
                return Ok(OpenedFile { display_path: url, notes, absolute_path: None, ..self.open_path(&path)? });
            }
            ResourceBody::Text(text) => text,
        };
        let arguments = [ReadArgument::Encoding, ReadArgument::Pages, ReadArgument::Hex];
        request.reject_inapplicable_arguments("the text of a URL", &arguments)?;
        if request.symbol.is_some() || request.view == Some(ReadView::Outline) {
            notes.push("It is no source file, so it is read as text".to_owned());
        }
        let excerpt = Excerpt::from_text(text, self.window);
        Ok(OpenedFile { notes, ..OpenedFile::new(url, excerpt, UTF_8.name(), ContentKind::Lines) })
    }

    /// Opens `path`, which may be relative to the root. If it does not exist, the error suggests similar paths.
    fn open_path(&self, path: &Path) -> Result<OpenedFile, ReadError> {
        let result = match &self.request.symbol {
            Some(symbol) => self.open_symbol(symbol, path),
            None => self.open_file(self.call.root.to_absolute_path(path)),
        };
        match result {
            Err(ReadError::Io(error))
                if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::InvalidFilename) =>
            {
                let suggestion = paths::suggest_path(&self.request.path, self.tool_state, self.call);
                Err(ReadError::NotFound { suggestion })
            }
            result => result,
        }
    }

    fn open_symbol(&self, symbol: &str, path: &Path) -> Result<OpenedFile, ReadError> {
        let absolute_path = self.call.root.to_absolute_path(path);
        if absolute_path.metadata()?.is_file() {
            let (mut file, _) = quiver_os::open_file(&absolute_path)?;
            if pdf::is_pdf(&quiver_text::read_header(&mut file)?, &absolute_path) {
                self.request.reject_inapplicable_arguments("a PDF", &[ReadArgument::Symbol])?;
            }
        }
        let encoding = self.request.parse_forced_encoding()?;
        let search = SymbolSearch { path, encoding, tool_state: self.tool_state, call: self.call };
        let result = search.find_definitions(symbol, self.window.max_bytes)?;
        let opened = self.wrap_text(&absolute_path, result.text, UTF_8.name(), ContentKind::Symbol(symbol.to_owned()));
        Ok(OpenedFile { notes: result.notes, absolute_path: result.absolute_path, ..opened })
    }

    fn open_file(&self, path: PathBuf) -> Result<OpenedFile, ReadError> {
        let request = self.request;
        let (mut file, metadata) = match quiver_os::open_file(&path) {
            Err(_) if path.is_dir() => return self.open_directory(&path),
            result => result?,
        };
        if request.view == Some(ReadView::Hex) {
            request.reject_inapplicable_arguments("view: hex", &[ReadArgument::Encoding, ReadArgument::Pages])?;
            let excerpt = quiver_files::read_hex(file, metadata.len(), self.window)?;
            return Ok(OpenedFile::new(self.to_display_path(&path), excerpt, "hex", ContentKind::Hex));
        }
        let header = quiver_text::read_header(&mut file)?;
        let forced_encoding = request.parse_forced_encoding()?;
        let is_pdf = pdf::is_pdf(&header, &path);
        if is_pdf && forced_encoding.is_none() {
            return self.open_pdf(&path);
        }
        let mut notebook_note = None;
        if notebook::is_notebook(&path) && request.selects_cells()? {
            match notebook::render_cells(&mut file, metadata.len(), parse_pages(request.pages.as_deref())?) {
                Err(ReadError::Notebook(reason)) if request.pages.is_none() => {
                    notebook_note = Some(format!("It is read as text, since {reason}"));
                    file.rewind()?;
                }
                result => {
                    let opened = self.wrap_paged_text(&path, result?, "notebook");
                    return Ok(OpenedFile { absolute_path: Some(path), ..opened });
                }
            }
        }
        if request.pages.is_some() {
            return Err(if is_pdf { ReadError::PagesWithEncoding } else { ReadError::PagesWithoutPdf });
        }
        let mut opened = self.open_text(path, file, metadata.len(), &header)?;
        opened.notes.extend(notebook_note);
        Ok(opened)
    }

    /// Opens `file`, which has `len` bytes and starts with `header`, as lines. A binary file gets only a note.
    fn open_text(&self, path: PathBuf, file: File, len: u64, header: &[u8]) -> Result<OpenedFile, ReadError> {
        let request = self.request;
        let forced_encoding = request.parse_forced_encoding()?;
        let cancellation = self.call.create_timeout_token();
        let (excerpt, detected) = quiver_files::read_lines(file, len, forced_encoding, self.window, &cancellation)?;
        let display_path = self.to_display_path(&path);
        let is_encoding_guessed = forced_encoding.is_none() && detected.bom_len == 0 && detected.encoding != UTF_8;
        let binary_kind = BinaryKind::from_header(header, &path);
        let is_binary = match binary_kind {
            // No `encoding` decodes it, and its little-endian BOM starts with that of UTF-16.
            Some(BinaryKind::Utf32) => true,
            // A small compressed file may have no NUL.
            Some(BinaryKind::Archive { .. }) if is_encoding_guessed => true,
            _ => detected.content_class != ContentClass::Text && forced_encoding.is_none(),
        };
        if is_binary {
            let notes = vec![describe_binary_file(binary_kind, len, detected.content_class)];
            let excerpt = Excerpt::from_text(String::new(), self.window);
            return Ok(OpenedFile { notes, ..OpenedFile::new(display_path, excerpt, "binary", ContentKind::Binary) });
        }
        let mut opened = OpenedFile::new(display_path, excerpt, detected.encoding.name(), ContentKind::Lines);
        opened.is_encoding_guessed = is_encoding_guessed;
        if let Some(kind @ BinaryKind::Utf16WithoutBom(encoding)) = binary_kind
            && encoding != detected.encoding
        {
            opened.notes.extend(kind.get_advice().map(|advice| format!("It is {kind}. {advice}")));
        }
        if request.view == Some(ReadView::Outline) {
            match self.open_outline(&path, forced_encoding, opened.encoding) {
                Ok(mut outline) => {
                    if is_encoding_guessed && outline.has_non_ascii_signature() {
                        outline.notes.push(describe_guessed_text(&outline.display_path));
                    }
                    return Ok(outline);
                }
                Err(reason) => opened.notes.push(format!("It is read as text, since {reason}")),
            }
        }
        Ok(OpenedFile { absolute_path: Some(path), ..opened })
    }

    fn open_outline(
        &self,
        path: &Path,
        forced_encoding: Option<&'static Encoding>,
        encoding_name: &'static str,
    ) -> Result<OpenedFile, outline::NoOutlineReason> {
        let outline = outline::load_outline(path, forced_encoding)?;
        let text = outline.definitions.iter().map(outline::format_row).collect();
        let mut opened = self.wrap_text(path, text, encoding_name, ContentKind::Outline(outline.definitions));
        if outline.has_errors {
            opened.notes.push("Some of it did not parse, so definitions may be missing".to_owned());
        }
        Ok(opened)
    }

    fn open_directory(&self, path: &Path) -> Result<OpenedFile, ReadError> {
        let arguments = [ReadArgument::Encoding, ReadArgument::Pages, ReadArgument::Hex, ReadArgument::Outline];
        self.request.reject_inapplicable_arguments("a directory", &arguments)?;
        // `folder` is the released value of the `encoding` field for a directory.
        Ok(self.wrap_text(path, format_directory_entries(path)?, "folder", ContentKind::Directory))
    }

    fn open_pdf(&self, path: &Path) -> Result<OpenedFile, ReadError> {
        /// The lines before `offset` must be extracted too. Their mean length is far below this.
        const SKIPPED_LINE_BYTES: usize = 4096;
        self.request.reject_inapplicable_arguments("a PDF", &[ReadArgument::Outline])?;
        let skipped_line_count = usize::try_from(self.window.offset).unwrap_or(usize::MAX).saturating_sub(1);
        let max_bytes = self.window.max_bytes.saturating_add(skipped_line_count.saturating_mul(SKIPPED_LINE_BYTES));
        let paged_text = pdf::extract_text(path, self.request.pages.as_deref(), max_bytes, self.call)?;
        Ok(self.wrap_paged_text(path, paged_text, "pdf"))
    }

    fn wrap_paged_text(&self, path: &Path, paged_text: PagedText, encoding: &'static str) -> OpenedFile {
        let PagedText { text, page_map, notes } = paged_text;
        OpenedFile { notes, ..self.wrap_text(path, text, encoding, ContentKind::Paged(page_map)) }
    }

    /// Returns the selected lines of `text`, which was generated from `path`, as an opened file.
    fn wrap_text(&self, path: &Path, text: String, encoding: &'static str, content_kind: ContentKind) -> OpenedFile {
        OpenedFile::new(self.to_display_path(path), Excerpt::from_text(text, self.window), encoding, content_kind)
    }

    fn to_display_path(&self, absolute_path: &Path) -> String {
        let display_path = self.call.root.format_display_path(absolute_path);
        if display_path.is_empty() { ".".into() } else { display_path }
    }
}

/// Returns a note with the type and size of a binary file, and a way to view it.
fn describe_binary_file(kind: Option<BinaryKind>, size_bytes: u64, content_class: ContentClass) -> String {
    let advice = match kind {
        Some(BinaryKind::Other { mime_type }) if mime_type.starts_with("image/") => {
            "To see it, use the host's image tool, such as read_image".to_owned()
        }
        None if content_class == ContentClass::TextWithNul => {
            "It is text but for a few NULs: set encoding, e.g. utf-8 or utf-16le, or view: hex".to_owned()
        }
        _ => match kind.and_then(|kind| kind.get_advice()) {
            Some(advice) => format!("{advice}. For its bytes, set view: hex"),
            None => "For its bytes, set view: hex".to_owned(),
        },
    };
    let description = kind.map_or_else(|| "type unknown".to_owned(), |kind| kind.to_string());
    let exact_size = if size_bytes < 1024 { String::new() } else { format!(" ({size_bytes} bytes)") };
    format!("Binary file, {description}, {}{exact_size}. {advice}", format_size(size_bytes))
}

/// Lists the entries of `directory`, one per line. Subdirectories come first and end in a slash.
fn format_directory_entries(directory: &Path) -> io::Result<String> {
    let mut directory_rows = Vec::new();
    let mut file_rows = Vec::new();
    for entry in directory.read_dir()? {
        let entry = entry?;
        let file_name = entry.file_name();
        if quiver_tree::is_temp_file_name(file_name.as_encoded_bytes()) {
            continue;
        }
        let file_type = entry.file_type()?;
        let name = quiver_tree::escape_path(file_name.as_encoded_bytes());
        if file_type.is_dir() || file_type.is_symlink() && entry.path().is_dir() {
            directory_rows.push(name + "/\n");
        } else {
            file_rows.push(name + "\n");
        }
    }
    directory_rows.sort_unstable();
    file_rows.sort_unstable();
    Ok(directory_rows.into_iter().chain(file_rows).collect())
}
