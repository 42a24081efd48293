/** Handles the RPC requests of the settings card. */
import { isDeepStrictEqual } from 'node:util'
import { resolveCredentials } from './credentials.js'
import type { Engine } from './engine.js'
import { type Context, isObject, type JsonObject } from './host.js'
import { createCodedError, type LocalizedMessage, localizeMessage, toCodedMessage } from './messages.js'
import type { CodedMessage, RepairedSettings } from './protocol.js'
import { getDshHome } from './session.js'
import { NAMESPACE, type SettingsStore } from './settings.js'

/** Every agent shares the disk index, so this table is stored in `config.toml` and not by DSH. */
const FILE_TABLE = 'find'
const PROVIDER_TABLE = 'web'
const REQUEST_TIMEOUT_MS = 30_000

/** One edited field. `expected` is the value that the card showed, and a `value` of null unsets the key. */
interface SettingChange {
  table: string
  key: string
  value: unknown
  expected: unknown
}

interface CardState {
  values: Record<string, JsonObject | undefined>
  problems: LocalizedMessage[]
}

/**
 * Registers the card's RPC channel for loopback clients only, since responses contain local paths and `save` writes
 * `config.toml`. A failure is the value `{failure}`, because DSH's own error type has no member for translations.
 */
export function registerCardHandler(ctx: Context, engine: Engine, store: SettingsStore): void {
  const card = new CardHandler(ctx, engine, store)
  ctx.inject(['connection', 'webServer'], ({ connection }) => {
    connection.rpc.handle(`/${NAMESPACE}`, (endpoint, payload) =>
      card.handleRequest(endpoint, isObject(payload) ? payload : {}).then(
        value => ({ ok: true, value }),
        error => ({ ok: true, value: { failure: localizeMessage(toCodedMessage(error)) } }),
      ), { authority: 'loopback' })
  })
}

class CardHandler {
  readonly #ctx: Context
  readonly #engine: Engine
  readonly #store: SettingsStore
  #queue: Promise<unknown> = Promise.resolve()

  constructor(ctx: Context, engine: Engine, store: SettingsStore) {
    this.#ctx = ctx
    this.#engine = engine
    this.#store = store
  }

