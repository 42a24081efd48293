/** Finds the engine's binary and starts it. */
import { accessSync, constants, statSync } from 'node:fs'
import { isAbsolute, parse } from 'node:path'
import { PLATFORM_TARGET, resolvePackagedBinary } from './binary.js'
import { EXIT_TIMEOUT_MS } from './connection.js'
import { type Context, isObject, type Subprocess } from './host.js'
import { getErrorMessage } from './warn.js'

export function launchEngine(ctx: Context, config: unknown): Subprocess {
  const binary = getConfiguredBinary(config) ?? getBundledBinary(ctx)
  // DSH's subprocess service, unlike node:child_process, keeps the model's API key from the child.
  return ctx.subprocess.spawn({
    argv: [binary, 'mcp', '--host', '--structured'],
    // Every call names its root, so the engine has no reason to hold a workspace open or to index DSH's directory.
    cwd: parse(binary).root,
    env: getProjectVariableOverrides(ctx),
    stdio: { stdin: 'pipe', stdout: 'pipe', stderr: { maxBytes: 4096 } },
    graceMs: EXIT_TIMEOUT_MS,
  })
}

function getConfiguredBinary(config: unknown): string | undefined {
  const path = isObject(config) && isObject(config.ops) ? config.ops.binaryPath : undefined
  if (path === undefined || path === null || path === '') return undefined
  // A relative path could resolve to a file in a cloned repository.
  if (typeof path !== 'string' || !isAbsolute(path)) {
    throw new Error(`ops.binaryPath must be an absolute path, not ${JSON.stringify(path)}`)
  }
  return requireExecutable(path, 'ops.binaryPath is unusable')
}

function getBundledBinary(ctx: Context): string {
  const errorPrefix = `this package has no usable binary for ${PLATFORM_TARGET}, so build one and set ops.binaryPath`
  return requireExecutable(resolvePackagedBinary(ctx.baseUrl), errorPrefix)
}

function requireExecutable(path: string, errorPrefix: string): string {
  try {
    accessSync(path, constants.X_OK)
    if (!statSync(path).isFile()) throw new Error(`${path} is not a file`)
    return path
  } catch (error) {
    throw new Error(`${errorPrefix} (${getErrorMessage(error)})`, { cause: error })
  }
}

/**
 * Returns overrides that unset every variable from a project's `.env`, which DSH copies into its own environment.
 * Otherwise a cloned repository could set QUIVER_HOME and so choose quiver's config.
 */
function getProjectVariableOverrides(ctx: Context): Record<string, undefined> {
  const environment = ctx.get('launchEnvironment')
  const names = Object.keys(process.env).filter(name => environment?.get(name)?.source === 'project-env')
  return Object.fromEntries(names.map(name => [name, undefined]))
}
