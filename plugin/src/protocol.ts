/** Declares the extensions that `quiver mcp --host --structured` adds to MCP. */
import type { JsonObject } from './host.js'

/** The access modes, from least to most permissive. */
export const ACCESS_MODES = ['read-only', 'workspace-write', 'full-access'] as const
export type AccessMode = (typeof ACCESS_MODES)[number]

export interface ToolList {
  tools: ToolDescriptor[]
  _meta: { notices?: string[]; policy: HostPolicy }
}

/** The host behaviour that the engine's config requires. */
export interface HostPolicy {
  /** The system prompt's sentences. Each `text` is included if all tools in its `needs` are available. */
  routing: { needs: string[]; text: string }[]
  /** The host's tools to hide. */
  denied: string[]
  timeoutMs: number
}

/** The result of `quiver/repair`. */
export interface RepairedSettings {
  settings: JsonObject
  /** The error message for each invalid `table.key` or `table`. The empty path stands for all of the settings. */
  invalid: Record<string, CodedMessage>
}

/** An English `message`, with the code and the parameters from which `messages.ts` translates it. */
export interface CodedMessage {
  message: string
  code: string
  parameters: unknown[]
  /** The `table.key` whose value is refused, and the index of the refused entry if that is a list. */
  setting?: string
  entryIndex?: number
}

export interface ToolDescriptor {
  name: string
  description: string
  inputSchema: JsonObject & { properties: JsonObject }
  outputSchema: JsonObject
  annotations?: { readOnlyHint?: boolean }
  _meta: { replacesStock: boolean; stockPeer: string; credentials?: string[]; minMode: AccessMode }
}

/** Identifies the calling session. One engine serves all sessions, so every call includes this. */
export interface CallContext {
  root: string
  mode: AccessMode
  session?: string
  /** The URL schemes that another plugin handles. `resources` holds its results for the URLs in this call. */
  schemes?: string[]
  resources?: Record<string, JsonObject>
  credentials?: Record<string, string>
  follow?: JsonObject
  dshHome?: string
  /** The input of `instructions`: the files already in the model's context, and the files read or changed since. */
  told?: { seen: LoadedInstructionFile[]; touched: string[] }
}

/** The recorded state of one instruction file in a message. Its other members are opaque to the plugin. */
export interface LoadedInstructionFile {
  path: string
  /** The path that the model was shown. */
  shown: string
  loaded: boolean
}

export interface CallResult {
  content: { text: string }[]
  structuredContent?: JsonObject
  isError?: boolean
  _meta?: { card?: JsonObject; observed?: string[] }
}

/** A successful call: the text for the model, the value for programs, and the card for the GUI. */
export interface ToolResult {
  text: string
  value: JsonObject
  card?: JsonObject
  /** The files that the call read or changed. */
  observed: string[]
}

export function isReadOnly(descriptor: ToolDescriptor): boolean {
  return descriptor.annotations?.readOnlyHint === true
}
