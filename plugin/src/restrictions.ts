/**
 * Decides which of DSH's stock features may be fallbacks while no engine applies the user's settings.
 *
 * The stock features know nothing of those settings, so each is withheld if any source of settings could forbid it.
 * The sources are searched as text and not parsed, because an invalid one is the usual reason for having no engine.
 */
import { readFileSync } from 'node:fs'
import { homedir } from 'node:os'
import { isAbsolute, join } from 'node:path'
import { type Context, findEnabledRow, isObject } from './host.js'
import { getDshHome, getUserVariable } from './session.js'

/** The engine's default for `ops.deniedHostTools`. */
const HOST_SHELLS = ['pwsh', 'bash', 'pwsh_persistent']
/** The placeholder for an unreadable source. It forbids every stock feature. */
const UNKNOWN_SOURCE = '[web]\n[instructions]\ndeny-host-shell'
const DENIES_SHELL = /deny.?host|shell_?Policy["']?\s*[=:](?!\s*["']advise["'])/i
const DENIED_TOOLS = /deniedHostTools["']?\s*[=:]\s*\[([^\]]*)/g
const PACKAGE_NAME = 'dsh-quiver'

export interface Restrictions {
  /** The reason that the engine is unavailable. */
  reason: string
  deniedTools: string[]
  forbidsStockSearch: boolean
  forbidsStockInstructions: boolean
}

/** The restrictions from when the main row was last unloaded. They cover the interval in which DSH reloads it. */
let unloadedRestrictions: Restrictions | undefined
/** Set while the main row is loaded. It returns `undefined` while the engine runs. */
let getLoadedRestrictions: (() => Restrictions | undefined) | undefined

/**
 * Returns the restrictions in `config.toml` and `layers` (the row's config and the card's settings). This reads files,
 * so call it only while the engine is unavailable.
 */
export function readRestrictions(ctx: Context, layers: unknown[], reason: string): Restrictions {
  const sources = [readSource(getConfigPath(ctx)) ?? '', ...layers.map(formatLayer)]
  const hasName = (name: string): boolean => {
    const pattern = new RegExp(String.raw`^[ \t[]*["']?${name}["']?[ \t]*([\].=]|$)`, 'im')
    return sources.some(source => pattern.test(source))
  }
  const text = sources.join('\n')
  const listedTools = text.matchAll(DENIED_TOOLS).flatMap(([, list = '']) => list.match(/[\w.-]+/g) ?? [])
  const inheritedFile = join(getDshHome(ctx).replace(/^~/, homedir), 'dsh-instruction-scan.json')
  return {
    reason,
    deniedTools: DENIES_SHELL.test(text) ? [...HOST_SHELLS, ...listedTools] : [],
    forbidsStockSearch: hasName('web') || hasName('order'),
    forbidsStockInstructions: hasName('instructions') || hasName(String.raw`scan\w+`) || readSource(inheritedFile) !== undefined,
  }
}

/**
 * Makes `getCurrent` the source of {@link getRestrictions}, and returns the function to call on unloading, with the
 * restrictions that then apply until the row is loaded again.
 */
export function publishRestrictions(getCurrent: () => Restrictions | undefined): (finalRestrictions: Restrictions) => void {
  getLoadedRestrictions = getCurrent
  return finalRestrictions => {
    if (getLoadedRestrictions !== getCurrent) return
    getLoadedRestrictions = undefined
    unloadedRestrictions = finalRestrictions
  }
}

/** Returns what is forbidden now, or `undefined` if the engine runs or the user has disabled the main row. */
export function getRestrictions(ctx: Context): Restrictions | undefined {
  if (getLoadedRestrictions) return getLoadedRestrictions()
  if (!findEnabledRow(ctx, ({ name }) => name === PACKAGE_NAME)) return undefined
  return unloadedRestrictions ?? readRestrictions(ctx, [null], 'the plugin has not loaded')
}

/** Refuses the denied tools and drops stock instruction messages. Both rows call it, since either can be unloaded. */
export function enforceRestrictions(ctx: Context): void {
  ctx.tools.guard(({ name }) => {
    const restrictions = getRestrictions(ctx)
    if (!restrictions?.deniedTools.includes(name)) return undefined
    return `${name} is denied by quiver's ops.shellPolicy, and quiver is not running: ${restrictions.reason}`
  })
  ctx.on('agent/pre-step', async (_event, next) => {
    const decision = await next()
    if (decision.kind !== 'enter' || !getRestrictions(ctx)?.forbidsStockInstructions) return decision
    return { ...decision, messages: decision.messages.filter(({ source }) => source.kind !== 'agent-instructions') }
  }, { prepend: true })
}

/** Returns a sentence that lists the disabled features, or an empty string if there are none. */
export function describeRestrictions({ deniedTools, forbidsStockSearch, forbidsStockInstructions }: Restrictions): string {
  const features = [
    deniedTools.length > 0 && 'shell (ops.shellPolicy)',
    forbidsStockSearch && 'web search ([web])',
    forbidsStockInstructions && 'instruction files ([instructions])',
  ].filter(Boolean)
  return features.length > 0 ? ` Because of quiver's settings, these stay off: ${features.join(', ')}.` : ''
}

/** Returns a line `[table]` for each table of `layer` that sets something, and its values as JSON. */
function formatLayer(layer: unknown): string {
  if (!isObject(layer)) return UNKNOWN_SOURCE
  const isSet = (keys: unknown): boolean => keys !== null && !(isObject(keys) && Object.keys(keys).length === 0)
  return Object.entries(layer)
    .filter(([, keys]) => isSet(keys))
    .map(([table, keys]) => (table === 'ops' && !isObject(keys) ? 'deny-host-shell' : `[${table}]\n${JSON.stringify(keys)}`))
    .join('\n')
}

/** Returns the ASCII text of the file at `path` without its comment lines, or `undefined` if it does not exist. */
function readSource(path: string): string | undefined {
  try {
    // Removing NULs and bytes outside ASCII also handles UTF-16 and any BOM.
    return readFileSync(path, 'latin1').replaceAll(/[^\t\n -~]/g, '').replaceAll(/^[ \t]*#.*/gm, '')
  } catch (error) {
    return ['ENOENT', 'ENOTDIR'].includes((error as NodeJS.ErrnoException).code ?? '') ? undefined : UNKNOWN_SOURCE
  }
}

/** Returns the path of `config.toml`. This must resolve it as the engine does. */
function getConfigPath(ctx: Context): string {
  const home = getUserVariable(ctx, 'QUIVER_HOME')
  // The engine runs in the root directory, where a relative path starts.
  if (home) return join(isAbsolute(home) ? '' : '/', home, 'config.toml')
  if (process.platform === 'darwin') return join(homedir(), 'Library/Preferences/quiver/config.toml')
  const [variable, fallback] = process.platform === 'win32' ? ['APPDATA', 'AppData/Roaming'] : ['XDG_CONFIG_HOME', '.config']
  const directory = getUserVariable(ctx, variable) ?? ''
  return join(isAbsolute(directory) ? directory : join(homedir(), fallback), 'quiver/config.toml')
}
