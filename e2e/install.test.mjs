// `dsh plugin add` outside the checkout, on a clean home. Every other test file installs the plain tarball that way.
import assert from 'node:assert/strict'
import { readFileSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { test } from 'node:test'
import { createCall, getResultTexts, getToolProvider } from './harness/dsh.mjs'
import { Profile, unpackPlugin } from './harness/profile.mjs'
import { REPOSITORY, Sandbox, writeFiles } from './harness/sandbox.mjs'

const sandbox = new Sandbox()
const workspace = sandbox.createTree({ 'a.txt': 'needle\n' })
const TARGET = `${process.platform}-${process.arch}`
const plugin = unpackPlugin(sandbox)
const manifest = JSON.parse(readFileSync(join(plugin, 'package.json'), 'utf8'))

async function assertGrepWorks(t, profile) {
  const dsh = profile.createDsh(t, workspace)
  const transcript = await dsh.runHeadless([createCall('grep', { pattern: 'needle' })])
  assert.equal(getToolProvider(transcript.requests[0], 'grep'), 'quiver', dsh.stderr)
  assert.deepEqual(getResultTexts(transcript), ['Found 1 match\n\na.txt\nLine 1: needle'])
}

test('the plugin searches when installed as a directory', t => assertGrepWorks(t, new Profile(sandbox, 'headless').addPackages(plugin)))

test('packed without a binary, it searches with that of the platform package', async t => {
  const pluginWithoutBinary = unpackPlugin(sandbox)
  const platform = sandbox.createTree({})
  const packed = sandbox.createTree({})
  rmSync(join(pluginWithoutBinary, 'bin'), { recursive: true })
  assert.equal(sandbox.runProgram(packed, 'node', join(REPOSITORY, 'plugin/platform-package.mjs'), sandbox.quiverBin, platform).stderr, '')
  const tarball = sandbox.runProgram(packed, 'npm', 'pack', '--offline', '--loglevel=warn', pluginWithoutBinary).stdout.trim()
  // `file:` installs what a tarball would hold, without the seconds that compressing the binary takes.
  await assertGrepWorks(t, new Profile(sandbox, 'headless').addPackages(join(packed, tarball), `file:${platform}`))
})

test("a directory finds the profile's platform package, unless that is of another version", async () => {
  const { resolvePackagedBinary } = await import(pathToFileURL(join(plugin, 'lib/binary.js')))
  const directory = `node_modules/dsh-quiver-${TARGET}`
  for (const [version, isUsed] of [[manifest.version, true], ['0.0.1', false]]) {
    const profile = sandbox.createTree({})
    writeFiles(profile, { [`${directory}/package.json`]: JSON.stringify({ version }) })
    const expected = isUsed ? join(profile, directory, 'bin/quiver') : join(plugin, 'bin', TARGET, 'quiver')
    assert.equal(resolvePackagedBinary(pathToFileURL(`${profile}/`).href), expected)
  }
})

test('the package has nothing that a host would hold for approval, refuse or crash on', () => {
  assert.deepEqual(Object.keys(manifest.scripts).filter(name => /install|prepare/.test(name)), [])
  assert.deepEqual(Object.keys(manifest.peerDependencies ?? {}).filter(name => name.startsWith('@deepseek-ai/dsh')), [])
  assert.equal(manifest.engines.dsh, undefined)
  assert.equal(typeof manifest.dsh.bundle.patch, 'string')
})
