//! The table of supported languages.

use std::path::Path;
use std::sync::{LazyLock, OnceLock};

use regex::Regex;
use tree_sitter::Query;

/// A tree-sitter grammar and the queries that find its definitions.
pub struct Language {
    pub name: &'static str,
    pub(crate) syntax: Syntax,
    /// The file extensions, separated by spaces. The first language that lists an extension is used for it.
    extensions: &'static str,
    pub(crate) grammar: fn() -> tree_sitter::Language,
    /// quiver's additions and overrides, followed by the grammar's own tag queries. The first matching pattern wins.
    tag_queries: &'static [&'static str],
    /// The query is compiled on first use, because compiling takes up to 100 ms.
    compiled_query: OnceLock<Query>,
}

/// A family of languages that share their comments, literals and forms of definition.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Syntax {
    C,
    Cpp,
    CSharp,
    Go,
    Java,
    /// This includes TypeScript and JSX.
    JavaScript,
    Markdown,
    Python,
    Rust,
}

impl Syntax {
    /// Returns whether `#` starts a preprocessor directive.
    pub fn has_directives(self) -> bool {
        matches!(self, Syntax::C | Syntax::Cpp | Syntax::CSharp)
    }
}

const fn define_language(
    name: &'static str,
    syntax: Syntax,
    extensions: &'static str,
    grammar: fn() -> tree_sitter::Language,
    tag_queries: &'static [&'static str],
) -> Language {
    Language { name, syntax, extensions, grammar, tag_queries, compiled_query: OnceLock::new() }
}

macro_rules! include_query {
    ($name:literal) => {
        include_str!(concat!("../queries/", $name, ".scm"))
    };
}

const TYPESCRIPT_TAG_QUERIES: &[&str] = &[
    include_query!("typescript"),
    include_query!("javascript"),
    tree_sitter_typescript::TAGS_QUERY,
    tree_sitter_javascript::TAGS_QUERY,
];

#[rustfmt::skip]
static LANGUAGES: [Language; 11] = [
    define_language("Rust", Syntax::Rust, "rs", || tree_sitter_rust::LANGUAGE.into(), &[include_query!("rust"), tree_sitter_rust::TAGS_QUERY]),
    define_language("TypeScript", Syntax::JavaScript, "ts mts cts", || tree_sitter_typescript::LANGUAGE_TYPESCRIPT.into(), TYPESCRIPT_TAG_QUERIES),
    define_language("TSX", Syntax::JavaScript, "tsx", || tree_sitter_typescript::LANGUAGE_TSX.into(), TYPESCRIPT_TAG_QUERIES),
    define_language("JavaScript", Syntax::JavaScript, "js jsx mjs cjs", || tree_sitter_javascript::LANGUAGE.into(), &[include_query!("javascript"), tree_sitter_javascript::TAGS_QUERY]),
    define_language("Python", Syntax::Python, "py pyi pyw", || tree_sitter_python::LANGUAGE.into(), &[tree_sitter_python::TAGS_QUERY]),
    define_language("Go", Syntax::Go, "go", || tree_sitter_go::LANGUAGE.into(), &[include_query!("go"), tree_sitter_go::TAGS_QUERY]),
    define_language("Java", Syntax::Java, "java", || tree_sitter_java::LANGUAGE.into(), &[include_query!("java"), tree_sitter_java::TAGS_QUERY]),
    define_language("C", Syntax::C, "c h", || tree_sitter_c::LANGUAGE.into(), &[include_query!("c"), tree_sitter_c::TAGS_QUERY]),
    define_language("C++", Syntax::Cpp, "cc cpp cxx c++ hh hpp hxx h++ ipp tcc inl", || tree_sitter_cpp::LANGUAGE.into(), &[include_query!("cpp"), include_query!("c"), tree_sitter_cpp::TAGS_QUERY]),
    define_language("C#", Syntax::CSharp, "cs", || tree_sitter_c_sharp::LANGUAGE.into(), &[include_query!("csharp"), tree_sitter_c_sharp::TAGS_QUERY]),
    define_language("Markdown", Syntax::Markdown, "md markdown mdx", || tree_sitter_md::LANGUAGE.into(), &[include_query!("markdown")]),
];

impl Language {
    /// Returns the language for the extension of `path`, ignoring case.
    pub fn from_path(path: &Path) -> Option<&'static Language> {
        let extension = path.extension()?.to_str()?;
        LANGUAGES
            .iter()
            .find(|language| language.extensions.split(' ').any(|candidate| candidate.eq_ignore_ascii_case(extension)))
    }

    /// Returns the display name of every supported language.
    pub fn list_names() -> impl Iterator<Item = &'static str> {
        LANGUAGES.iter().map(|language| language.name)
    }

    /// Returns C++ if this is C and `text` uses C++ syntax, because a `.h` file may be either.
    pub(crate) fn refine_by_content(&'static self, text: &str) -> &'static Language {
        // The literal newline lets the search use a vectorized prefilter, which `(?m)^` would not.
        static CPP_LINE_REGEX: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"\n(?:class |namespace |template ?<|public:|using )").expect("the pattern is valid")
        });
        let get_first_line = || format!("\n{}", text.lines().next().unwrap_or_default());
        if self.is_c() && (CPP_LINE_REGEX.is_match(text) || CPP_LINE_REGEX.is_match(&get_first_line())) {
            return LANGUAGES.iter().find(|language| language.syntax == Syntax::Cpp).unwrap_or(self);
        }
        self
    }

    /// Returns whether this is C, which includes every `.h` file.
    pub fn is_c(&self) -> bool {
        self.syntax == Syntax::C
    }

    pub(crate) fn is_markdown(&self) -> bool {
        self.syntax == Syntax::Markdown
    }

    pub(crate) fn get_query(&self) -> &Query {
        self.compiled_query.get_or_init(|| {
            let source = self.tag_queries.join("\n");
            let mut query = Query::new(&(self.grammar)(), &source)
                .unwrap_or_else(|error| panic!("invalid tag query for {}: {error}", self.name));
            // Disable the patterns for references, which are unused and far outnumber definitions.
            for pattern_index in 0..query.pattern_count() {
                if !source[query.start_byte_for_pattern(pattern_index)..query.end_byte_for_pattern(pattern_index)]
                    .contains("@definition.")
                {
                    query.disable_pattern(pattern_index);
                }
            }
            query
        })
    }
}
