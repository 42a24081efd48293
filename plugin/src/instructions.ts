/**
 * Loads instruction files into the model's context, replacing DSH's own discovery.
 *
 * Each message records the state of the files that it contains. The loaded state is derived from the messages still in
 * the context, so compaction and resuming need no special handling.
 */
import { randomUUID } from 'node:crypto'
import { dirname } from 'node:path'
import { isDeepStrictEqual } from 'node:util'
import type { Engine } from './engine.js'
import { type Agent, type Context, type InstructionChange, isObject, type Message } from './host.js'
import type { LoadedInstructionFile, ToolDescriptor } from './protocol.js'
import { getDshHome, getSessionRoot } from './session.js'
import { getErrorMessage, warn } from './warn.js'

export const INSTRUCTIONS_TOOL = 'instructions'
const MESSAGE_KIND = 'quiver-instructions'
const STOCK_MESSAGE_KIND = 'agent-instructions'
const STOCK_FILE_TOOLS = new Set(['read', 'write', 'edit'])
const MAX_TOUCHED_DIRECTORIES = 2000

export class InstructionLoader {
  /** The engine's `instructions` tool, or `undefined` while the engine is unavailable. */
  descriptor: ToolDescriptor | undefined
  readonly #ctx: Context
  readonly #engine: Engine
  /** The files read or changed since the last step, with one path for each directory. */
  readonly #touchedFiles = new WeakMap<Agent, Map<string, string>>()
  readonly #isStockAllowed: () => boolean
  #lastError: string | undefined

  /** `isStockAllowed` returns whether DSH's own discovery may be the fallback when the engine's fails. */
  constructor(ctx: Context, engine: Engine, isStockAllowed: () => boolean) {
    this.#isStockAllowed = isStockAllowed
    this.#ctx = ctx
    this.#engine = engine
    ctx.on('tools/result', ({ agent, name, arguments: args }, result) => {
      const path = isObject(args) && STOCK_FILE_TOOLS.has(name) ? args.file_path : undefined
      if (!result.isError && typeof path === 'string') this.recordTouchedFiles(agent, [path])
    })
    // This listener is prepended, so that it sees the messages that the stock listener adds.
    ctx.on('agent/pre-step', async ({ agent, messages, step, signal }, next) => {
      const loadedFiles = getLoadedFiles(agent)
      const [decision, initialUpdates] = await Promise.all([next(), this.#buildUpdateMessages(agent, loadedFiles, signal)])
      // Automatic compaction is an inner listener, and may just have removed instruction messages.
      const remainingFiles = getLoadedFiles(agent)
      const updates = isDeepStrictEqual(loadedFiles, remainingFiles)
        ? initialUpdates
        : await this.#buildUpdateMessages(agent, remainingFiles, signal)
      if (!updates || decision.kind !== 'enter' || (step === 1 && decision.messages.length === 0)) return decision
      this.#touchedFiles.delete(agent)
      const otherMessages = decision.messages.filter(message => message.source.kind !== STOCK_MESSAGE_KIND)
      const stockMessages = decision.messages.filter(message => message.source.kind === STOCK_MESSAGE_KIND)
      const insertIndex = otherMessages.findLastIndex(message => messages.includes(message)) + 1
      return { ...decision, messages: otherMessages.toSpliced(insertIndex, 0, ...updates.map(message => mergeStockSources(stockMessages, message))) }
    }, { prepend: true })
  }

  recordTouchedFiles(agent: Agent | undefined, paths: string[]): void {
    if (!agent) return
    const touched = this.#touchedFiles.getOrInsertComputed(agent, () => new Map())
    for (const path of paths) if (touched.size < MAX_TOUCHED_DIRECTORIES && path.isWellFormed()) touched.set(dirname(path), path)
  }

  /** Returns the instruction files that apply in `cwd`, nearest first. */
  async list(cwd: string, signal = new AbortController().signal): Promise<unknown> {
    if (!this.descriptor) throw new Error("quiver's engine is not running")
    const { value } = await this.#engine.call(this.descriptor, {}, { root: cwd, mode: 'read-only', dshHome: getDshHome(this.#ctx) }, signal)
    return value.files
  }

  /** Returns the messages that update `loadedFiles`, or `undefined` to fall back to DSH's own discovery. */
  async #buildUpdateMessages(agent: Agent, loadedFiles: LoadedInstructionFile[], signal: AbortSignal): Promise<Message[] | undefined> {
    if (!this.descriptor) return undefined
    try {
      const told = { seen: loadedFiles, touched: [...(this.#touchedFiles.get(agent)?.values() ?? [])] }
      const callContext = { root: getSessionRoot(agent), mode: 'read-only', dshHome: getDshHome(this.#ctx), told } as const
      const { text, value } = await this.#engine.call(this.descriptor, {}, callContext, signal)
      const files = (value.changes ?? []) as LoadedInstructionFile[]
      const source = { kind: MESSAGE_KIND, form: 'instructions', files, changes: listChatChanges(files, loadedFiles) }
      return text ? [{ id: randomUUID(), role: 'user', content: [{ type: 'text', text }], source }] : []
    } catch (error) {
      const errorMessage = getErrorMessage(error)
      const isStockAllowed = this.#isStockAllowed()
      const consequence = isStockAllowed ? "DSH's own instruction discovery is in use" : 'no instruction files are loaded'
      if (!signal.aborted && errorMessage !== this.#lastError) warn(`${consequence}: ${errorMessage}`)
      this.#lastError = errorMessage
      return isStockAllowed ? undefined : []
    }
  }
}

/** Returns the entries that DSH's chat lists for a message that reports `files` to a model that has `loadedFiles`. */
function listChatChanges(files: LoadedInstructionFile[], loadedFiles: LoadedInstructionFile[]): InstructionChange[] {
  const loadedPaths = new Set(loadedFiles.filter(file => file.loaded).map(file => file.path))
  return files.flatMap(({ path, shown, loaded }) => {
    if (loadedPaths.has(path)) return [{ path: shown, action: loaded ? 'replace' : 'remove' }]
    return loaded ? [{ path: shown, action: 'set' }] : []
  })
}

/**
 * Returns `message` with the source records of `stockMessages` merged in. Without them, DSH's own discovery would
 * re-read every file at each step, and would repeat them all if the engine became unavailable.
 *
 * The chat lists these records, so those of files that `message` does not report are dropped.
 */
function mergeStockSources(stockMessages: Message[], message: Message): Message {
  const sources = stockMessages.map(({ source }) => source)
  if (sources.length === 0) return message
  const stockChanges = new Map(sources.flatMap(source => source.changes ?? []).map(change => [change.path, change]))
  const changes = message.source.changes?.map(change => ({ ...stockChanges.get(change.path), ...change }))
  return { ...message, source: Object.assign({}, ...sources, { changes, files: message.source.files }) }
}

function getLoadedFiles({ session }: Agent): LoadedInstructionFile[] {
  const filesByPath = new Map<string, LoadedInstructionFile>()
  for (const node of session.surface.nodes) {
    const event = session.eventAt?.(node) ?? session.events?.[node]
    if (event?.type !== 'user/message' || ![MESSAGE_KIND, STOCK_MESSAGE_KIND].includes(event.data.source.kind)) continue
    for (const file of event.data.source.files ?? []) filesByPath.set(file.path, file)
  }
  return [...filesByPath.values()]
}
