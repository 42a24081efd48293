/** Reports the files that the model has read to DSH, whose `edit` tool rejects any other file. */
import type { Context, Execution } from './host.js'

export async function reportObservedFiles(ctx: Context, execution: Execution, paths: string[]): Promise<void> {
  const fs = ctx.get('fs')
  if (!fs) return
  // A file that no longer exists is not reported, so `edit` requires a new read.
  await Promise.allSettled(
    paths.map(async path => {
      const target = await fs.resolve(path, {})
      const stat = await fs.stat(target)
      if (stat) ctx.emit('fs/observed', target, { kind: 'present', version: stat.version }, execution)
    }),
  )
}
