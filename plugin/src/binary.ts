/** Locates this platform's binary. The package has no install script, because DSH holds those for approval. */
import { createRequire } from 'node:module'
import { dirname, join } from 'node:path'
import { fileURLToPath } from 'node:url'

export const PLATFORM_TARGET = `${process.platform}-${process.arch}`
const BINARY_NAME = process.platform === 'win32' ? 'quiver.exe' : 'quiver'

/**
 * Returns the binary's path. `profileUrl` is needed because a plugin installed as a directory cannot resolve the
 * profile's packages.
 */
export function resolvePackagedBinary(profileUrl: string | undefined): string {
  return findInPlatformPackage(import.meta.url)
    ?? (profileUrl && findInPlatformPackage(profileUrl))
    ?? fileURLToPath(new URL(`../bin/${PLATFORM_TARGET}/${BINARY_NAME}`, import.meta.url))
}

/**
 * Returns the binary of the platform package that resolves from `baseUrl`. A package whose version differs from the
 * plugin's is ignored.
 */
function findInPlatformPackage(baseUrl: string): string | undefined {
  try {
    const require = createRequire(baseUrl)
    const manifestPath = require.resolve(`dsh-quiver-${PLATFORM_TARGET}/package.json`)
    const pluginManifest = createRequire(import.meta.url)('../package.json') as { version: string }
    const platformManifest = require(manifestPath) as { version: string }
    return platformManifest.version === pluginManifest.version ? join(dirname(manifestPath), 'bin', BINARY_NAME) : undefined
  } catch {
    return undefined
  }
}
