// Cancelling a call and ending the engine, mostly on a mock host that lets a test choose the exact moment.
import assert from 'node:assert/strict'
import { existsSync, readFileSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { pathToFileURL } from 'node:url'
import { NextHost } from './fixtures/next-host.mjs'
import { unpackPlugin } from './harness/profile.mjs'
import { Sandbox } from './harness/sandbox.mjs'
import { waitUntil } from './harness/wait.mjs'

const sandbox = new Sandbox()
const plugin = await import(pathToFileURL(join(unpackPlugin(sandbox), 'lib/index.js')))
const SCRIPTED_ENGINE = { ops: { binaryPath: join(import.meta.dirname, 'fixtures/engine.mjs') } }
const stateFile = join(sandbox.env.QUIVER_HOME, 'write-state')

/** Starts a job while the engine's output is paused, and returns once the job runs. Its reply is not yet delivered. */
async function startJobWithoutReply(t, signal) {
  const workspace = sandbox.createTree({})
  const host = await new NextHost(sandbox, workspace).boot(plugin, {})
  t.after(() => host.unload())
  host.engine.stdout.pause()
  const pendingCall = host.callTool('ops_bash', { command: 'echo $$ >pid; exec sleep 300', run_in_background: 'true' }, signal)
  const pidFile = join(workspace, 'pid')
  const pid = await waitUntil('the job', () => existsSync(pidFile) && readFileSync(pidFile, 'utf8').trim())
  return { host, pendingCall, pid }
}

test('a job whose call is cancelled as it starts is killed', async t => {
  const controller = new AbortController()
  const { host, pendingCall, pid } = await startJobWithoutReply(t, controller.signal)
  controller.abort()
  await assert.rejects(pendingCall, { name: 'AbortError' })
  host.engine.stdout.resume()
  await waitUntil('the job to end', () => !/^[^Z]/.test(sandbox.runProgram(sandbox.root, 'ps', '-o', 'stat=', '-p', pid).stdout.trim()))
})

test('a job whose engine dies before it replies is registered', async t => {
  const { host, pendingCall } = await startJobWithoutReply(t)
  host.engine.stdout.removeAllListeners('data')
  process.kill(host.engine.pid, 'SIGKILL')
  await assert.rejects(pendingCall, /stopped during this call/)
  assert.equal(host.jobs.length, 1)
  host.jobs[0].hooks.cancel()
  assert.deepEqual(await host.jobs[0].hooks.done, { status: 'killed' })
})

for (const [event, pattern] of [['unloading the plugin', 'slow-write'], ['invalid output from the engine', 'stray-output']]) {
  test(`${event} lets a running write finish`, async t => {
    rmSync(stateFile, { force: true })
    const host = await new NextHost(sandbox, sandbox.createTree({})).boot(plugin, SCRIPTED_ENGINE)
    t.after(() => host.unload())
    const { done } = host.engine
    const pendingCall = host.callTool('poke', { pattern }).catch(() => {})
    await waitUntil('the write to start', () => existsSync(stateFile))
    await Promise.all([host.unload(), pendingCall])
    assert.deepEqual(await done, { exitCode: 0, signal: null })
    assert.equal(readFileSync(stateFile, 'utf8'), 'finished')
  })
}

test('stopping real DSH lets a running write finish', async () => {
  rmSync(stateFile, { force: true })
  const dsh = await sandbox.startWeb({ config: SCRIPTED_ENGINE })
  const session = await dsh.createSession(sandbox.createTree({}))
  const pendingScript = session.runScript([{ name: 'poke', arguments: { pattern: 'slow-write' } }]).catch(() => {})
  await waitUntil('the write to start', () => existsSync(stateFile))
  await Promise.all([dsh.stop(), pendingScript])
  assert.equal(readFileSync(stateFile, 'utf8'), 'finished')
})
