// The plugin's branches for DSH 0.2, against a mock of its API and with the real engine.
import assert from 'node:assert/strict'
import { join } from 'node:path'
import { after, test } from 'node:test'
import { pathToFileURL } from 'node:url'
import { NextHost } from './fixtures/next-host.mjs'
import { unpackPlugin } from './harness/profile.mjs'
import { Sandbox, writeFiles } from './harness/sandbox.mjs'
import { waitUntil } from './harness/wait.mjs'

after(() => host.unload())
const sandbox = new Sandbox()
const workspace = sandbox.createRepository({ 'AGENTS.md': 'Indent with tabs.\n', 'a.txt': 'needle\n' })
const plugin = await import(pathToFileURL(join(unpackPlugin(sandbox), 'lib/index.js')))
// A root `before` hook would race with `after` when a filter skips every test in this file.
const host = await new NextHost(sandbox, workspace).boot(plugin, { instructions: { scanGlobal: false } })

test('`agent/created` alone registers an agent\'s tools, and the routing goes where 0.2 has its guidance on grep', () => {
  assert.ok('cursor' in host.ctx.tools.get('grep', host.agent).parameters.properties)
  assert.equal(host.sections.get('quiver:routing').order, 1500)
})

test('a search card can be drawn from the stock arguments and the meta alone', async () => {
  const { card } = await host.callTool('grep', { pattern: 'needle', include: '*.txt' })
  assert.deepEqual(card, { shape: 'matches', files: [{ path: 'a.txt', matches: [{ lineNumber: 1, line: 'needle' }] }], truncated: false, total: 1 })
})

test('a saved result reaches the spill store', async () => {
  const { value } = await host.callTool('grep', { pattern: 'needle', save: true })
  assert.equal(value.savedTo, 'spill-1')
  assert.match(host.spills[0], /needle/)
})

test('the loaded instruction files are read through `eventAt`', async () => {
  assert.match(await host.runStep(), /Indent with tabs/)
  assert.equal(await host.runStep(), '')
  // A node without an event must not send the plugin to `session.events`, which is not there.
  host.agent.session.surface.nodes.push(99)
  writeFiles(workspace, { 'AGENTS.md': 'Indent with four spaces.\n' })
  assert.match(await host.runStep(), /Indent with four spaces/)
})

test("a job is owned by the session's id, and its output is pushed once", async () => {
  const { value } = await host.callTool('ops_bash', { command: 'echo one; until [ -e go ]; do sleep 0.05; done; echo two; exit 4', background: true })
  const job = host.jobs.at(-1)
  assert.match(value.jobId, /-1$/)
  await waitUntil('the first line', () => job.output === 'one\n')
  writeFiles(workspace, { go: '' })
  assert.deepEqual(await job.hooks.done, { status: 'completed', detail: 'exit code: 4' })
  assert.deepEqual([job.output, job.hooks.readOutput], ['one\ntwo\n', undefined])
})

test('cancelling a job kills it', async () => {
  await host.callTool('ops_bash', { command: 'sleep 300', background: true })
  const { hooks } = host.jobs.at(-1)
  hooks.cancel()
  assert.deepEqual(await hooks.done, { status: 'killed' })
})
