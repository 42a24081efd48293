/** Moves a result that the engine saved to DSH's spill store, which holds the session's other large outputs. */
import { constants } from 'node:buffer'
import { readFile, rm, stat } from 'node:fs/promises'
import { resolve } from 'node:path'
import type { Context, Execution } from './host.js'
import type { ToolResult } from './protocol.js'
import { getSessionRoot } from './session.js'
import { getErrorMessage, warn } from './warn.js'

/**
 * Returns `result` with the spill store's locator substituted. If the move fails, it returns `result`, whose path is
 * still valid.
 */
export async function moveToSpillStore(ctx: Context, execution: Execution, result: ToolResult): Promise<ToolResult> {
  const { savedTo } = result.value
  const { agent, callId, name } = execution
  if (typeof savedTo !== 'string' || !agent) return result
  const store = ctx.get('spillStore')
  if (!store) return result

  const file = resolve(getSessionRoot(agent), savedTo)
  try {
    if ((await stat(file)).size > constants.MAX_STRING_LENGTH) return result
    const { locator } = await store.saveText({
      owner: { sessionId: agent.session.id },
      source: { kind: 'tool', toolName: name, callId, label: 'result' },
      suggestedName: `${name}-results.txt`,
      content: await readFile(file, 'utf8'),
    })
    await rm(file)
    // The replacement is a function, because patterns such as `$&` are special in a replacement string.
    const text = result.text.replaceAll(savedTo, () => locator)
    return { ...result, text, value: { ...result.value, savedTo: locator } }
  } catch (error) {
    warn(`${file} was not moved to the spill store: ${getErrorMessage(error)}`)
    return result
  }
}
