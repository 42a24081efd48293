//! OpenAI's Responses API, with its web search tool.

use quiver_http::{Response, Url};

use super::prelude::*;
use crate::exchange::parse_events;

pub(super) const PROVIDER: Provider = Provider {
    base_url_variables: &["OPENAI_BASE_URL"],
    ..Provider::new("codex", AccessKind::ModelKey, &["OPENAI_API_KEY"], search)
};

fn search(context: &ProviderContext<'_>) -> ProviderResult {
    let body = json!({
        "model": context.route.model,
        "stream": true,
        "store": false,
        "instructions": super::SYSTEM_PROMPT,
        "include": ["web_search_call.action.sources"],
        "input": [{ "type": "message", "role": "user", "content": [{ "type": "input_text", "text": context.format_query(Dialect::FULL) }] }],
        "tools": [{ "type": "web_search", "filters": { "allowed_domains": context.query.get_hosts(false) } }],
        "tool_choice": { "type": "web_search" },
    });
    parse_response(&context.send_checked(&add_headers(
        build_json_request(context.build_url("https://api.openai.com", "/v1/responses"), body),
        [context.build_bearer_header()],
    ))?)
}

/// Parses a streamed or plain response of the Responses API.
pub(super) fn parse_response(response: &Response) -> ProviderResult {
    let events = parse_events(response);
    let is_error = |part: &&Value| !part["error"].is_null() || part["type"] == "error";
    if let Some(error) = events.iter().flat_map(|event| [event, &event["response"]]).find(is_error) {
        return Err(ProviderError::from_json(None, error));
    }
    let completed_items =
        events.iter().filter(|event| event["type"] == "response.output_item.done").map(|event| &event["item"]);
    let output: Vec<&Value> =
        completed_items.chain(events.iter().flat_map(|event| iter_json_array(&event["output"]))).collect();
    if output.is_empty()
        && !events.iter().any(|event| event["output"].is_array() || event["type"] == "response.completed")
    {
        return Err(ProviderError::from_unknown_format());
    }
    let messages = output.iter().filter(|item| item["type"] == "message" && item["phase"] != "commentary");
    let parts: Vec<&Value> = messages.flat_map(|message| iter_json_array(&message["content"])).collect();
    let cited_sources = parts.iter().flat_map(|part| {
        iter_json_array(&part["annotations"])
            .filter_map(|annotation| parse_citation(annotation, &get_json_text(&part["text"])))
    });
    let consulted_sources =
        output.iter().flat_map(|item| iter_json_array(&item["action"]["sources"])).map(|source| &source["url"]);
    let consulted_sources = consulted_sources
        .chain(events.iter().flat_map(|event| iter_json_array(&event["citations"])))
        .filter_map(|url| Source::new(&strip_tracking_parameter(url)?, "", "", ""));
    let results: ProviderResponse = cited_sources.chain(consulted_sources).collect();
    // Without sources, the answer is ungrounded. A data feed, such as the weather, is a source without a URL.
    let has_feed =
        output.iter().any(|item| iter_json_array(&item["action"]["sources"]).any(|source| source["url"].is_null()));
    Ok(if results.sources.is_empty() && !has_feed {
        results
    } else {
        results.with_answer(&parts.iter().map(|part| get_json_text(&part["text"])).collect::<String>())
    })
}

/// Returns the source that `annotation` cites. Its snippet is the sentence of `answer` that precedes the citation.
fn parse_citation(annotation: &Value, answer: &str) -> Option<Source> {
    let preceding_text: String =
        answer.chars().take(annotation["start_index"].as_u64().unwrap_or(0) as usize).collect();
    let sentence = preceding_text
        .trim_end_matches([' ', '.', '('])
        .rsplit(['\n', '。'])
        .next()
        .unwrap_or_default()
        .rsplit(". ")
        .next()
        .unwrap_or_default();
    let title =
        Some(get_json_text(&annotation["title"])).filter(|title| title.parse::<u32>().is_err()).unwrap_or_default();
    Source::new(&strip_tracking_parameter(&annotation["url"])?, &title, sentence, "")
}

fn strip_tracking_parameter(url: &Value) -> Option<String> {
    let mut url = Url::parse(url.as_str()?).ok()?;
    let query = url
        .query()
        .unwrap_or_default()
        .split('&')
        .filter(|pair| *pair != "utm_source=openai")
        .collect::<Vec<_>>()
        .join("&");
    url.set_query(Some(&*query).filter(|query| !query.is_empty()));
    Some(url.into())
}
