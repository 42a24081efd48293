//! Parses the functions of the query language, such as `size:`, `ext:` and `parent:`.

use super::numbers::{self, FormatHint, ValueRange};
use super::term::{Modifiers, apply_kind_filter, is_absolute};
use super::{ParseResult, Parser, create_syntax_error, dates, is_word_terminator, macros};
use crate::{CompactMetadata, DuplicateKey, NumericField, QueryNode};

impl Parser<'_> {
    /// Parses the value of the function `name`, which starts at `start`. Returns `None` if there is no such function.
    pub(super) fn parse_function(
        &mut self,
        name: &str,
        start: usize,
        modifiers: Modifiers,
    ) -> ParseResult<Option<QueryNode>> {
        if let Some(hint) = macros::get_unsupported_function_hint(name) {
            return Err(create_syntax_error(start, format!("`{name}:` is not supported. {hint}")));
        }
        if let Some(field) = parse_numeric_field(name) {
            return self.parse_comparison(name, field).map(Some);
        }
        if let Some(node) = parse_flag_function(name) {
            return self.parse_attached_term(node, modifiers).map(Some);
        }
        if let Some(extensions) = macros::get_macro_extensions(name) {
            let node = self.build_extension_node(extensions.split_whitespace(), Modifiers::default())?;
            return self.parse_attached_term(node, modifiers).map(Some);
        }
        Ok(Some(match name {
            "ext" => self.parse_extension_list(modifiers)?,
            "parent" | "infolder" | "nosubfolders" => self.parse_parent(name, modifiers)?,
            "ancestor" => self.parse_ancestor(name, modifiers)?,
            "child" => self.parse_child(name, modifiers)?,
            "filelist" => self.parse_file_list(name, modifiers)?,
            "attrib" | "attributes" => self.parse_attributes(name)?,
            "count" => self.parse_count(name)?,
            _ => return Ok(None),
        }))
    }

    /// Combines `node`, a function that takes no value, with the term that directly follows it, as in `doc:report`.
    fn parse_attached_term(&mut self, node: QueryNode, modifiers: Modifiers) -> ParseResult {
        let mut nodes = vec![node];
        if self.peek().is_some_and(|next| next == '<' || !is_word_terminator(next)) {
            nodes.push(self.parse_nested(|parser| parser.parse_term(modifiers))?);
        }
        Ok(QueryNode::All(nodes))
    }

    fn parse_extension_list(&mut self, modifiers: Modifiers) -> ParseResult {
        if self.peek() == Some('<') {
            return Err(create_syntax_error(self.position, "`ext:` takes a list such as ext:jpg;png"));
        }
        let list = self.parse_word();
        let extensions =
            list.split([';', ',']).map(|item| item.strip_prefix("*.").unwrap_or(item).trim_start_matches('.'));
        self.build_extension_node(extensions, modifiers)
    }

    fn parse_parent(&mut self, name: &str, modifiers: Modifiers) -> ParseResult {
        let position = self.position;
        let directory = self.parse_directory_value(name)?;
        let at_start = is_absolute(&directory);
        let directory = if at_start { directory } else { format!("/{directory}") };
        let directory = if directory == "/" { &directory } else { directory.trim_end_matches('/') };
        let prefix = if !at_start && directory.contains(['*', '?']) { "*" } else { "" };
        let modifiers = Modifiers { at_start, at_end: true, match_path: Some(true), regex: false, ..modifiers };
        self.add_hint("parent: is not recursive. For everything under a directory, use the path option");
        Ok(QueryNode::Parent(self.build_text_pattern(&format!("{prefix}{directory}"), position, modifiers)?))
    }

    fn parse_ancestor(&mut self, name: &str, modifiers: Modifiers) -> ParseResult {
        let position = self.position;
        let directory = self.parse_directory_value(name)?;
        let modifiers = Modifiers {
            match_case: modifiers.match_case,
            match_diacritics: modifiers.match_diacritics,
            wildcards: Some(false),
            at_start: is_absolute(&directory),
            ..Modifiers::default()
        };
        let prefix = if modifiers.at_start { "" } else { "/" };
        self.build_text_node(&format!("{prefix}{}/", directory.trim_end_matches('/')), position, modifiers)
    }

    fn parse_child(&mut self, name: &str, modifiers: Modifiers) -> ParseResult {
        let position = self.position;
        let pattern = self.parse_value(name)?;
        Ok(QueryNode::Child(self.build_text_node(&pattern, position, modifiers)?.into()))
    }

    fn parse_file_list(&mut self, name: &str, modifiers: Modifiers) -> ParseResult {
        let position = self.position;
        let mut list = self.parse_value(name)?;
        while self.peek() == Some('|') {
            self.position += 1;
            list = format!("{list}|{}", self.parse_word());
        }
        let modifiers = Modifiers { at_start: true, at_end: true, ..modifiers };
        let mut nodes = Vec::new();
        for file_name in list.split(['|', ';']).filter(|file_name| !file_name.is_empty()) {
            self.increment_term_count()?;
            nodes.push(self.build_text_node(file_name, position, modifiers)?);
        }
        Ok(QueryNode::Any(nodes))
    }

    fn parse_attributes(&mut self, name: &str) -> ParseResult {
        let position = self.position;
        let mut bits = 0;
        for letter in self.parse_value(name)?.chars() {
            bits |= CompactMetadata::parse_attribute_letter(letter)
                .ok_or_else(|| create_syntax_error(position, "the attributes are the letters ACDEHILNOPRSTV"))?;
        }
        Ok(QueryNode::Attributes(bits))
    }

    fn parse_count(&mut self, name: &str) -> ParseResult {
        let position = self.position;
        let value = self.parse_value(name)?;
        let count = value.parse().map_err(|_| create_syntax_error(position, "`count:` takes a whole number"))?;
        self.max_results = Some(self.max_results.map_or(count, |previous| previous.min(count)));
        Ok(QueryNode::MATCH_ALL)
    }

    fn parse_value(&mut self, name: &str) -> ParseResult<String> {
        let position = self.position;
        Some(self.parse_word())
            .filter(|value| !value.is_empty())
            .ok_or_else(|| create_syntax_error(position, format!("`{name}:` needs a value")))
    }

    fn parse_directory_value(&mut self, name: &str) -> ParseResult<String> {
        self.parse_value(name).map(|directory| self.normalize_path(&directory))
    }

    fn parse_comparison(&mut self, name: &str, field: NumericField) -> ParseResult {
        let is_next =
            |operator: &&str| operator.chars().eq(self.chars[self.position..].iter().copied().take(operator.len()));
        let operator = ["<=", ">=", "==", "!=", "<", ">", "=", "!"].into_iter().find(is_next).unwrap_or("");
        self.position += operator.len();
        let position = self.position;
        let value = self.parse_value(name)?.to_ascii_lowercase();
        let is_date = matches!(
            field,
            NumericField::Modified | NumericField::Created | NumericField::Accessed | NumericField::Changed
        );
        let is_negated = operator.starts_with('!');
        // `=last7days` matches the whole period, not only its boundary.
        let operator = if is_date && !operator.contains(['<', '>']) { "" } else { operator };
        let parse_value = |value: &str| -> Result<ValueRange, FormatHint> {
            match field {
                NumericField::Size => numbers::parse_size(value),
                _ if is_date => dates::parse_date(value, self.options.now.get_or_init(jiff::ZonedDateTime::now)),
                _ => numbers::parse_integer(value),
            }
        };
        let range = match &*value {
            "unknown" if !operator.contains(['<', '>']) => None,
            _ => Some(numbers::parse_range(operator, &value, parse_value).map_err(|hint| {
                create_syntax_error(
                    position,
                    format!("`{}` is no value for `{name}:`. {hint}", value.chars().take(40).collect::<String>()),
                )
            })?),
        };
        let in_range = |range| QueryNode::Numeric(field, Some(range));
        Ok(match range {
            // Like any other comparison, this one excludes the entries whose field is unknown.
            Some(range) if is_negated => {
                QueryNode::Any(vec![in_range(i64::MIN..range.start), in_range(range.end..i64::MAX)])
            }
            None if is_negated => in_range(i64::MIN..i64::MAX),
            range => QueryNode::Numeric(field, range),
        })
    }

    /// Returns a node for the files with any extension in `list`. A list with only empty items matches files without
    /// one.
    fn build_extension_node<'e>(&mut self, list: impl Iterator<Item = &'e str>, modifiers: Modifiers) -> ParseResult {
        let modifiers = Modifiers {
            match_case: modifiers.match_case,
            match_diacritics: modifiers.match_diacritics,
            ..Modifiers::default()
        };
        let mut list: Vec<&str> = list.collect();
        if list.iter().any(|extension| !extension.is_empty()) {
            list.retain(|extension| !extension.is_empty());
        }
        let mut build_node = |extension: &str| {
            self.increment_term_count()?;
            match extension {
                "" => Ok(QueryNode::Not(self.build_text_node(".", self.position, modifiers)?.into())),
                _ => self.build_text_node(&format!("*.{extension}"), self.position, modifiers),
            }
        };
        Ok(apply_kind_filter(
            QueryNode::Any(list.into_iter().map(&mut build_node).collect::<ParseResult<_>>()?),
            Some(false),
        ))
    }
}

