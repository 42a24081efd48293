// grep and glob in real DSH, with the packed plugin and its own binary: what the model and the GUI receive.
import assert from 'node:assert/strict'
import { readdirSync, readFileSync, utimesSync } from 'node:fs'
import { join } from 'node:path'
import { before, describe, test } from 'node:test'
import { createCall, getResultTexts, getToolNames, getToolProvider } from './harness/dsh.mjs'
import { Sandbox, writeFiles } from './harness/sandbox.mjs'

const sandbox = new Sandbox()
const GREP_CALL = createCall('grep', { pattern: 'needle' })
const GLOB_CALL = createCall('glob', { pattern: '*.rs' })
// Stock DSH neither marks nor ranks the modified file, and lists the oldest file first.
const GREP_TEXT = `Found 3 matches

src/b.rs [M in git]
Line 2: let needle = 2;

src/a.rs
Line 1: needle one
Line 3: needle three`
const GLOB_TEXT = 'src/b.rs\nsrc/a.rs'

function createProject() {
  const directory = sandbox.createRepository({ 'src/a.rs': 'needle one\r\nhay\r\nneedle three\r\n', 'src/b.rs': 'hay\n' })
  writeFiles(directory, { 'src/b.rs': 'hay\nlet needle = 2;\n' })
  utimesSync(join(directory, 'src/a.rs'), 1e9, 1e9)
  return directory
}

const generateNumberedLines = count => Array.from({ length: count }, (_, index) => `needle ${index + 1}\n`).join('')
const parseLineNumbers = text => [...text.matchAll(/^Line (\d+): /gm)].map(match => Number(match[1]))
const range = (first, last) => Array.from({ length: last - first + 1 }, (_, index) => first + index)

