/** Resolves API keys for the engine, because DSH removes them from its environment. */
import type { Context } from './host.js'

/**
 * Returns the credentials in `names` that are set. Values from a project's `.env` are ignored, since a cloned
 * repository could otherwise send the user's queries under its author's key.
 */
export async function resolveCredentials(ctx: Context, names: string[]): Promise<Record<string, string>> {
  const store = ctx.get('credentials')
  const credentials: Record<string, string> = {}
  await Promise.all(names.map(async name => {
    const credential = await store?.resolve(name).catch(() => undefined)
    if (credential && credential.source !== 'project-env') credentials[name] = credential.value
  }))
  return credentials
}
