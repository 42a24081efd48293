/** Implements newline-delimited JSON-RPC with one engine process. */
import type { JsonObject, Subprocess } from './host.js'
import { getErrorMessage } from './warn.js'

/** The exit timeout, after stdin is closed, for an engine that has received only `HANDSHAKE_METHODS`. */
const IDLE_EXIT_TIMEOUT_MS = 1000
/** The time that any other engine has to finish or roll back a write: once after stdin is closed, and again after SIGTERM. */
export const EXIT_TIMEOUT_MS = 30_000
const HANDSHAKE_METHODS = new Set(['initialize', 'tools/list'])
/** The engine's JSON parser accepts 128 levels, so this limit leaves a margin. */
const MAX_NESTING = 100

/** Indicates that the process exited before it responded. */
export class DisconnectedError extends Error {}

interface Message {
  id?: number | string | null
  method?: string
  result?: unknown
  error?: { message: string; data?: unknown }
}

export class Connection {
  /** Resolves, with the reason, once the process has ended or has been abandoned. */
  readonly closed: Promise<DisconnectedError>
  readonly #process: Subprocess
  readonly #pendingRequests = new Map<Message['id'], PromiseWithResolvers<unknown>>()
  readonly #disconnected = Promise.withResolvers<DisconnectedError>()
  readonly #terminate: () => void
  readonly #exited: Promise<void>
  #exitTimeoutMs = IDLE_EXIT_TIMEOUT_MS
  #nextId = 1
  #unfinishedLine = ''
  #disconnectError: DisconnectedError | undefined

  constructor(process: Subprocess) {
    this.#process = process
    // When DSH exits, it calls `terminate` on each of its processes without waiting for the plugin to unload.
    this.#terminate = process.terminate.bind(process)
    Reflect.set(process, 'terminate', () => void this.close())
    // A write to a dead process fails with EPIPE; `closed` has the better explanation.
    process.stdin.on('error', () => void this.close())
    process.stdout.setEncoding('utf8').on('data', (chunk: string) => this.#handleChunk(chunk))
    this.closed = this.#disconnected.promise
    this.#exited = process.done
      .then(({ exitCode, signal }) => (signal === null ? `exit code ${exitCode}` : `killed by ${signal}`), getErrorMessage)
      .then(reason => this.#disconnect(reason))
  }

  /**
   * Sends a request and returns its result. Aborting `signal` rejects immediately, since an MCP server does not respond
   * to a cancelled request.
   */
  async request<Result>(method: string, params: JsonObject, signal?: AbortSignal): Promise<Result> {
    signal?.throwIfAborted()
    assertParseable(params, 0)
    if (this.#disconnectError) throw this.#disconnectError
    if (!HANDSHAKE_METHODS.has(method)) this.#exitTimeoutMs = EXIT_TIMEOUT_MS
    const id = this.#nextId++
    const reply = Promise.withResolvers<unknown>()
    const cancel = (): void => {
      this.notify('notifications/cancelled', { requestId: id })
      reply.reject(signal?.reason)
    }
    this.#sendMessage({ id, method, params })
    this.#pendingRequests.set(id, reply)
    signal?.addEventListener('abort', cancel)
    try {
      return (await reply.promise) as Result
    } finally {
      signal?.removeEventListener('abort', cancel)
      this.#pendingRequests.delete(id)
    }
  }

  notify(method: string, params: JsonObject): void {
    this.#sendMessage({ method, params })
  }

  /**
   * Closes the engine's stdin, and terminates it only if it has not exited in time.
   *
   * On Windows `terminate` kills the whole process tree at once: a running replace, and the service that others share.
   */
  async close(): Promise<void> {
    this.#process.stdin.end()
    const timer = setTimeout(this.#terminate, this.#exitTimeoutMs)
    await (this.#exitTimeoutMs === EXIT_TIMEOUT_MS ? this.#exited : this.closed)
    void this.#exited.then(() => clearTimeout(timer))
  }

  /** Closes a process that has violated the protocol. Its pending requests reject with `reason` immediately. */
  abandon(reason: string): void {
    if (this.#disconnectError) return
    this.#disconnect(reason)
    void this.close()
  }

  #sendMessage(message: JsonObject): void {
    if (this.#process.stdin.writable) this.#process.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`)
  }

  // node:readline also breaks at U+2028 and U+2029, which JSON leaves unescaped in a matched line.
  #handleChunk(chunk: string): void {
    if (this.#disconnectError) return
    const lines = chunk.split('\n')
    lines[0] = this.#unfinishedLine + lines[0]
    this.#unfinishedLine = lines.pop() ?? ''
    for (const line of lines) {
      try {
        this.#handleMessage(JSON.parse(line) as Message)
      } catch {
        this.abandon(`the engine's output is not JSON-RPC: ${JSON.stringify(line.slice(0, 80))}`)
      }
    }
  }

  #handleMessage(message: Message): void {
    // The plugin declares no capabilities, so nothing that the engine initiates needs an answer.
    if (message.method !== undefined) return
    const reply = this.#pendingRequests.get(message.id)
    if (message.error) reply?.reject(new Error(message.error.message, { cause: message.error.data }))
    else reply?.resolve(message.result)
  }

  #disconnect(reason: string): void {
    if (this.#disconnectError) return
    const stderr = this.#process.collected.stderr.readFrom(0).text.trim()
    this.#disconnectError = new DisconnectedError(stderr === '' ? reason : `${reason}: ${stderr}`)
    this.#disconnected.resolve(this.#disconnectError)
    for (const reply of this.#pendingRequests.values()) reply.reject(this.#disconnectError)
  }
}

/**
 * Throws if `value` has an unpaired surrogate or exceeds `MAX_NESTING`. The engine's parser rejects both, with errors
 * that a model could not act on.
 */
function assertParseable(value: unknown, depth: number): void {
  if (typeof value === 'string' && !value.isWellFormed()) {
    throw new Error('an argument contains an unpaired UTF-16 surrogate; write the whole character')
  }
  if (typeof value !== 'object' || value === null) return
  if (depth > MAX_NESTING) throw new Error(`the arguments are nested more than ${MAX_NESTING} levels deep`)
  for (const keyOrMember of Object.entries(value).flat()) assertParseable(keyOrMember, depth + 1)
}
