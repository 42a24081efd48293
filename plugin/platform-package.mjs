// Usage: node platform-package.mjs BINARY DIRECTORY
// Lays out, in DIRECTORY, the npm package that holds only this platform's binary. `src/binary.ts` looks for it.
import { copyFileSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'

const [binary, directory] = process.argv.slice(2)
const { platform, arch } = process
const { name, version, license } = JSON.parse(readFileSync(join(import.meta.dirname, 'package.json'), 'utf8'))
const manifest = {
  name: `${name}-${platform}-${arch}`,
  version,
  description: `The engine of ${name} for ${platform} on ${arch}`,
  license,
  os: [platform],
  cpu: [arch],
  files: ['bin'],
}

mkdirSync(join(directory, 'bin'), { recursive: true })
copyFileSync(binary, join(directory, 'bin', platform === 'win32' ? 'quiver.exe' : 'quiver'))
copyFileSync(join(import.meta.dirname, 'LICENSE'), join(directory, 'LICENSE'))
writeFileSync(join(directory, 'package.json'), `${JSON.stringify(manifest, null, 2)}\n`)
