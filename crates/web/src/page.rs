//! HTML fetching and parsing, shared by the scraped engines.

use quiver_http::{RedirectPolicy, Request, Response, Url};
use scraper::{ElementRef, Html, Node, Selector};

use crate::AttemptOutcome;
use crate::error::ProviderError;
use crate::exchange::{ProviderContext, ProviderResult, add_headers};
use crate::source::{ProviderResponse, Source};

/// Parsing is quadratic in the nesting depth and cannot be interrupted. A results page has a few thousand tags.
const MAX_TAGS: usize = 20_000;
/// This is far more than the displayed length of a snippet.
const MAX_MARKUP_BYTES: usize = 8 << 10;

pub(crate) struct HtmlPage {
    pub html: Html,
    response: Response,
}

impl HtmlPage {
    /// Sends `request` with a browser's headers, which the engines require, and parses the response.
    pub fn fetch(context: &ProviderContext<'_>, request: Request) -> Result<HtmlPage, ProviderError> {
        let referer = Url::parse(&request.url).map(|url| url.origin().ascii_serialization() + "/").unwrap_or_default();
        let headers = [
            ("user-agent", "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"),
            ("accept", "text/html,application/xhtml+xml"),
            ("accept-language", context.query.language_tag.as_deref().unwrap_or("en")),
            ("referer", &referer),
        ];
        let response = context.send_with_retries(&add_headers(request, headers), RedirectPolicy::SameOrigin)?;
        if response.body.iter().filter(|&&byte| byte == b'<').count() > MAX_TAGS {
            return Err(ProviderError::new(
                AttemptOutcome::LayoutChanged,
                format!("the page has over {MAX_TAGS} tags"),
            ));
        }
        Ok(HtmlPage { html: Html::parse_document(&String::from_utf8_lossy(&response.body)), response })
    }

    pub fn select_all(&self, selector: &str) -> Vec<ElementRef<'_>> {
        select_all(self.html.root_element(), selector)
    }

    /// Returns `sources`, or classifies a page without any by its status, `blocked_markers` and `empty_markers`.
    /// The markers are ignored if there are results, because a result can contain one.
    pub fn classify_results(
        &self,
        sources: impl IntoIterator<Item = Source>,
        blocked_markers: &[&str],
        empty_markers: &[&str],
    ) -> ProviderResult {
        let results: ProviderResponse = sources.into_iter().collect();
        let head = &self.response.head;
        let text = format!(
            "{} {} {}",
            head.url.path(),
            head.get_header("location").unwrap_or_default(),
            String::from_utf8_lossy(&self.response.body)
        );
        let contains_any = |markers: &[&str]| markers.iter().any(|marker| text.contains(marker));
        match head.status {
            _ if !results.sources.is_empty() => Ok(results),
            200 if contains_any(empty_markers) => Ok(results),
            status if contains_any(blocked_markers) || matches!(status, 300..400 | 403 | 429) => Err(ProviderError {
                retry_after: ProviderError::from_response(&self.response).retry_after,
                ..ProviderError::new(AttemptOutcome::Blocked, "the engine requires a browser")
            }),
            200..300 => Err(ProviderError::from_unknown_format()),
            _ => Err(ProviderError::from_response(&self.response)),
        }
    }

    /// Returns the target of `link`, or `None` if it is a page of `engine_host`. The engine's own redirect is unwrapped
    /// if one of its query `parameters` holds the target.
    pub fn resolve_link(&self, link: ElementRef<'_>, parameters: &[&str], engine_host: &str) -> Option<String> {
        let url = self.response.head.url.join(link.attr("href")?).ok()?;
        let is_engine_url = |url: &Url| {
            url.origin() == self.response.head.url.origin()
                || url.host_str().is_some_and(|host| host.trim_start_matches("www.") == engine_host)
        };
        let redirect_target = url.query_pairs().find(|(name, _)| is_engine_url(&url) && parameters.contains(&&**name));
        let url = redirect_target.map_or(Some(url.clone()), |(_, target)| Url::parse(&target).ok())?;
        (!is_engine_url(&url)).then(|| url.into())
    }
}

pub(crate) fn select_all<'h>(root: ElementRef<'h>, selector: &str) -> Vec<ElementRef<'h>> {
    root.select(&Selector::parse(selector).expect("the selector is valid")).collect()
}

pub(crate) fn select_first<'h>(root: ElementRef<'h>, selector: &str) -> Option<ElementRef<'h>> {
    select_all(root, selector).into_iter().next()
}

/// Returns the text of the first element under `root` that matches `selector`, without styles and scripts.
pub(crate) fn select_text(root: ElementRef<'_>, selector: &str) -> String {
    select_first(root, selector).map(get_element_text).unwrap_or_default()
}

pub(crate) fn get_element_text(element: ElementRef<'_>) -> String {
    let is_code = |node: &Node| node.as_element().is_some_and(|element| ["style", "script"].contains(&element.name()));
    let visible_nodes =
        element.descendants().filter(|node| !node.parent().is_some_and(|parent| is_code(parent.value())));
    visible_nodes.filter_map(|node| node.value().as_text().map(|text| &**text)).collect()
}

/// Returns `markup` with its tags removed and its entities decoded.
pub(crate) fn strip_markup(markup: &str) -> String {
    let markup = &markup[..markup.floor_char_boundary(MAX_MARKUP_BYTES)];
    if markup.contains(['<', '&']) {
        get_element_text(Html::parse_fragment(markup).root_element())
    } else {
        markup.to_owned()
    }
}
