//! Generates JSON Schemas in the subset that every supported host and model provider accepts.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Map, Value};

pub(crate) fn generate_input_schema<T: JsonSchema>() -> Map<String, Value> {
    generate_schema::<T>(SchemaSettings::default().for_deserialize(), &["description"])
}

pub(crate) fn generate_output_schema<T: JsonSchema>() -> Map<String, Value> {
    generate_schema::<T>(SchemaSettings::default().for_serialize(), &[])
}

fn generate_schema<T: JsonSchema>(mut settings: SchemaSettings, extra_keywords: &'static [&str]) -> Map<String, Value> {
    const ALLOWED_KEYWORDS: [&str; 6] = ["type", "properties", "required", "items", "enum", "oneOf"];
    let simplify = |schema: &mut Schema| {
        let Some(schema) = schema.as_object_mut() else { return };
        // An optional member is omitted, never null.
        for keyword in ["type", "enum"] {
            if let Some(Value::Array(choices)) = schema.get_mut(keyword) {
                choices.retain(|choice| !choice.is_null() && choice != "null");
            }
        }
        if let Some(first_type) = schema.get("type").and_then(|types| types.get(0)).cloned() {
            schema.insert("type".into(), first_type);
        }
        schema.retain(|keyword, _| ALLOWED_KEYWORDS.contains(&&**keyword) || extra_keywords.contains(&&**keyword));
    };
    settings.inline_subschemas = true;
    let schema = settings.with_transform(RecursiveTransform(simplify)).into_generator().into_root_schema_for::<T>();
    let mut schema = schema.as_object().cloned().unwrap_or_default();
    schema.shift_remove("description");
    schema
}
