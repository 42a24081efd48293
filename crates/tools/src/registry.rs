//! Defines the [`Tool`] trait and lists its implementations.

use std::path::PathBuf;
use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::normalize::{self, ArgumentRules};
use crate::{
    AccessMode, CallContext, Config, ToolError, ToolState, bash, find, glob, grep, instructions, job, read, replace,
    schema, web,
};

/// Lists every tool, in the order in which clients see them.
pub static TOOL_REGISTRY: LazyLock<Vec<ToolDescriptor>> = LazyLock::new(|| {
    vec![
        ToolDescriptor::from_tool::<grep::GrepTool>(&normalize::grep::RULES),
        ToolDescriptor::from_tool::<glob::GlobTool>(&normalize::glob::RULES),
        ToolDescriptor::from_tool::<find::FindTool>(&normalize::find::RULES),
        ToolDescriptor::from_tool::<read::ReadTool>(&normalize::read::RULES),
        ToolDescriptor::from_tool::<replace::ReplaceTool>(&normalize::replace::RULES),
        ToolDescriptor::from_tool::<bash::BashTool>(&normalize::bash::RULES),
        ToolDescriptor::from_tool::<job::JobTool>(&normalize::job::RULES),
        ToolDescriptor::from_tool::<web::WebSearchTool>(&normalize::web::RULES),
        ToolDescriptor::from_tool::<instructions::InstructionsTool>(&normalize::instructions::RULES),
    ]
});

/// A tool is the type of its arguments. Their doc comments become schema descriptions, which cost tokens in every request.
pub trait Tool: DeserializeOwned + JsonSchema {
    const NAME: &str;
    const DESCRIPTION: &str;
    /// The lowest access mode that allows the tool. A tool that [`AccessMode::ReadOnly`] allows changes nothing.
    const MIN_MODE: AccessMode = AccessMode::ReadOnly;

    type Output: Serialize + JsonSchema;

    /// Lists the variables whose values a host should send with a call that may reach the network.
    fn list_credential_variables() -> Vec<&'static str> {
        Vec::new()
    }

    fn is_enabled(_: &Config) -> bool {
        true
    }

    fn run(self, tool_state: &ToolState, call: &CallContext) -> Result<ToolReply<Self::Output>, ToolError>;
}

/// The result of a successful call.
pub struct ToolReply<V> {
    pub value: V,
    /// The text that the model receives.
    pub text: String,
    /// The number of matching files on all pages, if the total in `value` counts lines.
    pub total_file_count: Option<u64>,
    /// The files that the model has now seen or changed.
    pub observed_paths: Vec<PathBuf>,
}

impl<V> ToolReply<V> {
    pub fn new(value: V, text: String) -> ToolReply<V> {
        ToolReply { value, text, total_file_count: None, observed_paths: Vec::new() }
    }
}

/// A [`Tool`] with its types erased.
pub struct ToolDescriptor {
    pub name: &'static str,
    pub description: &'static str,
    pub min_mode: AccessMode,
    pub is_enabled: fn(&Config) -> bool,
    pub credential_variables: Vec<&'static str>,
    pub input_schema: Map<String, Value>,
    pub output_schema: fn() -> Map<String, Value>,
    /// The input schema including the hidden arguments.
    full_input_schema: Map<String, Value>,
    argument_rules: &'static ArgumentRules,
    handler: ToolHandler,
}

type ToolHandler =
    fn(&ToolDescriptor, Map<String, Value>, &ToolState, &CallContext) -> Result<ToolReply<Value>, ToolError>;

impl ToolDescriptor {
    fn from_tool<T: Tool>(argument_rules: &'static ArgumentRules) -> ToolDescriptor {
        let full_input_schema = schema::generate_input_schema::<T>();
        let mut input_schema = full_input_schema.clone();
        if let Some(Value::Object(properties)) = input_schema.get_mut("properties") {
            properties.retain(|name, _| !argument_rules.hidden_arguments.contains(&name.as_str()));
        }
        ToolDescriptor {
            name: T::NAME,
            description: T::DESCRIPTION,
            min_mode: T::MIN_MODE,
            is_enabled: T::is_enabled,
            credential_variables: T::list_credential_variables(),
            input_schema,
            full_input_schema,
            argument_rules,
            output_schema: schema::generate_output_schema::<T::Output>,
            handler: |descriptor, arguments, tool_state, call| {
                let ToolReply { value, text, total_file_count, observed_paths } = normalize::parse_arguments::<T>(
                    arguments,
                    &descriptor.full_input_schema,
                    descriptor.argument_rules,
                )?
                .run(tool_state, call)?;
                Ok(ToolReply {
                    value: serde_json::to_value(value).map_err(ToolError::new)?,
                    text,
                    total_file_count,
                    observed_paths,
                })
            },
        }
    }

    /// Checks the access mode and the config, then normalizes `arguments` and runs the tool.
    pub fn call(
        &self,
        arguments: Map<String, Value>,
        tool_state: &ToolState,
        call: &CallContext,
    ) -> Result<ToolReply<Value>, ToolError> {
        if call.mode < self.min_mode {
            return Err(ToolError::new(format_args!("`{}` is not allowed in this session's access mode", self.name)));
        }
        if !(self.is_enabled)(&call.config) {
            return Err(ToolError::new(format_args!("`{}` is disabled in quiver's config", self.name)));
        }
        (self.handler)(self, arguments, tool_state, call)
    }
}
