//! Recognizes the environment variables that hold a model's credentials.

/// Words that name a model provider or gateway.
const PROVIDER_WORDS: &str = "AI ANTHROPIC ARK BEDROCK CEREBRAS CLAUDE CODEX COHERE COPILOT DASHSCOPE DEEPINFRA DEEPSEEK \
    DSH FIREWORKS FOUNDRY GEMINI GENAI GLM GROK GROQ HF HUGGING HUGGINGFACE HUGGINGFACEHUB HUNYUAN KIMI LITELLM LLM \
    MINIMAX MISTRAL MODELSCOPE MOONSHOT OLLAMA OPENAI OPENCODE OPENROUTER PERPLEXITY QIANFAN QWEN REPLICATE SILICONFLOW \
    TOGETHER VERTEX XAI ZAI ZHIPU ZHIPUAI";
const CREDENTIAL_WORDS: &str = "AK COOKIE COOKIES HEADERS KEY KEYS PASSWORD SECRET SK TOKEN";
/// A name that ends with one of these refers to a credential without holding it, or sets a limit.
const SETTING_WORDS: &str = "COUNT DIR FILE LIMIT MS PATH URL";

/// Returns whether the variable `name` is any API key, or a model provider's token, secret or login.
///
/// Every API key counts, because no list of providers is complete. Other tokens, such as `GH_TOKEN` and `NPM_TOKEN`, do
/// not, because ordinary commands need them.
pub fn is_model_credential(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let words: Vec<&str> = name.split('_').collect();
    let has_word = |words: &[&str], list: &str| list.split_whitespace().any(|word| words.contains(&word));
    if has_word(&words[words.len() - 1..], SETTING_WORDS) {
        return false;
    }
    name.contains("API_KEY")
        || name.contains("APIKEY")
        || has_word(&words, PROVIDER_WORDS) && has_word(&words, CREDENTIAL_WORDS)
}
