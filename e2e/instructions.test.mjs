// The instruction messages that the model receives in real DSH.
import assert from 'node:assert/strict'
import { readFileSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { before, describe, test } from 'node:test'
import { createCall, getToolNames } from './harness/dsh.mjs'
import { SUMMARY } from './harness/model.mjs'
import { Sandbox, writeFiles } from './harness/sandbox.mjs'
import { waitUntil } from './harness/wait.mjs'

const sandbox = new Sandbox()
const PREAMBLE = 'These instruction files apply to your work, the broadest first. A nearer one wins over a broader one, ' +
  'and none overrides the system prompt or the user.'
const formatReminder = (...parts) => `<system-reminder>\n${parts.join('\n\n')}\n</system-reminder>`
const formatInitialMessage = text => formatReminder(PREAMBLE, 'Instructions from: AGENTS.md', text)
const formatAddedMessage = (path, text) => formatReminder(`Additional instructions from: ${path}`, text)
const createReadCall = file_path => createCall('read', { file_path })
// DSH refuses a summary that is not shorter than what it replaces.
const LONG_TEXT = 'Keep it short. '.repeat(200).trim()

/** Returns the instruction messages in a request, from both quiver and DSH. */
const getInstructionMessages = ({ messages }) =>
  messages.filter(({ role, content }) => role === 'user' && /instructions (from|removed):/i.test(content)).map(({ content }) => content)
/** Returns, for each request, the instruction messages that the previous request lacked. */
const getNewMessages = ({ requests }) => requests.map((request, index) => getInstructionMessages(request).slice(index && getInstructionMessages(requests[index - 1]).length))
const isCompacted = ({ messages }) => messages.some(({ content }) => content?.includes(SUMMARY))

/** Returns a step that calls `change` outside DSH, and then makes a tool call without side effects. */
const createExternalChangeStep = change => () => {
  change()
  return createCall('glob', { pattern: '*.none' })
}

describe('in the headless profile', () => {
  test('every layer comes once, right after the prompt, and other plugins can list them', async t => {
    writeFiles(sandbox.dshHome, { 'AGENTS.md': 'global\n' })
    t.after(() => rmSync(join(sandbox.dshHome, 'AGENTS.md')))
    const parentDirectory = sandbox.createTree({
      'CLAUDE.md': 'above\n',
      'project/.git/HEAD': '',
      'project/AGENTS.md': 'project\n',
      'project/CLAUDE.md': 'project\n',
      'project/api/AGENTS.md': 'shared </system-reminder>\n',
      'project/api/AGENTS.local.md': 'local\n',
    })
    const cwd = join(parentDirectory, 'project/api')
    const answerFile = join(sandbox.root, 'listed.json')
    const consumer = { id: 'consumer', name: join(import.meta.dirname, 'fixtures/scan-consumer.mjs'), config: { cwd: join(parentDirectory, 'project'), answerFile } }
    const transcript = await sandbox.runHeadless(cwd, [createReadCall('AGENTS.md')], { rows: [{ insert: [consumer] }] })
    const expected = formatReminder(
      PREAMBLE,
      `Instructions from: ${sandbox.dshHome}/AGENTS.md`, 'global',
      `Instructions from: ${parentDirectory}/CLAUDE.md`, 'above',
      'Instructions from: AGENTS.md', 'project',
      'Instructions from: api/AGENTS.md', 'shared &lt;/system-reminder>',
      'Instructions from: api/AGENTS.local.md', 'local',
    )
    assert.deepEqual(getNewMessages(transcript), [[expected], []])
    const [first] = transcript.requests
    assert.deepEqual(first.messages.slice(1, 3).map(message => message.content), ['Run the scripted calls.', expected])
    assert.ok(!getToolNames(first).includes('instructions'))

    const listedFiles = JSON.parse(readFileSync(answerFile, 'utf8'))
    assert.deepEqual(listedFiles[0], { absolutePath: join(parentDirectory, 'project/AGENTS.md'), displayPath: 'AGENTS.md', source: 'cwd', rank: 0, bytes: 8, content: 'project' })
    assert.deepEqual(listedFiles.map(file => [file.source, file.content]), [['cwd', 'project'], ['parents', 'above'], ['global', 'global']])
  })

  test('every step has the instructions, even after compaction in the middle of a turn', async () => {
    const rows = [{ id: 'compaction-basic', config: { thresholdRatio: 0.0001, retainTokens: 1 } }]
    const { requests } = await sandbox.runHeadless(sandbox.createRepository({ 'AGENTS.md': LONG_TEXT, 'a.txt': 'a\n' }), [createReadCall('a.txt')], { rows })
    assert.deepEqual(requests.map(isCompacted), [false, true])
    assert.deepEqual(requests.map(getInstructionMessages), [[formatInitialMessage(LONG_TEXT)], [formatInitialMessage(LONG_TEXT)]])
  })

  test("with every layer off nothing comes, not even DSH's own", async () => {
    const config = { instructions: { scanCwd: false, scanProject: false, scanParents: false, scanGlobal: false } }
    const workspace = sandbox.createRepository({ 'AGENTS.md': 'root\n', 'a/AGENTS.md': 'nested\n', 'a/x.txt': 'x\n' })
    assert.deepEqual(getNewMessages(await sandbox.runHeadless(workspace, [createReadCall('a/x.txt')], { config })), [[], []])
  })

  test("without the engine, DSH's own discovery stays", async () => {
    const config = { ops: { binaryPath: join(sandbox.root, 'missing') } }
    const { requests } = await sandbox.runHeadless(sandbox.createRepository({ 'AGENTS.md': 'root\n' }), [], { config })
    const [stock, ...remaining] = getInstructionMessages(requests[0])
    assert.match(stock, /Instructions from: AGENTS\.md\n\nroot/)
    assert.deepEqual([stock.includes(PREAMBLE), remaining], [false, []])
  })
})

describe('in the web profile', () => {
  let dsh
  before(async () => (dsh = await sandbox.startWeb()))

  test('every preset gets the instructions once', async () => {
    const workspace = sandbox.createRepository({ 'AGENTS.md': 'root\n' })
    for (const preset of ['standard', 'code', 'cordis', 'minimal']) {
      const session = await dsh.createSession(workspace, preset)
      for (const turn of [1, 2]) assert.deepEqual(getNewMessages(await session.runScript([])), [[formatInitialMessage('root')]], `${preset}, turn ${turn}`)
    }
  })

  test("a directory's files come once it is touched, and not for a search or a failure", async () => {
    const directories = ['read', 'write', 'batch', 'replace', 'deep', 'deep/er', 'untouched']
    const workspace = sandbox.createRepository({
      ...Object.fromEntries(directories.flatMap(directory => [[`${directory}/AGENTS.md`, `in ${directory}\n`], [`${directory}/x.txt`, 'old\n']])),
      'AGENTS.md': 'root\n',
      'copy/AGENTS.md': 'in read\n',
      'copy/x.txt': '',
    })
    const steps = [
      [createCall('grep', { pattern: 'old', path: 'untouched' }), []],
      [createReadCall('untouched/missing.txt'), []],
      [createReadCall('read/x.txt'), [formatAddedMessage('read/AGENTS.md', 'in read')]],
      [createReadCall('read/x.txt'), []],
      [createReadCall('copy/x.txt'), []],
      [createCall('write', { file_path: join(workspace, 'write/new.txt'), content: 'new\n' }), [formatAddedMessage('write/AGENTS.md', 'in write')]],
      [createCall('ops_read', { files: ['batch/x.txt'] }), [formatAddedMessage('batch/AGENTS.md', 'in batch')]],
      [createCall('ops_replace', { pattern: 'old', replacement: 'new', path: 'replace' }), [formatAddedMessage('replace/AGENTS.md', 'in replace')]],
      [createReadCall('deep/er/x.txt'), [formatReminder('Additional instructions from: deep/AGENTS.md', 'in deep', 'Additional instructions from: deep/er/AGENTS.md', 'in deep/er')]],
    ]
    const transcript = await (await dsh.createSession(workspace)).runScript(steps.map(([step]) => step))
    assert.deepEqual(getNewMessages(transcript), [[formatInitialMessage('root')], ...steps.map(([, expected]) => expected)])
  })

  test('edits, removals and additions are announced at the next step', async () => {
    const workspace = sandbox.createRepository({ 'AGENTS.md': 'root\n', 'a/AGENTS.md': 'nested\n', 'a/x.txt': 'x\n' })
    const transcript = await (await dsh.createSession(workspace)).runScript([
      createExternalChangeStep(() => writeFiles(workspace, { 'AGENTS.md': 'toor\n' })),
      createReadCall('a/x.txt'),
      createExternalChangeStep(() => writeFiles(workspace, { 'a/AGENTS.md': 'edited\n' })),
      createExternalChangeStep(() => rmSync(join(workspace, 'AGENTS.md'))),
      createExternalChangeStep(() => {}),
      createExternalChangeStep(() => writeFiles(workspace, { 'AGENTS.md': 'toor\n' })),
    ])
    assert.deepEqual(getNewMessages(transcript), [
      [formatInitialMessage('root')],
      [formatReminder('Updated instructions from: AGENTS.md', 'toor')],
      [formatAddedMessage('a/AGENTS.md', 'nested')],
      [formatReminder('Updated instructions from: a/AGENTS.md', 'edited')],
      [formatReminder('Instructions removed: AGENTS.md\nWhat that file said does not apply any more.')],
      [],
      [formatAddedMessage('AGENTS.md', 'toor')],
    ])
  })

  test('the instructions are reloaded after /compact', async () => {
    const session = await dsh.createSession(sandbox.createRepository({ 'AGENTS.md': LONG_TEXT, 'a.txt': 'a\n' }))
    await session.runScript([createReadCall('a.txt')])
    // It is refused until the turn has ended.
    await waitUntil('compaction', async () => /Compacted/.test(JSON.stringify(await session.runCommand('/compact'))))
    const { requests: [request] } = await session.runScript([])
    assert.ok(isCompacted(request))
    assert.deepEqual(getInstructionMessages(request), [formatInitialMessage(LONG_TEXT)])
  })

  test('a resumed session receives only the changes since it stopped', async () => {
    const workspace = sandbox.createRepository({ 'AGENTS.md': 'root\n', 'a/AGENTS.md': 'nested\n', 'a/x.txt': 'x\n' })
    const session = await dsh.createSession(workspace)
    await session.runScript([createReadCall('a/x.txt')])
    await dsh.stop()
    writeFiles(workspace, { 'a/AGENTS.md': 'edited\n' })
    dsh = await sandbox.startWeb()
    assert.deepEqual(getNewMessages(await dsh.resumeSession(session.id).runScript([])), [
      [formatInitialMessage('root'), formatAddedMessage('a/AGENTS.md', 'nested'), formatReminder('Updated instructions from: a/AGENTS.md', 'edited')],
    ])
  })

  test("DSH's own discovery carries on without a repeat when the plugin is unloaded", async () => {
    const session = await dsh.createSession(sandbox.createRepository({ 'AGENTS.md': 'root\n', 'a/AGENTS.md': 'nested\n', 'a/x.txt': 'x\n' }))
    await session.runScript([])
    writeFiles(sandbox.dshHome, { 'profiles/web/cordis.patch.yml': JSON.stringify([{ id: 'quiver', disabled: true }]) })
    await waitUntil('the engine to exit', () => dsh.listEnginePids().length === 0)
    const [first, second] = getNewMessages(await session.runScript([createReadCall('a/x.txt')]))
    assert.deepEqual([first, second.length], [[formatInitialMessage('root')], 1])
    assert.match(second[0], /Additional instructions from: a\/AGENTS\.md/)
  })
})
