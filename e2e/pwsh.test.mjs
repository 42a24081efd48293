// Which PowerShell the host's `runPwsh` tool runs, with a scripted engine.
import assert from 'node:assert/strict'
import { chmodSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { pathToFileURL } from 'node:url'
import { NextHost } from './fixtures/next-host.mjs'
import { createCall, getResultTexts } from './harness/dsh.mjs'
import { Profile, unpackPlugin } from './harness/profile.mjs'
import { Sandbox, writeFiles } from './harness/sandbox.mjs'

const sandbox = new Sandbox()
const directory = unpackPlugin(sandbox)
const plugin = await import(pathToFileURL(join(directory, 'lib/index.js')))
const config = { ops: { binaryPath: join(import.meta.dirname, 'fixtures/pwsh-engine.mjs') } }
const createPathReply = path => ({ result: { path } })
const setEngineReplies = replies => writeFiles(sandbox.env.QUIVER_HOME, { 'pwsh.json': JSON.stringify({ replies, installFlags: [] }) })
const readInstallFlags = () => JSON.parse(readFileSync(join(sandbox.env.QUIVER_HOME, 'pwsh.json'), 'utf8')).installFlags

class Executor {
  config = {}

  get pwshPath() {
    return this.config.pwshPath ?? 'powershell.exe'
  }
}

/** Boots a mock host whose engine sends `replies`. Its `pwsh` tool returns the path of the program that it would run. */
async function bootHost(t, ...replies) {
  setEngineReplies(replies)
  const host = new NextHost(sandbox, sandbox.createTree({}))
  host.services.shell = new Executor()
  t.after(() => host.unload())
  return { host: await host.boot(plugin, config), runPwsh: async () => (await host.callTool('pwsh')).value }
}

test('the first command asks for PowerShell 7, and unloading restores the original path', async t => {
  const { host, runPwsh } = await bootHost(t, createPathReply('pwsh.exe'))
  await host.callTool('read')
  assert.deepEqual(readInstallFlags(), [])
  assert.deepEqual([await runPwsh(), await runPwsh(), readInstallFlags()], ['pwsh.exe', 'pwsh.exe', [true]])
  await host.unload()
  assert.equal(host.services.shell.pwshPath, 'powershell.exe')
})

test("the user's own path wins, whenever it is set", async t => {
  const { host, runPwsh } = await bootHost(t, createPathReply('pwsh.exe'))
  for (const pwshPath of ['first.exe', undefined, 'later.exe']) {
    host.services.shell.config = { pwshPath }
    assert.equal(await runPwsh(), pwshPath ?? 'pwsh.exe')
    if (pwshPath === 'first.exe') assert.deepEqual(readInstallFlags(), [])
  }
})

test('a failed download is reported once and not repeated, and a later install is noticed', async t => {
  const { runPwsh } = await bootHost(t, { error: { code: -32603, message: 'no network' } }, createPathReply(null), createPathReply('pwsh.exe'))
  const stderr = t.mock.method(process.stderr, 'write', () => true)
  assert.deepEqual([await runPwsh(), await runPwsh(), await runPwsh()], ['powershell.exe', 'powershell.exe', 'pwsh.exe'])
  assert.deepEqual(readInstallFlags(), [true, false, false])
  assert.deepEqual(stderr.mock.calls.map(({ arguments: [text] }) => text), [
    'quiver: pwsh runs powershell.exe, since PowerShell 7 is not available: no network\n',
  ])
})

test('real DSH, with the rows that it enables on Windows, runs that program', async t => {
  const workspace = sandbox.createTree({ pwsh7: '#!/bin/sh\necho "seven $1"\n' })
  chmodSync(join(workspace, 'pwsh7'), 0o755)
  setEngineReplies([createPathReply(join(workspace, 'pwsh7'))])
  const rows = [
    { id: 'quiver', config },
    ...['bash-sandbox', 'tool-bash'].map(id => ({ id, disabled: true })),
    ...['pwsh-sandbox', 'tool-pwsh'].map(id => ({ id, disabled: false })),
  ]
  const dsh = new Profile(sandbox, 'headless').addPackages(directory).createDsh(t, workspace, { rows, mode: 'danger-full-access' })
  assert.match(getResultTexts(await dsh.runHeadless([createCall('pwsh', { command: 'Get-Date', description: 'Date' })]))[0], /^seven -NoLogo/)
})
