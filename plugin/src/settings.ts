/** The settings that DSH stores for the card. */
import { type Context, findEnabledRow, isObject, type JsonObject, type Schemas, type SettingsScope, type SettingsService } from './host.js'
import { getErrorMessage, warn } from './warn.js'

/** This is also the row's id, which DSH 0.2 uses as the namespace. */
export const NAMESPACE = 'quiver'
const SCHEMAS_PACKAGE = '@deepseek-ai/schemastery'
const SERVICE_TIMEOUT_MS = 10_000
/** The placeholder for unreadable settings. It is not a table, so the engine applies its most restrictive values. */
const UNREADABLE = 'unreadable'

// A plugin installed as a directory cannot import DSH's packages.
const schemas = await import(SCHEMAS_PACKAGE).then(module => module.default as Schemas, () => undefined)

/** From DSH 0.2 the card's tables are a live member of the row. The engine checks them, so any value passes here. */
export const Config = schemas?.object({ settings: schemas.any().volatile?.() ?? schemas.any() })

/** Accepts any section. It needs no import, so stored settings also apply to a plugin installed as a directory. */
const ANY_SECTION = Object.assign((section: unknown) => section ?? {}, { toJSON: () => ({ type: 'any' }) })

export class SettingsStore {
  /** Resolves once `read` returns what DSH has stored, or once that is known to be unreadable. */
  readonly loaded: Promise<void>
  readonly #rowSettings: unknown
  #isReadable = true
  #service: SettingsService | undefined
  #scope: SettingsScope | undefined

  /** `rowSettings` is the row's `settings` member. `onChange` is called whenever the result of `read` may have changed. */
  constructor(ctx: Context, rowSettings: unknown, onChange: () => void) {
    this.#rowSettings = rowSettings
    const loaded = Promise.withResolvers<void>()
    const timer = setTimeout(() => {
      warn(`DSH's settings service did not start within ${SERVICE_TIMEOUT_MS / 1000} s`)
      loaded.resolve()
    }, SERVICE_TIMEOUT_MS)
    this.loaded = loaded.promise.finally(() => clearTimeout(timer))
    // DSH loads its rows concurrently, so the service may be absent now and start later.
    if (ctx.get('settings') || findEnabledRow(ctx, ({ id }) => id === 'settings')) this.#isReadable = false
    else loaded.resolve()

    ctx.on('loader/volatile-update', onChange)
    ctx.inject(['settings'], ({ settings }) => {
      try {
        this.#scope = settings.register?.(NAMESPACE, ANY_SECTION)
        this.#scope?.watch(onChange)
        this.#service = settings
        this.#isReadable = true
      } catch (error) {
        this.#isReadable = false
        warn(`the card's settings cannot be read: ${getErrorMessage(error)}`)
      }
      onChange()
      loaded.resolve()
    })
  }

  /** Returns the stored tables. A user can edit them, so they may be any value. */
  read(): unknown {
    if (!this.#isReadable) return UNREADABLE
    const rowSettings = isObject(this.#rowSettings) && typeof this.#rowSettings.get === 'function' ? this.#rowSettings.get() : this.#rowSettings
    return this.#scope?.get().settings ?? rowSettings ?? {}
  }

  /**
   * Makes DSH read its settings file now, and rejects if that is invalid.
   *
   * DSH notices an edit 100 ms late, and a write in that interval would revert it.
   */
  async refresh(): Promise<void> {
    const service = this.#service
    await service?.enqueue?.(async () => service.reconcileFromDisk?.())
  }

  /** Stores `settings`. Returns false if only the browser can do that, as from DSH 0.2. */
  async write(settings: JsonObject): Promise<boolean> {
    if (!this.#scope) return false
    await this.#scope.replace({ ...this.#scope.get(), settings })
    return true
  }
}
