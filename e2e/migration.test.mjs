// Real DSH with stubs of the replaced plugins still installed.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { buildPackageFiles, STUB_PLUGINS } from './fixtures/replaced-plugins.mjs'
import { createCall, getResultTexts, getToolNames, getToolProvider } from './harness/dsh.mjs'
import { Profile, unpackPlugin } from './harness/profile.mjs'
import { Sandbox, writeFiles } from './harness/sandbox.mjs'

const sandbox = new Sandbox()
const workspace = sandbox.createRepository({ 'AGENTS.md': 'Indent with tabs.\n', 'a.txt': 'needle\n' })
sandbox.setDiskIndexRoots(workspace)
const plugin = unpackPlugin(sandbox)
const createStubPackage = name => sandbox.createTree(buildPackageFiles(name))
const getNotices = dsh => dsh.stderr.match(/^quiver: .*/gm) ?? []
const getStubTools = request => request.tools.filter(tool => tool.description === 'STUB').map(tool => tool.name)
const getQuiverTools = request => getToolNames(request).filter(name => /^(ops_|everything_|grep|glob|web_search)/.test(name))
const QUIVER_TOOLS = ['everything_search', 'glob', 'grep', 'ops_read', 'ops_replace', 'web_search']

function assertInstructionsAppearOnce({ messages }) {
  const messagesJson = JSON.stringify(messages)
  assert.equal(messagesJson.match(/Indent with tabs/g).length, 1)
  assert.doesNotMatch(messagesJson, /STUB/)
}

test('with all five installed before quiver', async t => {
  const names = Object.keys(STUB_PLUGINS)
  const profile = new Profile(sandbox, 'web').addPackages(...names.map(createStubPackage)).addPackages(plugin)
  writeFiles(profile.home, {
    '.agent-presets/urls/preset.yml': 'name: urls\n',
    '.agent-presets/urls/agent.cordis.yml': JSON.stringify([{ id: 'search', name: '@hy-sde-org/dsh-tool-fs-search-internal-urls' }]),
  })
  const dsh = await profile.createDsh(t, workspace).startWeb()

  await t.test("each tool and instruction appears once, and is quiver's", async () => {
    const session = await dsh.createSession(workspace)
    const transcript = await session.runScript([createCall('ops_replace', { pattern: 'needle', replacement: 'pin', path: 'a.txt', dryRun: true })])
    assert.deepEqual([getQuiverTools(transcript.requests[0]), getStubTools(transcript.requests[0])], [QUIVER_TOOLS, []])
    assert.match(getResultTexts(transcript)[0], /\+pin/)
    assertInstructionsAppearOnce(transcript.requests[1])
  })

  await t.test('the tools follow the mode', async () => {
    const session = await dsh.createSession(workspace)
    await session.runCommand('/permission read-only')
    assert.deepEqual(getQuiverTools((await session.runScript([])).requests[0]), QUIVER_TOOLS.filter(name => name !== 'ops_replace'))
  })

  await t.test("a preset that mounts the internal-URL grep gets quiver's", async () => {
    const { requests: [first] } = await (await dsh.createSession(workspace, 'urls')).runScript([])
    assert.deepEqual([getToolProvider(first, 'grep'), getStubTools(first)], ['quiver', []])
    assertInstructionsAppearOnce(first)
  })

  await t.test('one notice names them all', () => {
    assert.deepEqual(getNotices(dsh), [
      `quiver: this profile still has plugins that quiver replaces. To remove them, run: dsh plugin --profile web remove ${names.toSorted().join(' ')}`,
    ])
  })
})

test('with some installed after quiver', async t => {
  const profile = new Profile(sandbox, 'headless').addPackages(plugin).addPackages(...['dsh-everything', 'dsh-ops', 'some-search-port'].map(createStubPackage))
  let notice

  await t.test('each tool appears once, even that of a disabled plugin', async () => {
    const dsh = profile.createDsh(t, workspace, { mode: 'danger-full-access', rows: [{ id: 'dsh-everything', disabled: true }] })
    const { requests: [first] } = await dsh.runHeadless([])
    assert.deepEqual(getQuiverTools(first), [...QUIVER_TOOLS, 'ops_bash'].toSorted())
    // It is registered on the agent itself, where nothing can shadow it.
    assert.deepEqual(getStubTools(first), ['ops_bash'])
    assertInstructionsAppearOnce(first)
    assert.equal(getNotices(dsh).length, 1)
    notice = getNotices(dsh)[0]
  })

  await t.test('without an engine the stubs keep working, and no removal notice is printed', async () => {
    const dsh = profile.createDsh(t, workspace, { rows: [{ id: 'quiver', config: { ops: { binaryPath: workspace } } }] })
    const { requests: [first] } = await dsh.runHeadless([])
    assert.deepEqual(getStubTools(first), ['everything_search', 'ops_glob', 'ops_grep', 'ops_inspect_local_file', 'ops_replace'])
    assert.match(first.messages[0].content, /STUB: search with ops_grep/)
    assert.doesNotMatch(dsh.stderr, /remove/)
  })

  await t.test("the notice's command removes them", async () => {
    profile.runCommand(...notice.split('run: dsh ')[1].split(' '))
    const dsh = profile.createDsh(t, workspace, { mode: 'danger-full-access' })
    const { requests: [first] } = await dsh.runHeadless([])
    assert.deepEqual([getQuiverTools(first), getStubTools(first), getNotices(dsh)], [[...QUIVER_TOOLS, 'ops_bash'].toSorted(), [], []])
  })
})
