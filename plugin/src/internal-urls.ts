/** Resolves the URLs that another plugin's `internalUrls` registry handles, so that the engine can read them. */
import { type Context, type Execution, isObject, type JsonObject } from './host.js'
import type { CallContext } from './protocol.js'
import { getSessionRoot } from './session.js'
import { getErrorMessage } from './warn.js'

export async function resolveUrls(ctx: Context, execution: Execution, args: JsonObject): Promise<Pick<CallContext, 'resources' | 'schemes'>> {
  const registry = ctx.get('internalUrls')
  if (!registry) return {}
  const context = { cwd: getSessionRoot(execution.agent), signal: execution.signal, sessionKey: execution.agent?.session.id }

  const resolveUrl = async (url: string): Promise<[string, JsonObject]> => {
    try {
      const { content, sourcePath, notes, isDirectory } = await registry.resolve(url, context)
      if (isDirectory) return [url, { error: 'the URL names a directory, which cannot be read or searched' }]
      return [url, { content: content.toWellFormed(), sourcePath, notes }]
    } catch (error) {
      return [url, { error: getErrorMessage(error) }]
    }
  }
  const urls = [...new Set(collectPaths(args))].filter(path => path.includes('://') && registry.canHandle(path))
  return { resources: Object.fromEntries(await Promise.all(urls.map(resolveUrl))), schemes: registry.schemes() }
}

/** Returns the strings in `value` under any path-like argument name, including those in a JSON-encoded list. */
function collectPaths(value: unknown): string[] {
  if (typeof value === 'string') {
    try {
      return /^\s*[[{]/.test(value) ? collectPaths(JSON.parse(value)) : [value]
    } catch {
      return [value]
    }
  }
  if (Array.isArray(value)) return value.flatMap(collectPaths)
  if (!isObject(value)) return []
  return Object.entries(value).flatMap(([name, member]) => (/path|file|dir|directory/i.test(name) ? collectPaths(member) : []))
}
