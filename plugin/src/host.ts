/**
 * The part of DSH that the plugin uses.
 *
 * It is declared here and not imported, because DSH's packages cannot be resolved from a plugin installed as a directory,
 * and newer hosts refuse a plugin whose peer ranges they do not meet.
 */
import type { Readable, Writable } from 'node:stream'
import type { LoadedInstructionFile } from './protocol.js'

export type Dispose = () => unknown
/** An opaque file handle from the `fs` service. */
type FileTarget = object
export type JsonObject = Record<string, unknown>

export interface Context extends Scope {
  /** The profile's directory. */
  baseUrl?: string
  agents: { list(): Agent[]; get(sessionId: string): Agent | undefined }
  subprocess: { spawn(request: SpawnRequest): Subprocess }
  web: {
    registerSearchProvider(provider: WebProvider): Dispose
    /** This member is private to DSH, but is the only access to its stock provider once another is selected. */
    searchProviders?: Map<string, WebProvider>
  }
  get<Name extends keyof OptionalServices>(name: Name): OptionalServices[Name] | undefined
  on<Name extends keyof Events>(name: Name, listener: Events[Name], options?: { prepend: boolean }): Dispose
  inject(services: string[], callback: (ctx: CardServices) => void): unknown
  provide(name: string, service: object): unknown
  emit(name: 'fs/observed', target: FileTarget, state: { kind: 'present'; version: unknown }, execution: Execution): void
  effect(setup: () => Dispose): Dispose
}

/** A registration scope. The plugin's context is global, and an agent's scope shadows its preset's. */
export interface Scope {
  tools: {
    register(tool: Tool): Dispose
    restrict(filter: { deny: string[] }): Dispose
    guard(getRefusal: (execution: Execution) => string | undefined): Dispose
    get(name: string, agent?: Agent): Tool | undefined
  }
  systemPrompt: {
    section(section: { name: string; order: number; text: string }): Dispose
    /** DSH 0.2 adds this member. */
    getSectionOrder?(name: string): number
    variable(name: string, value: () => string): Dispose
  }
}

interface OptionalServices {
  fs: {
    resolve(path: string, options: { cwd?: string }): Promise<FileTarget>
    stat(target: FileTarget): Promise<{ version: unknown } | undefined>
  }
  credentials: { resolve(name: string): Promise<{ value: string; source: string } | undefined> }
  instructionScanProvider: object
  internalUrls: UrlRegistry
  jobs: JobRegistry
  launchEnvironment: { get(name: string): { source: 'process' | 'project-env' | 'user-env' } | undefined }
  loader: { entries(): Iterable<{ options: ProfileRow; disabled: boolean }> }
  sandboxPolicy: { resolve(request: { session?: Session }): { mode: string } }
  settings: SettingsService
  shell: PwshExecutor
  spillStore: SpillStore
}

/** The `shell` service. Both paths are absent if it runs bash. */
export interface PwshExecutor {
  readonly pwshPath?: string
  config?: { pwshPath?: string }
}

/** An entry of the profile. */
interface ProfileRow {
  id: string
  name: string
}

export interface SettingsService {
  /** DSH 0.2 removes this method. */
  register?(namespace: string, schema: object): SettingsScope
  /** This method and `reconcileFromDisk` are private to DSH, but are the only way to reload its settings file immediately. */
  enqueue?(operation: () => Promise<unknown>): Promise<unknown>
  reconcileFromDisk?(): Promise<void>
}

export interface SettingsScope {
  get(): JsonObject
  watch(onChange: () => unknown): Dispose
  replace(section: JsonObject): Promise<void>
}

interface CardServices {
  settings: SettingsService
  connection: {
    rpc: {
      handle(
        channel: string,
        handler: (endpoint: string, payload: unknown, signal: AbortSignal) => Promise<JsonObject>,
        options: { authority: 'loopback' },
      ): Dispose
    }
  }
}

export interface Schemas {
  object(members: Record<string, object>): object
  any(): { volatile?(): object }
}

