/** Keeps one engine process running, and calls its tools. */
import { addAbortListener } from 'node:events'
import { createRequire } from 'node:module'
import { setTimeout as sleep } from 'node:timers/promises'
import { isDeepStrictEqual } from 'node:util'
import { Connection, DisconnectedError } from './connection.js'
import { isObject, type JsonObject, type Subprocess } from './host.js'
import {
  type ToolResult, type CallContext, type CallResult, isReadOnly, type ToolDescriptor, type HostPolicy, type RepairedSettings, type ToolList,
} from './protocol.js'
import { getErrorMessage, warn } from './warn.js'

/** The delay before each consecutive restart. Calls block meanwhile, so the total is short. */
const RESTART_DELAYS_MS = [0, 100, 400, 1600]
/** A process that completed a call or ran this long counts as healthy, which resets the restart count. */
const MIN_HEALTHY_UPTIME_MS = 30_000
/** DSH's boot waits for the first handshake. */
const HANDSHAKE_TIMEOUT_MS = 10_000
/** The engine enforces the timeout itself and returns the partial output, so the plugin waits this much longer. */
const TIMEOUT_MARGIN_MS = 5000
const MAX_TIMER_MS = 2 ** 31 - 1

const { name, version } = createRequire(import.meta.url)('../package.json') as { name: string; version: string }

export interface EngineObserver {
  /** Called when the engine has started, and again whenever `descriptors` or `policy` change. */
  onReady(descriptors: ToolDescriptor[], policy: HostPolicy): void
  /** Called when the engine has failed and will not be restarted. */
  onUnavailable(reason: string): void
}

export class Engine {
  readonly #spawnProcess: () => Subprocess
  readonly #config: unknown
  readonly #observer: EngineObserver
  readonly #stopped = new AbortController()
  readonly #printedNotices = new Set<string>()
  /** The most recently spawned process, whose handshake may be incomplete. */
  #latestConnection: Connection | undefined
  /** Resolves to a connection that has completed its handshake, or to `undefined` if the engine is unavailable. */
  #readyConnection: Promise<Connection | undefined> = Promise.resolve(undefined)
  #publishedToolList: { tools: ToolDescriptor[]; policy: HostPolicy } | undefined
  #restartCount = 0
  /** The settings card's tables, as DSH has stored them. */
  #storedSettings: unknown = {}
  /** The repaired settings that are sent with each request, and their validation errors. */
  #appliedSettings: RepairedSettings = { settings: {}, invalid: {} }
  #failureReason = 'the engine has not started yet'
  #configured: Promise<unknown> = Promise.resolve()

  constructor(spawnProcess: () => Subprocess, config: unknown, observer: EngineObserver) {
    this.#spawnProcess = spawnProcess
    this.#config = config
    this.#observer = observer
  }

  /**
   * Starts the engine, and never rejects. A failed first start is not retried, since a missing binary or an invalid
   * config would fail again.
   */
  async start(): Promise<void> {
    this.#readyConnection = this.#connect().catch(error => this.#markUnavailable(`the engine cannot start: ${getErrorMessage(error)}`))
    await this.#readyConnection
  }

  async stop(): Promise<void> {
    this.#stopped.abort()
    await this.#latestConnection?.close()
  }

  get descriptors(): ToolDescriptor[] {
    return this.#publishedToolList?.tools ?? []
  }

  get settings(): JsonObject {
    return this.#appliedSettings.settings
  }

  get invalidSettings(): RepairedSettings['invalid'] {
    return this.#appliedSettings.invalid
  }