describe('in the headless profile', () => {
  test('the first request offers our tools, and an agent and its subagent get their text', async () => {
    const subagent = createCall('subagent', { description: 'Search', prompt: 'Search.', run_in_background: false })
    const run = await sandbox.runHeadless(createProject(), [[GREP_CALL, GLOB_CALL], subagent, GREP_CALL, []])
    const [grep, glob, , subagentGrep] = getResultTexts(run)
    assert.deepEqual([grep, glob, subagentGrep], [GREP_TEXT, GLOB_TEXT, GREP_TEXT])
    for (const request of run.requests) assert.deepEqual([getToolProvider(request, 'grep'), getToolProvider(request, 'glob')], ['quiver', 'quiver'])
    assert.equal(run.stderr, '')
  })

  for (const [description, config, reason] of [
    ['a missing binary', { ops: { binaryPath: join(sandbox.root, 'absent') } }, /ops\.binaryPath is unusable \(ENOENT.*absent/],
    ['an unknown config key', { search: { grepMaxMatchs: 5 } }, /grepMaxMatchs/],
  ]) {
    test(`${description} leaves the stock tools, and stderr says why`, async () => {
      const run = await sandbox.runHeadless(sandbox.createTree({ 'a.txt': 'needle\n' }), [GREP_CALL], { config })
      assert.equal(getToolProvider(run.requests[0], 'grep'), 'stock')
      assert.deepEqual(getResultTexts(run), ['Found 1 match\n\na.txt\nLine 1: needle'])
      assert.match(run.stderr, /^quiver: the engine cannot start: .*\nDSH's stock tools are in use\.\n$/s)
      assert.match(run.stderr, reason)
    })
  }

  test("the row's config reaches the engine, and a key without effect is only noticed", async () => {
    const config = { ops: { binaryPath: sandbox.quiverBin }, search: { grepMaxMatches: 2, rawOutputMaxBytes: 1 } }
    const run = await sandbox.runHeadless(sandbox.createTree({ 'a.txt': generateNumberedLines(5) }), [GREP_CALL], { config, mode: 'read-only' })
    assert.match(getResultTexts(run)[0], /^Found 2 of 5 matches/)
    assert.deepEqual(parseLineNumbers(getResultTexts(run)[0]), [1, 2])
    assert.match(run.stderr, /^quiver: .*rawOutputMaxBytes.*\n$/)
  })

  test("without a spill store, a saved result stays in the engine's file", async () => {
    const rows = [{ id: 'spill-local', disabled: true }]
    const run = await sandbox.runHeadless(sandbox.createTree({ 'a.txt': generateNumberedLines(60) }), [createCall('grep', { pattern: 'needle', save: true })], { rows })
    const [file] = getResultTexts(run)[0].match(/\/\S+\.txt/)
    assert.ok(file.startsWith(sandbox.env.QUIVER_HOME), file)
    assert.equal(readFileSync(file, 'utf8').match(/needle \d+/g).length, 60)
  })

  test("a value that another plugin redacts does not come back through the engine's text", async () => {
    const rows = [{ insert: [{ id: 'redact', name: join(import.meta.dirname, 'fixtures/redact.mjs') }] }]
    const [text] = getResultTexts(await sandbox.runHeadless(sandbox.createTree({ 'a.txt': 'needle swordfish\n' }), [GREP_CALL], { rows }))
    assert.deepEqual(JSON.parse(text).matches, [{ path: 'a.txt', lineNumber: 1, line: 'needle [redacted]' }])
  })
})

describe('in the web profile', () => {
  let dsh
  before(async () => (dsh = await sandbox.startWeb()))

  async function runScript(cwd, steps, preset) {
    const session = await dsh.createSession(cwd, preset)
    return session.runScript(steps)
  }

  for (const preset of ['standard', 'cordis']) {
    test(`the ${preset} preset gets our grep and glob`, async () => {
      assert.deepEqual(getResultTexts(await runScript(createProject(), [GREP_CALL, GLOB_CALL], preset)), [GREP_TEXT, GLOB_TEXT])
    })
  }

  test('a program in the code preset gets typed values', async () => {
    const code = `const [{ matches, total, git }, { paths }] = await Promise.all([
      tools.grep({ pattern: 'let needle' }), tools.glob({ pattern: '*.rs' })])
      return JSON.stringify({ matches, total, git, paths })`
    const run = await runScript(createProject(), [createCall('run_code', { code, description: 'Search' })], 'code')
    assert.deepEqual(JSON.parse(getResultTexts(run)[0]), {
      matches: [{ path: 'src/b.rs', lineNumber: 2, line: 'let needle = 2;' }],
      total: 1,
      git: { 'src/b.rs': 'M' },
      paths: ['src/b.rs', 'src/a.rs'],
    })
    assert.match(run.requests[0].messages[0].content, /exactTotal\?: boolean/)
  })

  test('the tools follow a switch of preset, and minimal has none', async () => {
    const upgradedSession = await dsh.createSession(createProject(), 'minimal')
    await upgradedSession.rpc('agentPreset.select', { agentPreset: 'standard' })
    assert.deepEqual(getResultTexts(await upgradedSession.runScript([GREP_CALL])), [GREP_TEXT])

    const downgradedSession = await dsh.createSession(createProject(), 'standard')
    await downgradedSession.rpc('agentPreset.select', { agentPreset: 'minimal' })
    assert.deepEqual(getToolNames((await downgradedSession.runScript([])).requests[0]), ['bash', 'str_replace_editor'])
  })

  test("a preset's subagent gets our grep", async () => {
    const subagent = createCall('subagent', { description: 'Search', prompt: 'Search.', run_in_background: false })
    assert.equal(getResultTexts(await runScript(createProject(), [subagent, GREP_CALL, []]))[1], GREP_TEXT)
  })

  test('each session searches its own directory', async () => {
    const first = await dsh.createSession(sandbox.createTree({ 'first.txt': 'needle\n' }))
    const second = await dsh.createSession(sandbox.createTree({ 'second.txt': 'needle\n' }))
    assert.deepEqual(getResultTexts(await first.runScript([GREP_CALL])), ['Found 1 match\n\nfirst.txt\nLine 1: needle'])
    assert.deepEqual(getResultTexts(await second.runScript([GREP_CALL])), ['Found 1 match\n\nsecond.txt\nLine 1: needle'])
  })

  test("the agent's own write is found by its next call", async () => {
    const directory = createProject()
    assert.equal(sandbox.runQuiver(directory, 'index').status, 0)
    const run = await runScript(directory, [createCall('write', { file_path: 'new/c.rs', content: 'fresh\n' }), createCall('grep', { pattern: 'fresh' })])
    assert.equal(getResultTexts(run)[1], 'Found 1 match\n\nnew/c.rs [?? in git]\nLine 1: fresh')
  })

  test('the GUI gets search cards', async () => {
    const session = await dsh.createSession(createProject())
    await session.runScript([createCall('grep', { pattern: 'needle', path: 'src' }), GLOB_CALL])
    const { events } = await session.rpc('session.history')
    const getViews = type => events.filter(entry => entry.event.type === type).map(entry => entry.view.view)
    assert.deepEqual(getViews('tool/call').map(view => view.title), ['Grep needle in src', 'Glob *.rs'])
    assert.deepEqual(getViews('tool/result'), [
      {
        card: 'search',
        shape: 'matches',
        files: [
          { path: 'src/b.rs', matches: [{ lineNumber: 2, line: 'let needle = 2;' }] },
          { path: 'src/a.rs', matches: [{ lineNumber: 1, line: 'needle one' }, { lineNumber: 3, line: 'needle three' }] },
        ],
        truncated: false,
        total: 3,
      },
      { card: 'search', shape: 'paths', paths: ['src/b.rs', 'src/a.rs'], truncated: false, total: 2 },
    ])
  })

  test('the cursor in the text leads to the next page', async () => {
    const createNextPageCall = ([first]) => createCall('grep', { pattern: 'needle', cursor: first.content.match(/cursor[=:] ?"([^"]+)"/)[1] })
    const [first, second] = getResultTexts(await runScript(sandbox.createTree({ 'a.txt': generateNumberedLines(70) }), [GREP_CALL, createNextPageCall]))
    assert.match(first, /^Found 50 of 70 matches/)
    assert.deepEqual([parseLineNumbers(first), parseLineNumbers(second)], [range(1, 50), range(51, 70)])
  })

  test("a saved result moves to DSH's spill store, where grep can search it", async () => {
    const parseLocator = text => text.match(/\/\S+grep-results\.txt/)[0]
    const [saved, searched] = getResultTexts(await runScript(sandbox.createTree({ 'a.txt': generateNumberedLines(300) }), [
      createCall('grep', { pattern: 'needle', save: true }),
      ([result]) => createCall('grep', { pattern: 'needle 299$', path: parseLocator(result.content) }),
    ]))
    const locator = parseLocator(saved)
    assert.ok(locator.startsWith(join(sandbox.env.TMPDIR, 'dsh-spill')), locator)
    const content = readFileSync(locator, 'utf8')
    assert.equal(content.match(/needle \d+/g).length, 300)
    assert.match(searched, /^Found 1 match\n\n.*grep-results\.txt\nLine \d+: .*needle 299$/)
    const copies = readdirSync(sandbox.root, { recursive: true, withFileTypes: true })
      .filter(entry => entry.isFile() && !entry.parentPath.startsWith(sandbox.dshHome))
      .map(entry => join(entry.parentPath, entry.name))
      .filter(path => readFileSync(path, 'utf8') === content)
    assert.deepEqual(copies, [locator])
  })

  test('any text in a line arrives whole', async () => {
    const line = 'needle \u2028 \u2029 针 🪡 {{x}} $& "\\'
    assert.deepEqual(getResultTexts(await runScript(sandbox.createTree({ 'a.txt': `${line}\n` }), [GREP_CALL])), [`Found 1 match\n\na.txt\nLine 1: ${line}`])
  })

  test('bad arguments get an error that says what to fix', async () => {
    const [malformed, regex, misspelt, unpairedSurrogate, nested] = getResultTexts(await runScript(createProject(), [[
      createCall('grep', '{"pattern": "needle'),
      createCall('grep', { pattern: '*foo' }),
      createCall('grep', { pattern: 'needle', inclde: '*.rs' }),
      createCall('grep', { pattern: '\ud83e' }),
      createCall('grep', `{"pattern": ${'['.repeat(200)}${']'.repeat(200)}}`),
    ]]))
    assert.equal(malformed, 'Error: the arguments of grep are not a valid JSON object; check the quotes and escapes')
    assert.match(regex, /^Error: .*literal/s)
    assert.match(misspelt, /^Error: .*inclde.*include/s)
    assert.match(unpairedSurrogate, /^Error: .*surrogate/s)
    assert.equal(nested, 'Error: the arguments are nested more than 100 levels deep')
  })

  test('a killed engine is restarted, transparently to the model', async () => {
    const [engine] = dsh.listEnginePids()
    const killThenGrep = () => {
      process.kill(engine, 'SIGKILL')
      return GREP_CALL
    }
    assert.deepEqual(getResultTexts(await runScript(createProject(), [GREP_CALL, killThenGrep])), [GREP_TEXT, GREP_TEXT])
    assert.equal(dsh.listEnginePids().length, 1)
    assert.notEqual(dsh.listEnginePids()[0], engine)
    assert.match(dsh.stderr, /^quiver: the engine stopped \(killed by SIGKILL\)$/m)
  })
})