interface Events {
  'loader/volatile-update'(): void
  'agent/created'(event: { agent: Agent }): void
  'agent/disposed'(event: { agent: Agent }): void
  'agent/pre-step'(
    event: { agent: Agent; messages: Message[]; step: number; signal: AbortSignal },
    next: () => Promise<StepDecision>,
  ): Promise<StepDecision>
  'system-prompt/assemble'(assembly: unknown, context: unknown, next: () => Promise<{ sections: { name: string }[] }>): Promise<unknown>
  'tools/execute'(execution: Execution, next: () => Promise<unknown>): Promise<unknown>
  'tools/result'(execution: Execution & { arguments: unknown }, result: { isError: boolean }): void
  'agent-preset/selected'(sessionId: string): void
  'session/event'(session: Session, event: { type: string }): void
}

type StepDecision = { kind: 'enter'; messages: Message[] } | { kind: 'reject' }

export interface Message {
  id: string
  role: 'user'
  content: { type: 'text'; text: string }[]
  source: { kind: string; files?: LoadedInstructionFile[]; changes?: InstructionChange[] }
}

/** One file of an instruction message, as the chat lists it. `action` is `set`, `replace` or `remove`. */
export interface InstructionChange {
  path: string
  action: string
}

interface SessionEvent {
  type: string
  data: Message
}

export interface Agent {
  ctx: Scope
  session: Session
}

export interface Session {
  id: string
  header: { cwd?: string; origin?: string; parentSession?: string }
  /** The indices of the events that are still in the model's context. */
  surface: { nodes: number[] }
  events?: SessionEvent[]
  /** DSH 0.2 adds this member. */
  eventAt?(node: number): SessionEvent | undefined
}

export interface Tool {
  name: string
  description: string
  parameters: JsonObject
  output: {
    schema: JsonObject
    render(args: object, value: unknown): { type: 'text'; text: string }[]
    presentationMeta(args: object, value: unknown): JsonObject
  }
  execute(args: unknown, execution: Execution): Promise<unknown>
  isConcurrencySafe(): boolean
  presentCall(args: unknown): JsonObject | undefined
  presentResult(args: unknown, result: { meta?: unknown; isError: boolean }): JsonObject | undefined
}

export interface Execution {
  name: string
  callId: string
  signal: AbortSignal
  agent?: Agent
}

interface WebProvider {
  id: string
  available(): boolean
  search(request: { query: string; maxResults?: number }, signal?: AbortSignal): Promise<WebResult>
}

export interface WebResult {
  content?: string
  sources: { url: string; title?: string; snippet?: string; publishedAt?: string }[]
  truncated: boolean
}

interface JobRegistry {
  /** DSH 0.2 adds this member. */
  events?: unknown
  start(job: { kind: string; label: string; owner: Agent | string; run(job?: { append?(text: string): void }): JobHooks }): string
}

export interface JobHooks {
  cancel(reason?: string): void
  done: Promise<JobOutcome>
  readOutput?(): string
}

export interface JobOutcome {
  status: 'completed' | 'killed' | 'failed'
  detail?: string
}

interface UrlRegistry {
  schemes(): string[]
  canHandle(url: string): boolean
  resolve(
    url: string,
    context: { cwd: string; signal: AbortSignal; sessionKey?: string },
  ): Promise<{ content: string; sourcePath?: string; notes?: string[]; isDirectory?: boolean }>
}

export interface SpillStore {
  saveText(request: {
    owner: { sessionId: string }
    source: { kind: 'tool'; toolName: string; callId: string; label: string }
    suggestedName: string
    content: string
  }): Promise<{ locator: string }>
}

export interface SpawnRequest {
  argv: string[]
  cwd: string
  /** Overrides for DSH's environment, from which DSH has removed its secrets. `undefined` removes a variable. */
  env: Record<string, string | undefined>
  stdio: { stdin: 'pipe'; stdout: 'pipe'; stderr: { maxBytes: number } }
  graceMs: number
}

export interface Subprocess {
  stdin: Writable
  stdout: Readable
  collected: { stderr: { readFrom(offset: number): { text: string } } }
  /** Rejects only when the program could not be run at all. */
  done: Promise<{ exitCode: number | null; signal: string | null }>
  terminate(): void
}

export function isObject(value: unknown): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value)
}

/** Returns the first row of the profile that `isMatch` accepts and that is enabled, whether or not it has loaded. */
export function findEnabledRow(ctx: Context, isMatch: (row: ProfileRow) => boolean): ProfileRow | undefined {
  return Iterator.from(ctx.get('loader')?.entries() ?? []).find(entry => isMatch(entry.options) && !entry.disabled)?.options
}