  async handleRequest(endpoint: string, { changes = [], directory }: JsonObject): Promise<unknown> {
    switch (endpoint) {
      case 'state':
        return { ...(await this.#enqueue(() => this.#reloadState())), ...(await this.#request<JsonObject>('quiver/disk')) }
      case 'checks':
      case 'index': {
        type Overview = Record<'providers' | 'findings', CodedMessage[]>
        const { providers, findings } = await this.#request<Overview>(endpoint === 'index' ? 'quiver/index' : 'quiver/settings')
        const localizeRow = (row: CodedMessage): object => ({ ...row, ...localizeMessage(row) })
        return { providers: providers.map(localizeRow), findings: findings.map(localizeRow) }
      }
      case 'preview':
        return this.#previewInstructions(directory, parseChanges(changes))
      case 'save':
        return { ...(await this.#enqueue(() => this.#saveChanges(parseChanges(changes)))), ...(await this.#request<JsonObject>('quiver/disk')) }
      default:
        throw new Error(`unknown request \`${endpoint}\`. Reload this page.`)
    }
  }

  /** Serializes `task` with those of every other tab. */
  #enqueue<Result>(task: () => Promise<Result>): Promise<Result> {
    const result = this.#queue.then(task)
    this.#queue = result.catch(() => undefined)
    return result
  }

  /** Reloads `config.toml` in the engine, re-registers the tools, and returns the effective values. */
  async #reloadState(): Promise<CardState> {
    const { values, configError } = await this.#request<Pick<CardState, 'values'> & { configError: CodedMessage | null }>('quiver/reload')
    const stored = this.#store.read()
    await this.#engine.configure(stored)
    const invalid = this.#engine.invalidSettings
    // An invalid list is shown as it is stored, so that the user can correct it.
    for (const path of Object.keys(invalid)) {
      const [table = '', key = ''] = path.split('.')
      const keys = values[table]
      const storedKeys = isObject(stored) ? stored[table] : undefined
      if (table !== FILE_TABLE && keys && Array.isArray(keys[key]) && isObject(storedKeys)) keys[key] = [storedKeys[key]].flat().map(String)
    }
    return { values, problems: [configError, ...Object.values(invalid)].filter(problem => problem !== null).map(localizeMessage) }
  }

  /**
   * Stores and applies `changes`, or rejects. A field that was changed elsewhere since the card showed it is refused.
   *
   * Repeating a save is harmless. If the result has `unstored`, the browser must store that and then repeat the save.
   */
  async #saveChanges(changes: SettingChange[]): Promise<CardState | { unstored: JsonObject }> {
    const fileChanges = changes.filter(({ table }) => table === FILE_TABLE)
    const storeChanges = changes.filter(({ table }) => table !== FILE_TABLE)
    if (storeChanges.length > 0) await this.#refreshStore()
    const stored = this.#store.read()
    await this.#engine.configure(stored)
    const { values } = await this.#reloadState()
    for (const change of changes) {
      const { table, key, value, expected } = change
      const current = values[table]?.[key]
      const isStored = table !== FILE_TABLE && isDeepStrictEqual(applyChanges(stored, [change]), stored)
      if (!isStored && !isDeepStrictEqual(current, expected) && !isDeepStrictEqual(current, value)) {
        const setting = `${table}.${key}`
        const message = `\`${setting}\` was changed elsewhere, to ${JSON.stringify(current)}`
        throw createCodedError({ code: 'setting:conflict', parameters: [setting, JSON.stringify(current)], message, setting })
      }
    }
    const settings = storeChanges.length > 0 ? await this.#validateChanges(stored, storeChanges) : undefined
    if (fileChanges.length > 0) {
      const collectMember = (member: 'value' | 'expected'): JsonObject =>
        Object.fromEntries(fileChanges.map(change => [change.key, change[member] ?? []]))
      await this.#request('quiver/coverage', { ...collectMember('value'), expected: collectMember('expected') })
    }
    try {
      if (settings && !isDeepStrictEqual(settings, stored)) {
        await this.#refreshStore()
        if (!isDeepStrictEqual(this.#store.read(), stored)) {
          throw createCodedError({ code: 'store:changed', parameters: [], message: "DSH's settings were changed during the save. Save again." })
        }
        if (!(await this.#store.write(settings))) return { unstored: settings }
        await this.#engine.configure(this.#store.read())
      }
    } catch (error) {
      const cause = toCodedMessage(error, 'store:write-failed')
      if (fileChanges.length === 0) throw createCodedError(cause)
      const message = `Only the disk index's settings were saved: ${cause.message}`
      throw createCodedError({ code: 'store:partly-saved', parameters: [cause], message })
    }
    return this.#reloadState()
  }

  async #refreshStore(): Promise<void> {
    try {
      await this.#store.refresh()
    } catch (error) {
      throw createCodedError(toCodedMessage(error, 'store:invalid'))
    }
  }

  /** Returns `stored` with `changes` applied. Rejects if a change is invalid. */
  async #validateChanges(stored: unknown, changes: SettingChange[]): Promise<JsonObject> {
    const settings = applyChanges(stored, changes)
    const { invalid } = await this.#request<RepairedSettings>('quiver/repair', { settings }, {})
    for (const [path, message] of Object.entries(invalid)) {
      const isChanged = changes.some(({ table, key }) => path === `${table}.${key}`)
      if (isChanged || !(path in this.#engine.invalidSettings)) throw createCodedError(message)
    }
    for (const change of changes) assertUniqueProviders(change)
    return settings
  }

  async #previewInstructions(directory: unknown, changes: SettingChange[]): Promise<JsonObject[]> {
    type Preview = { files: { displayPath: string; status: CodedMessage }[] }
    const { files } = await this.#request<Preview>('quiver/preview', { path: directory || '.' }, applyChanges(this.#engine.settings, changes))
    return files.map(({ displayPath, status }) => ({ displayPath, ...localizeMessage(status) }))
  }

  /**
   * Sends `method` to the engine; `settings` overrides the stored settings for this request. Closing the tab does not
   * cancel it, so no save stops halfway.
   */
  async #request<Result>(method: string, params: JsonObject = {}, settings?: JsonObject): Promise<Result> {
    const credentials = await resolveCredentials(this.#ctx, this.#engine.descriptors.flatMap(descriptor => descriptor._meta.credentials ?? []))
    const meta = { root: process.cwd(), mode: 'read-only', dshHome: getDshHome(this.#ctx), credentials, settings }
    return this.#engine.sendRequest(method, params, meta, AbortSignal.timeout(REQUEST_TIMEOUT_MS))
  }
}

function parseChanges(changes: unknown): SettingChange[] {
  const isName = (name: unknown): boolean => typeof name === 'string' && /^[a-z]+$/i.test(name)
  if (!Array.isArray(changes) || !changes.every(change => isObject(change) && isName(change.table) && isName(change.key))) {
    throw new Error('`changes` must be a list of {table, key, value, expected}')
  }
  return changes
}

/** Throws if `change` lists a provider twice. The engine accepts that, so that stored settings keep working. */
function assertUniqueProviders({ table, key, value }: SettingChange): void {
  if (table !== PROVIDER_TABLE || !Array.isArray(value)) return
  const ids = value.map(id => String(id).toLowerCase())
  const entryIndex = ids.findIndex((id, index) => ids.indexOf(id) < index)
  if (entryIndex < 0) return
  throw createCodedError({ code: 'provider:duplicate', parameters: [], message: 'this provider is listed twice', setting: `${table}.${key}`, entryIndex })
}

function createTableError(name: string): Error {
  const message = `quiver's \`${name}\` in DSH's settings file must be a table. Correct it there.`
  return createCodedError({ code: 'store:not-a-table', parameters: [name], message })
}

/** Returns a copy of `stored` with `changes` applied. Throws rather than replace a stored value that is not a table. */
function applyChanges(stored: unknown, changes: SettingChange[]): JsonObject {
  if (!isObject(stored)) throw createTableError('settings')
  const settings = { ...stored }
  for (const { table, key, value } of changes) {
    const previous = settings[table] ?? {}
    if (!isObject(previous)) throw createTableError(table)
    const { [key]: _replaced, ...otherKeys } = previous
    settings[table] = value === null ? otherKeys : { ...previous, [key]: value }
  }
  return settings
}
