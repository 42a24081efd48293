/**
 * Makes the host's `pwsh` tool run the engine's PowerShell 7. By default, DSH falls back to Windows PowerShell 5.1.
 *
 * DSH mounts a PowerShell executor on Windows only. Setting `pwshPath` in its row would restart the executor and the
 * tool during the call that triggered the download, so the property is overridden on the running executor.
 */
import type { Engine } from './engine.js'
import type { Context, PwshExecutor } from './host.js'
import { getErrorMessage, warn } from './warn.js'

export function overridePwshPath(ctx: Context, engine: Engine): void {
  let path: string | null = null
  /** Only the first command may download, since a failing download would otherwise delay every command. */
  let shouldInstall = true
  let patchedExecutor: PwshExecutor | undefined

  async function applyOverride(signal: AbortSignal): Promise<void> {
    const shell = ctx.get('shell')
    if (shell?.pwshPath === undefined || shell.config?.pwshPath) return
    try {
      path ??= (await engine.sendRequest<{ path: string | null }>('quiver/pwsh', { install: shouldInstall }, {}, signal)).path
    } catch (error) {
      if (signal.aborted) return
      if (shouldInstall) warn(`pwsh runs ${shell.pwshPath}, since PowerShell 7 is not available: ${getErrorMessage(error)}`)
    }
    shouldInstall = false
    const resolvedPath = path
    if (!resolvedPath) return
    // A path that the user configures later takes precedence.
    Object.defineProperty(shell, 'pwshPath', { configurable: true, get: () => shell.config?.pwshPath || resolvedPath })
    patchedExecutor = shell
  }

  // This event follows approval, so a denied command downloads nothing. The listener is prepended, so the download does
  // not count towards the tool's timeout.
  ctx.on('tools/execute', async ({ name, signal }, next) => {
    if (name === 'pwsh') await applyOverride(signal)
    return next()
  }, { prepend: true })
  ctx.effect(() => () => patchedExecutor && Reflect.deleteProperty(patchedExecutor, 'pwshPath'))
}
