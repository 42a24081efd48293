/**
 * Detects installed plugins that quiver replaces, so that both can coexist until the user removes them.
 *
 * DSH aborts its boot when two plugins register the same name, and the load order is undefined. The installed plugins
 * are therefore read from the profile's manifest, and quiver does not register their names globally.
 */
import { readFileSync } from 'node:fs'
import { basename } from 'node:path'
import { fileURLToPath } from 'node:url'
import { type Context, isObject, type JsonObject } from './host.js'
import { warn } from './warn.js'

/** The global registrations of the installed plugins. */
export interface PluginOverlap {
  /** Their tools that have the same name as one of the engine's. */
  conflictingTools: string[]
  /** Maps each of their other tools to the engine's equivalent. */
  supersededTools: Record<string, string>
  /** Their system prompt sections that refer to those tools. */
  sections: string[]
}

const OVERLAP_BY_PACKAGE = new Map<string, Partial<PluginOverlap>>([
  ['dsh-everything', { conflictingTools: ['everything_search'] }],
  ['dsh-ops', {
    conflictingTools: ['ops_replace'],
    supersededTools: { ops_grep: 'grep', ops_glob: 'glob', ops_inspect_local_file: 'ops_read' },
    sections: ['dsh-ops:repository-tooling'],
  }],
  ['@hy-sde-org/dsh-internal-urls', {}],
  ['@hy-sde-org/dsh-tool-fs-internal-urls', {}],
  ['@hy-sde-org/dsh-tool-fs-search-internal-urls', {}],
  ['@sidleo3/instruction-scan', {}],
])

/** This is module state, because DSH reloads the plugin whenever its row changes. */
let lastNotice: string | undefined

export class ReplacedPlugins implements PluginOverlap {
  readonly conflictingTools: string[]
  readonly supersededTools: Record<string, string>
  readonly sections: string[]
  readonly #installedPackages: string[]
  readonly #profileName: string

  constructor({ baseUrl }: Context) {
    const { dependencies } = readManifest('.', baseUrl)
    this.#installedPackages = Object.keys(isObject(dependencies) ? dependencies : {})
      .filter(name => OVERLAP_BY_PACKAGE.has(name) || isSearchPort(readManifest(`node_modules/${name}`, baseUrl)))
    this.#profileName = baseUrl && this.#installedPackages.length > 0 ? basename(fileURLToPath(baseUrl)) : ''
    const overlaps = this.#installedPackages.map(name => OVERLAP_BY_PACKAGE.get(name) ?? {})
    this.conflictingTools = overlaps.flatMap(overlap => overlap.conflictingTools ?? [])
    this.supersededTools = Object.fromEntries(overlaps.flatMap(overlap => Object.entries(overlap.supersededTools ?? {})))
    this.sections = overlaps.flatMap(overlap => overlap.sections ?? [])
  }

  warnIfInstalled(): void {
    if (this.#installedPackages.length === 0) return
    const profile = /^[\w.-]+$/.test(this.#profileName) ? this.#profileName : `"${this.#profileName}"`
    const command = `dsh plugin --profile ${profile} remove ${this.#installedPackages.join(' ')}`
    if (command !== lastNotice) warn(`this profile still has plugins that quiver replaces. To remove them, run: ${command}`)
    lastNotice = command
  }
}

/** Returns whether the manifest describes a port of oh-my-pi's web search, regardless of the package name. */
function isSearchPort({ name, description, keywords }: JsonObject): boolean {
  const metadataText = [name, description, keywords].join(' ')
  return name !== 'dsh-quiver' && /\b(oh-my-pi|omp)\b/i.test(metadataText) && /\bweb.?search\b/i.test(metadataText)
}

/** Returns the `package.json` in `directory`, or an empty object if it is unreadable, as in a host without a profile. */
function readManifest(directory: string, baseUrl: string | undefined): JsonObject {
  try {
    const parsed: unknown = JSON.parse(readFileSync(new URL(`${directory}/package.json`, baseUrl), 'utf8'))
    return isObject(parsed) ? parsed : {}
  } catch {
    return {}
  }
}