  /** Applies `settings` on top of the config and republishes the tools. Before `start`, it only stores `settings`. */
  configure(settings: unknown): Promise<void> {
    this.#storedSettings = settings
    const configured = this.#configured.then(async () => {
      const connection = await this.#readyConnection
      return connection && this.#publishTools(await this.#listTools(connection, AbortSignal.timeout(HANDSHAKE_TIMEOUT_MS)))
    })
    this.#configured = configured.catch(() => undefined)
    return configured
  }

  /** Resolves once every earlier `configure` has finished. */
  async waitUntilConfigured(): Promise<void> {
    await this.#configured
  }

  /** Sends `method` without retrying. `meta.settings`, if set, overrides the stored settings for this request. */
  async sendRequest<Result>(method: string, params: JsonObject, meta: JsonObject, signal: AbortSignal): Promise<Result> {
    const connection = await raceWithAbort(this.#configured.then(() => this.#readyConnection), signal)
    if (!connection) throw new Error(`quiver is not running: ${this.#failureReason}`)
    const layers = { config: this.#config, settings: meta.settings ?? this.settings }
    return connection.request<Result>(method, { ...params, _meta: { ...meta, ...layers } }, signal)
  }

  /** Starts indexing `root` in the background, so that the build overlaps with the model's first response. */
  startIndexing(root: string): void {
    void this.#readyConnection.then(connection => connection?.notify('notifications/quiver/warm', { root }))
  }

  async call(descriptor: ToolDescriptor, args: JsonObject, callContext: CallContext, signal: AbortSignal): Promise<ToolResult> {
    const timeoutMs = Math.min((this.#publishedToolList?.policy.timeoutMs ?? 0) + TIMEOUT_MARGIN_MS, MAX_TIMER_MS)
    const timeoutController = new AbortController()
    const timeoutMessage = `the call timed out after ${timeoutMs} ms ([ops] toolCallTimeoutMs)`
    using _timer = setTimeout(() => timeoutController.abort(new Error(timeoutMessage)), timeoutMs)
    return await this.#callWithRetry(descriptor, args, callContext, AbortSignal.any([signal, timeoutController.signal]))
  }

  async #callWithRetry(descriptor: ToolDescriptor, args: JsonObject, callContext: CallContext, signal: AbortSignal): Promise<ToolResult> {
    await raceWithAbort(this.#configured, signal)
    const params = { name: descriptor.name, arguments: args, _meta: { ...callContext, config: this.#config, settings: this.settings } }
    let result = await this.#sendToolCall(params, signal)
    if (result instanceof DisconnectedError && isReadOnly(descriptor)) result = await this.#sendToolCall(params, signal)
    if (result instanceof DisconnectedError) {
      const sideEffectWarning = isReadOnly(descriptor) ? '' : ' The call may have taken effect: check before repeating it.'
      throw new Error(`quiver's engine stopped during this call (${result.message}).${sideEffectWarning}`)
    }
    this.#restartCount = 0
    const text = result.content.map(block => block.text).join('\n')
    if (result.isError) throw new Error(text)
    return { text, value: result.structuredContent ?? {}, card: result._meta?.card, observed: result._meta?.observed ?? [] }
  }

  async #sendToolCall(params: JsonObject, signal: AbortSignal): Promise<CallResult | DisconnectedError> {
    const connection = await raceWithAbort(this.#readyConnection, signal)
    if (!connection) throw new Error("quiver's engine is not running. Call again to use DSH's own tools.")
    try {
      return await connection.request<CallResult>('tools/call', params, signal)
    } catch (error) {
      if (!(error instanceof DisconnectedError)) throw error
      // `#superviseConnection` awaited this promise first, so the restart has begun before any retry.
      return await connection.closed
    }
  }

  async #connect(): Promise<Connection> {
    this.#stopped.signal.throwIfAborted()
    const connection = new Connection(this.#spawnProcess())
    this.#latestConnection = connection
    using _timer = setTimeout(() => connection.abandon(`no answer within ${HANDSHAKE_TIMEOUT_MS / 1000} s`), HANDSHAKE_TIMEOUT_MS)
    try {
      await connection.request('initialize', { protocolVersion: '2025-06-18', capabilities: {}, clientInfo: { name, version } })
      connection.notify('notifications/initialized', {})
      this.#publishTools(await this.#listTools(connection))
    } catch (error) {
      await connection.close()
      throw error
    }
    void this.#superviseConnection(connection)
    return connection
  }

  /** Applies the stored settings, repaired if some are invalid, and returns the tools that they allow. */
  async #listTools(connection: Connection, signal?: AbortSignal): Promise<ToolList> {
    const stored = this.#storedSettings
    const config = this.#config
    const requestToolList = (settings: unknown): Promise<ToolList> => connection.request('tools/list', { _meta: { config, settings } }, signal)
    // Even if the engine does not answer, no later call may run under the previous settings.
    let applied = isObject(stored) ? { settings: stored, invalid: {} } : this.#appliedSettings
    try {
      return await requestToolList(stored).catch(async () => {
        applied = await connection.request<RepairedSettings>('quiver/repair', { settings: stored, _meta: { config } }, signal)
        return requestToolList(applied.settings)
      })
    } finally {
      this.#appliedSettings = applied
    }
  }

  #publishTools({ tools, _meta }: ToolList): void {
    this.#stopped.signal.throwIfAborted()
    const problems = Object.values(this.invalidSettings).map(({ message }) => `in DSH's stored settings: ${message}`)
    for (const notice of [...(_meta.notices ?? []), ...problems]) {
      if (!this.#printedNotices.has(notice)) warn(notice)
      this.#printedNotices.add(notice)
    }
    const previousToolList = this.#publishedToolList
    this.#publishedToolList = { tools, policy: _meta.policy }
    if (!isDeepStrictEqual(this.#publishedToolList, previousToolList)) this.#observer.onReady(tools, _meta.policy)
  }

  async #superviseConnection(connection: Connection): Promise<void> {
    const startedAt = performance.now()
    const { message } = await connection.closed
    if (this.#stopped.signal.aborted) return
    if (performance.now() - startedAt >= MIN_HEALTHY_UPTIME_MS) this.#restartCount = 0
    warn(`the engine stopped (${message})`)
    this.#readyConnection = this.#restart(message)
  }

  async #restart(lastFailure: string): Promise<Connection | undefined> {
    const delayMs = RESTART_DELAYS_MS[this.#restartCount++]
    if (delayMs === undefined) return this.#markUnavailable(`the engine cannot be restarted: ${lastFailure}`)
    try {
      await sleep(delayMs, undefined, { signal: this.#stopped.signal })
      return await this.#connect()
    } catch (error) {
      return this.#restart(getErrorMessage(error))
    }
  }

  #markUnavailable(reason: string): undefined {
    this.#failureReason = reason
    if (!this.#stopped.signal.aborted) this.#observer.onUnavailable(reason)
    return undefined
  }
}

/** Returns the result of `promise`, or rejects as soon as `signal` is aborted. The underlying operation is not cancelled. */
export async function raceWithAbort<Value>(promise: Promise<Value>, signal: AbortSignal): Promise<Value> {
  signal.throwIfAborted()
  const aborted = Promise.withResolvers<never>()
  using _listener = addAbortListener(signal, () => aborted.reject(signal.reason))
  return await Promise.race([promise, aborted.promise])
}
