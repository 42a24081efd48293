/** Writes `message` to stderr, because DSH's logger does not reach the terminal in the headless profile. */
export function warn(message: string): void {
  process.stderr.write(`quiver: ${message}\n`)
}

export function getErrorMessage(error: unknown): string {
  return Error.isError(error) ? error.message : String(error)
}
