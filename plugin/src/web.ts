/**
 * Implements DSH's search provider. It is a separate row because the profile selects it statically and DSH has no
 * fallback, so it must work while the main row is disabled or the engine is unavailable. It then delegates to the stock
 * provider, unless the user's settings could forbid that.
 */
import { resolveCredentials } from './credentials.js'
import type { Engine } from './engine.js'
import type { Context, WebResult } from './host.js'
import type { ToolDescriptor } from './protocol.js'
import { enforceRestrictions, getRestrictions } from './restrictions.js'

export const name = 'quiver-web'
export const inject = ['tools', 'web']
export const WEB_TOOL = 'web_search'
const STOCK_PROVIDER = 'deepseek-official'

interface WebValue {
  provider: string
  answer?: string
  sources: WebResult['sources']
  notes?: string[]
}

let backend: { engine: Engine; descriptor: ToolDescriptor } | undefined

/** Sets the engine that serves searches. If `descriptor` is `undefined`, it clears the backend only if that is `engine`. */
export function setSearchBackend(engine: Engine, descriptor: ToolDescriptor | undefined): void {
  if (descriptor || backend?.engine === engine) backend = descriptor && { engine, descriptor }
}

export function apply(ctx: Context): void {
  enforceRestrictions(ctx)
  ctx.effect(() =>
    ctx.web.registerSearchProvider({
      id: 'quiver',
      available: () => true,
      async search(request, signal = new AbortController().signal): Promise<WebResult> {
        if (!backend) {
          const restrictions = getRestrictions(ctx)
          if (restrictions?.forbidsStockSearch) {
            throw new Error(`the query was not sent, because DSH's own provider ignores quiver's [web] settings and quiver is not running: ${restrictions.reason}`)
          }
          const stockProvider = ctx.web.searchProviders?.get(STOCK_PROVIDER)
          if (!stockProvider) throw new Error("quiver's engine is not running, and DSH's own search provider is not registered")
          return stockProvider.search(request, signal)
        }
        const { engine, descriptor } = backend
        const credentials = await resolveCredentials(ctx, descriptor._meta.credentials ?? [])
        await engine.waitUntilConfigured()
        const [, problem] = Object.entries(engine.invalidSettings).find(([path]) => /^(web(\.|$)|$)/.test(path)) ?? []
        if (problem) throw new Error(`the query was not sent, because quiver's settings in DSH are invalid: ${problem.message}`)
        const args = { query: request.query, limit: request.maxResults }
        const { value } = await engine.call(descriptor, args, { root: process.cwd(), mode: 'read-only', credentials }, signal)
        const { provider, answer, sources, notes = [] } = value as unknown as WebValue
        const providerNote = `(${[`Searched with ${provider}`, ...notes].join('. ')}.)`
        return { content: [answer, providerNote].filter(Boolean).join('\n\n'), sources, truncated: false }
      },
    }),
  )
}