fn parse_numeric_field(name: &str) -> Option<NumericField> {
    Some(match name {
        "size" => NumericField::Size,
        "dm" | "datemodified" => NumericField::Modified,
        "dc" | "datecreated" => NumericField::Created,
        "da" | "dateaccessed" => NumericField::Accessed,
        "rc" | "recentchange" => NumericField::Changed,
        "parents" | "depth" => NumericField::Depth,
        "len" => NumericField::NameLength,
        "childcount" => NumericField::ChildCount,
        "childfilecount" => NumericField::ChildFileCount,
        "childfoldercount" => NumericField::ChildDirectoryCount,
        _ => return None,
    })
}

fn parse_flag_function(name: &str) -> Option<QueryNode> {
    Some(match name {
        "empty" => QueryNode::Numeric(NumericField::ChildCount, Some(0..1)),
        "root" => QueryNode::Numeric(NumericField::Depth, Some(0..2)),
        "dupe" => QueryNode::Duplicate(DuplicateKey::Name),
        "namepartdupe" => QueryNode::Duplicate(DuplicateKey::Stem),
        "attribdupe" => QueryNode::Duplicate(DuplicateKey::Attributes),
        "sizedupe" | "dmdupe" | "dcdupe" | "dadupe" => {
            QueryNode::Duplicate(DuplicateKey::Numeric(parse_numeric_field(name.strip_suffix("dupe")?)?))
        }
        _ => return None,
    })
}
