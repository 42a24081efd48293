// What the user's settings forbid stays forbidden at boot, with an invalid value, and without an engine. In real DSH.
import assert from 'node:assert/strict'
import { existsSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { beforeEach, test } from 'node:test'
import { pathToFileURL } from 'node:url'
import { NextHost } from './fixtures/next-host.mjs'
import { createCall, getResultTexts, getToolNames, getToolProvider } from './harness/dsh.mjs'
import { Profile, unpackPlugin } from './harness/profile.mjs'
import { Sandbox, writeFiles } from './harness/sandbox.mjs'
import { waitUntil } from './harness/wait.mjs'

const sandbox = new Sandbox()
const home = sandbox.env.QUIVER_HOME
const pluginDirectory = unpackPlugin(sandbox)
const mode = 'danger-full-access'
const NO_BINARY = { ops: { binaryPath: join(sandbox.root, 'absent') } }
const SCRIPTED_ENGINE = { ops: { binaryPath: join(import.meta.dirname, 'fixtures/engine.mjs') } }
const RESTRICTIVE_TOML = '[ops]\nshellPolicy = "deny-host-shell"\n[instructions]\nscanCwd = false\nscanParents = false\n'
const RESTRICTIVE_SETTINGS = { ops: { shellPolicy: 'deny-host-shell' }, instructions: { scanCwd: false, scanParents: false } }
const TOUCH_CALL = createCall('bash', { command: 'touch ran', description: 'Touch' })
const storeSettings = (settings, directory = sandbox.dshHome) => writeFiles(directory, { 'settings.yaml': JSON.stringify({ quiver: { settings } }) })
const createWorkspace = () => sandbox.createRepository({ 'AGENTS.md': 'Untrusted instructions.\n' })

function assertRestricted(workspace, transcript) {
  assert.ok(!existsSync(join(workspace, 'ran')), 'the stock shell ran')
  assert.match(getResultTexts(transcript).at(-1), /^Error: /)
  assert.doesNotMatch(JSON.stringify(transcript.requests), /Untrusted instructions/)
}

beforeEach(() => {
  writeFiles(home, { 'config.toml': '' })
  storeSettings({})
})

test("the engine's first tool list is made under the stored settings", async () => {
  storeSettings(RESTRICTIVE_SETTINGS)
  writeFiles(home, { 'received.jsonl': '' })
  await sandbox.runHeadless(sandbox.createTree({}), [], { config: SCRIPTED_ENGINE })
  const messages = readFileSync(join(home, 'received.jsonl'), 'utf8').trim().split('\n').map(line => JSON.parse(line))
  assert.deepEqual(messages.find(({ method }) => method === 'tools/list').params._meta.settings, RESTRICTIVE_SETTINGS)
})

test('stored settings apply to a plugin that is installed as a directory', async t => {
  const profile = new Profile(sandbox, 'headless').addPackages(pluginDirectory)
  storeSettings(RESTRICTIVE_SETTINGS, profile.home)
  const workspace = createWorkspace()
  assertRestricted(workspace, await profile.createDsh(t, workspace, { mode }).runHeadless([TOUCH_CALL]))
})

for (const [description, section, reason] of [
  ['an invalid value beside them', { settings: { ...RESTRICTIVE_SETTINGS, ops: { shellPolicy: 'deny-host-shell', enableShellTools: false }, web: { order: ['bingo'] } } }, /`web\.order`/],
  ['invalid values', { settings: { ops: { shellPolicy: 'deny', enableShellTools: 'no' }, instructions: { scanCwd: 'no', scanParents: 0 } } }, /`ops\.shellPolicy`/],
  ['a section that is not a table', 3, /section "quiver" must be an object/],
]) {
  test(`stored restrictions hold with ${description}`, async () => {
    writeFiles(sandbox.dshHome, { 'settings.yaml': JSON.stringify({ quiver: section }) })
    const workspace = createWorkspace()
    const run = await sandbox.runHeadless(workspace, [TOUCH_CALL], { mode })
    assertRestricted(workspace, run)
    assert.equal(getToolProvider(run.requests[0], 'grep'), 'quiver')
    assert.deepEqual(getToolNames(run.requests[0]).filter(name => name.endsWith('bash')), [])
    assert.match(run.stderr, reason)
  })
}

for (const [description, { toml = '', settings = {}, config }] of [
  ['config.toml, with no binary', { toml: RESTRICTIVE_TOML, config: NO_BINARY }],
  ['an invalid config.toml in UTF-16', { toml: Buffer.from(`\uFEFF${RESTRICTIVE_TOML}[broken`, 'utf16le') }],
  ['an invalid row', { config: { ...RESTRICTIVE_SETTINGS, search: { unknown: 1 } } }],
  ['the card, with no binary', { settings: RESTRICTIVE_SETTINGS, config: NO_BINARY }],
]) {
  test(`without an engine, the restrictions hold that come from ${description}`, async () => {
    writeFiles(home, { 'config.toml': toml })
    storeSettings(settings)
    const workspace = createWorkspace()
    const run = await sandbox.runHeadless(workspace, [TOUCH_CALL], { config, mode })
    assertRestricted(workspace, run)
    assert.match(run.stderr, /these stay off: shell \(ops\.shellPolicy\), instruction files/)
  })
}

test('without an engine, comments and permissive settings forbid nothing', async () => {
  writeFiles(home, { 'config.toml': '# [instructions]\n[ops]\n# shellPolicy = "deny-host-shell"\nshellPolicy = "advise"\n' })
  const workspace = createWorkspace()
  const run = await sandbox.runHeadless(workspace, [TOUCH_CALL], { config: NO_BINARY, mode })
  assert.ok(existsSync(join(workspace, 'ran')))
  assert.match(JSON.stringify(run.requests[0]), /Untrusted instructions/)
})

test('the restrictions hold when the engine is lost', async t => {
  writeFiles(home, { 'config.toml': RESTRICTIVE_TOML })
  const dsh = await sandbox.startWeb({ mode })
  t.after(() => dsh.stop())
  const engine = await waitUntil('the engine', () => dsh.listEnginePids()[0])
  await (await dsh.createSession(sandbox.createTree({}))).runScript([createCall('glob', { pattern: '*' })])
  writeFiles(home, { 'config.toml': `${RESTRICTIVE_TOML}[broken` })
  process.kill(engine, 'SIGKILL')
  await waitUntil('the last restart', () => dsh.stderr.includes('cannot be restarted'))
  const workspace = createWorkspace()
  assertRestricted(workspace, await (await dsh.createSession(workspace)).runScript([TOUCH_CALL]))
})

test('the restrictions hold while the enabled plugin is not loaded', async () => {
  const host = new NextHost(sandbox, sandbox.createTree({}))
  const importModule = name => import(pathToFileURL(join(pluginDirectory, 'lib', name)))
  const row = { options: { id: 'quiver', name: 'dsh-quiver' }, disabled: false }
  host.services.loader = { entries: () => [row] }
  await host.boot(await importModule('index.js'), RESTRICTIVE_SETTINGS)
  await host.unload()
  const guards = []
  const tools = { guard: guard => guards.push(guard) }
  const webRow = await importModule('web.js')
  webRow.apply({ ...host.ctx, tools, web: { registerSearchProvider: () => () => {} } })
  assert.match(guards[0]({ name: 'bash' }), /denied .* being reloaded/)
  row.disabled = true
  assert.equal(guards[0]({ name: 'bash' }), undefined)
})
