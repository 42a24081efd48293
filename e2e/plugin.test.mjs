// The plugin's own rules, in real DSH, with a scripted engine that can crash, hang and list any tool.
import assert from 'node:assert/strict'
import { readFileSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { before, beforeEach, describe, test } from 'node:test'
import { API_KEY, createCall, getResultTexts, getToolNames, getToolProvider } from './harness/dsh.mjs'
import { Sandbox, writeFiles } from './harness/sandbox.mjs'
import { waitUntil } from './harness/wait.mjs'

const sandbox = new Sandbox()
const home = sandbox.env.QUIVER_HOME
const config = { ops: { binaryPath: join(import.meta.dirname, 'fixtures/engine.mjs') }, search: { grepMaxMatches: 7 } }
const getExtraTools = request => getToolNames(request).filter(name => name === 'peek' || name === 'poke')

function readReceivedMessages(method) {
  const lines = readFileSync(join(home, 'received.jsonl'), 'utf8').split('\n').slice(0, -1)
  return lines.map(line => JSON.parse(line)).filter(message => message.method === method)
}

beforeEach(() => writeFiles(home, { 'received.jsonl': '' }))

describe('in the web profile', () => {
  const workspace = sandbox.createTree({ 'a.txt': 'needle\n' })
  let dsh
  before(async () => (dsh = await sandbox.startWeb({ config })))

  async function runScript(steps, preset) {
    const session = await dsh.createSession(workspace, preset)
    return session.runScript(steps)
  }

  test('a new agent has the tools and their guidance at once, and its root is warmed', async () => {
    const { requests: [first] } = await runScript([createCall('peek', { pattern: 'echo' })])
    assert.equal(getToolProvider(first, 'grep'), 'quiver')
    assert.equal(getToolProvider(first, 'glob'), 'stock')
    assert.deepEqual(getExtraTools(first), ['peek', 'poke'])
    assert.match(first.messages[0].content, /Scripted guidance for grep\. Scripted guidance for peek\./)
    assert.doesNotMatch(first.messages[0].content, /Use the grep tool/)
    assert.deepEqual(readReceivedMessages('notifications/quiver/warm').map(message => message.params), [{ root: workspace }])
  })

  test('the minimal preset gains nothing, and nothing is indexed for it', async () => {
    const { requests: [first] } = await runScript([], 'minimal')
    assert.deepEqual(getToolNames(first), ['bash', 'str_replace_editor'])
    assert.deepEqual(readReceivedMessages('notifications/quiver/warm'), [])
  })

  test('each call carries the root, mode, session and config, and the tools follow the mode', async () => {
    const session = await dsh.createSession(workspace)
    for (const [permission, mode, tools] of [
      ['read-only', 'read-only', ['peek']],
      ['danger-full-access', 'full-access', ['peek', 'poke']],
      ['workspace-write', 'workspace-write', ['peek', 'poke']],
    ]) {
      await session.runCommand(`/permission ${permission}`)
      const { requests, results } = await session.runScript([createCall('grep', { pattern: 'echo' })])
      assert.deepEqual(JSON.parse(results[0].content), { root: workspace, mode, session: session.id, config, settings: {} })
      assert.deepEqual(getExtraTools(requests[0]), tools)
    }
  })

  test('read-only calls of one step run together', async () => {
    const transcript = await runScript([[createCall('grep', { pattern: 'barrier' }), createCall('peek', { pattern: 'barrier' })]])
    assert.deepEqual(getResultTexts(transcript), ['released', 'released'])
  })

  test('cancelling the turn cancels the call in the engine', async () => {
    const session = await dsh.createSession(workspace)
    const pendingScript = session.runScript([createCall('grep', { pattern: 'hang' }), createCall('grep', { pattern: 'crash-once' })])
    const hangingCall = await waitUntil('the call', () => readReceivedMessages('tools/call')[0])
    await session.rpc('session.cancel')
    const cancelled = await waitUntil('the cancellation', () => readReceivedMessages('notifications/cancelled')[0])
    assert.equal(cancelled.params.requestId, hangingCall.id)
    await session.prompt()
    assert.equal(getResultTexts(await pendingScript)[1], 'survived')
  })

  test('a read-only call is retried after a crash', async () => {
    writeFiles(home, { crash: '' })
    assert.deepEqual(getResultTexts(await runScript([createCall('grep', { pattern: 'crash-once' })])), ['survived'])
    assert.equal(readReceivedMessages('tools/call').length, 2)
  })

  test('a call that may write is never repeated', async () => {
    writeFiles(home, { crash: '' })
    assert.deepEqual(getResultTexts(await runScript([createCall('poke', { pattern: 'crash-once' }), createCall('poke', { pattern: 'crash-once' })])), [
      "Error: quiver's engine stopped during this call (exit code 7). The call may have taken effect: check before repeating it.",
      'survived',
    ])
    assert.equal(readReceivedMessages('tools/call').length, 2)
  })

  test('a call that always crashes the engine is retried once, and the next call works', async () => {
    const transcript = await runScript([createCall('grep', { pattern: 'crash' }), createCall('grep', { pattern: 'crash-once' })])
    assert.deepEqual(getResultTexts(transcript), ["Error: quiver's engine stopped during this call (exit code 7).", 'survived'])
    assert.equal(readReceivedMessages('tools/call').length, 3)
  })

  test('a notice is printed once, whatever the number of restarts', () => {
    assert.deepEqual(dsh.stderr.match(/.*notice.*/g), ['quiver: a scripted notice'])
  })

  test('a live session loses the tools when the plugin is unloaded, and regains them when it is loaded', async () => {
    const session = await dsh.createSession(workspace)
    const getGrepProvider = async () => getToolProvider((await session.runScript([])).requests[0], 'grep')
    // DSH's watcher drops a change that closely follows another, so the file is rewritten until the change applies.
    const patchUntil = (rows, expected) => waitUntil(`${expected} grep`, async () => {
      writeFiles(sandbox.dshHome, { 'profiles/web/cordis.patch.yml': JSON.stringify(rows) })
      return (await getGrepProvider()) === expected
    })
    assert.equal(await getGrepProvider(), 'quiver')
    await patchUntil([{ id: 'quiver', disabled: true }], 'stock')
    await waitUntil('the engine to exit', () => dsh.listEnginePids().length === 0)
    await patchUntil([], 'quiver')
    assert.deepEqual(getResultTexts(await session.runScript([createCall('grep', { pattern: 'crash-once' })])), ['survived'])
  })

  test('the stock tools come back when the engine cannot be restarted', async t => {
    writeFiles(home, { 'refuse-to-start': '' })
    t.after(() => rmSync(join(home, 'refuse-to-start')))
    const transcript = await runScript([createCall('grep', { pattern: 'crash' }), createCall('grep', { pattern: 'needle' })])
    assert.deepEqual(getResultTexts(transcript), [
      "Error: quiver's engine is not running. Call again to use DSH's own tools.",
      'Found 1 match\n\na.txt\nLine 1: needle',
    ])
    assert.deepEqual(transcript.requests.map(request => getToolProvider(request, 'grep')), ['quiver', 'stock', 'stock'])
    assert.deepEqual(getExtraTools(transcript.requests[1]), [])
    assert.match(transcript.requests[1].messages[0].content, /Use the grep tool/)
    assert.match(dsh.stderr, /quiver: the engine cannot be restarted: exit code 3: told not to start\nDSH's stock tools are in use\./)
  })
})

test("the engine gets the user's environment, but not the API key or a project's .env", async () => {
  const workspace = sandbox.createTree({ '.env': 'QUIVER_SETTING=from-the-project\n' })
  const { results } = await sandbox.runHeadless(workspace, [createCall('grep', { pattern: 'environment' })], { config })
  const environment = JSON.parse(results[0].content)
  for (const name of ['QUIVER_HOME', 'HOME', 'XDG_CONFIG_HOME']) assert.equal(environment[name], sandbox.env[name])
  assert.equal(environment.QUIVER_SETTING, undefined)
  assert.ok(!Object.values(environment).includes(API_KEY))
})

test("a subagent's tool filter holds for replaced and for new tools", async () => {
  const filters = { no_grep: { deny: ['grep', 'poke'] }, only_grep: { allow: ['grep'] }, only_peek: { allow: ['peek'] } }
  const insert = Object.entries(filters).map(([toolName, toolFilter]) => ({
    id: toolName,
    name: '@deepseek-ai/dsh-tool-subagent',
    config: { provider: 'spawn', toolName, toolFilter },
  }))
  const steps = Object.keys(filters).flatMap(name => [createCall(name, { description: 'Look', prompt: 'Look.' }), []])
  const { requests } = await sandbox.runHeadless(sandbox.createTree({}), steps, { config, rows: [{ insert }] })
  const [, noGrep, , onlyGrep, , onlyPeek] = requests
  assert.deepEqual([getToolProvider(noGrep, 'grep'), getExtraTools(noGrep)], ['none', ['peek']])
  assert.deepEqual([getToolProvider(onlyGrep, 'grep'), getToolNames(onlyGrep)], ['quiver', ['grep']])
  assert.deepEqual(getToolNames(onlyPeek), ['peek'])
})
