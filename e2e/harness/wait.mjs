import { setTimeout as sleep } from 'node:timers/promises'

const TIMEOUT_MS = 60_000

/** Polls `condition` and returns its first truthy value. The timeout only turns a hang into a failure. */
export async function waitUntil(description, condition) {
  const deadline = performance.now() + TIMEOUT_MS
  while (performance.now() < deadline) {
    const value = await condition()
    if (value) return value
    await sleep(25)
  }
  throw new Error(`timed out after ${TIMEOUT_MS} ms waiting for ${description}`)
}
