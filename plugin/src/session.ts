/** Reads the facts about a DSH session that the engine needs. */
import { homedir } from 'node:os'
import { join, resolve } from 'node:path'
import type { Agent, Context } from './host.js'
import type { AccessMode } from './protocol.js'

/**
 * Returns the working directory of the session of `agent`. One web process serves many workspaces, so its own is only a
 * fallback.
 */
export function getSessionRoot(agent: Agent | undefined): string {
  return agent?.session.header.cwd ?? process.cwd()
}

/** Returns the session's current access mode. The user can change it at any time, so do not cache the result. */
export function getSessionMode(ctx: Context, agent: Agent | undefined): AccessMode {
  switch (ctx.get('sandboxPolicy')?.resolve({ session: agent?.session }).mode) {
    case 'danger-full-access':
      return 'full-access'
    case 'workspace-write':
      return 'workspace-write'
    default:
      return 'read-only'
  }
}

/** Returns DSH's home directory. DSH does not pass DSH_HOME to child processes. */
export function getDshHome(ctx: Context): string {
  const configuredHome = getUserVariable(ctx, 'DSH_HOME')
  if (!configuredHome) return join(homedir(), '.dsh')
  return configuredHome.startsWith('~') ? configuredHome : resolve(configuredHome)
}

/** Returns the environment variable `name`, unless it comes from a project's `.env`. */
export function getUserVariable(ctx: Context, name: string): string | undefined {
  return ctx.get('launchEnvironment')?.get(name)?.source === 'project-env' ? undefined : process.env[name]
}
