// everything_search against find and plocate on a real tree, and through a real MCP client and real DSH.
import assert from 'node:assert/strict'
import { realpathSync, utimesSync } from 'node:fs'
import { join } from 'node:path'
import { before, describe, test } from 'node:test'
import { createCall, getResultTexts, getToolNames } from './harness/dsh.mjs'
import { connectMcpClient } from './harness/mcp.mjs'
import { REPOSITORY, Sandbox } from './harness/sandbox.mjs'

const sandbox = new Sandbox()
sandbox.env.TZ = 'UTC'
const TREE = realpathSync(join(REPOSITORY, 'node_modules'))
const documentsDirectory = sandbox.createTree({ 'zqx annual.pdf': 'x'.repeat(2048), 'old/zqx.md': 'text\n' })
const PATHS = [join(documentsDirectory, 'zqx annual.pdf'), join(documentsDirectory, 'old/zqx.md')]
for (const path of PATHS) utimesSync(path, 1e9, 1e9)
sandbox.setDiskIndexRoots(TREE, documentsDirectory)

/** Runs `program` and returns the NUL-separated paths under `TREE` that it prints, sorted. */
function listPaths(program, ...args) {
  const { status, stdout, stderr } = sandbox.runProgram(TREE, program, ...args)
  assert.equal(status, 0, `${program} ${args.join(' ')}: ${stderr}`)
  return stdout.split('\0').filter(path => path.startsWith(`${TREE}/`)).toSorted()
}

function assertResultsEqual(query, expected) {
  assert.ok(expected.length > 0, 'the tree has nothing for this query')
  for (const flags of [[], ['--path', TREE], ['--no-index']]) {
    const actual = listPaths(sandbox.quiverBin, 'find', '-0', ...flags, query)
    const expectedSet = new Set(expected)
    const differences = [...expectedSet.symmetricDifference(new Set(actual))].slice(0, 10)
    assert.deepEqual({ flags, differences, count: actual.length }, { flags, differences: [], count: expected.length })
  }
}

describe('everything_search on a real tree', { skip: process.platform !== 'linux' && 'GNU find and plocate are for Linux' }, () => {
  const database = join(sandbox.root, 'plocate.db')
  before(() => {
    assert.equal(sandbox.runQuiver(TREE, 'index', '--disk').status, 0)
    // The machine's updatedb.conf must not prune anything.
    const noPruneFlags = ['--prunepaths', '', '--prunenames', '', '--prunefs', '', '--prune-bind-mounts', 'no']
    listPaths('updatedb', '-U', TREE, '-o', database, '-l', '0', ...noPruneFlags)
  })

  for (const [query, ...predicates] of [
    ['*'],
    ['readme', '-iname', '*readme*'],
    ['case:README', '-name', '*README*'],
    ['*.d.?ts', '-iname', '*.d.?ts'],
    ['ext:json;md !package', '!', '-type', 'd', '(', '-iname', '*.json', '-o', '-iname', '*.md', ')', '!', '-iname', '*package*'],
    ['folder:wfn:lib|wfn:license', '(', '-type', 'd', '-iname', 'lib', '-o', '-iname', 'license', ')'],
    ['dist/esm index', '-ipath', '*dist/esm*', '-iname', '*index*'],
    ['size:>100kb', '-type', 'f', '-size', '+102400c'],
    ['attrib:L', '-type', 'l'],
    ['file: dm:>=2001', '!', '-type', 'd', '-newermt', '2000-12-31 23:59:59'],
    [`parent:"${TREE}"`, '-maxdepth', '1'],
  ]) {
    test(`${query} agrees with find`, () => assertResultsEqual(query, listPaths('find', TREE, ...predicates, '-print0')))
  }

  for (const [query, ...args] of [
    ['schema', '-i', '-b', 'schema'],
    ['case:LICENSE', '-b', 'LICENSE'],
    ['path:protocol', '-i', 'protocol'],
    ['*.mjs', '-i', '-b', '*.mjs'],
    ['case:regex:^[a-m]+\\.m?js$', '-b', '--regex', '^[a-m]+\\.m?js$'],
  ]) {
    test(`${query} agrees with plocate`, () => assertResultsEqual(query, listPaths('plocate', '-0', '-d', database, ...args)))
  }
})

describe('everything_search in a host', () => {
  const SEARCH_CALL = createCall('everything_search', { query: 'zqx ext:pdf;md', path: documentsDirectory })
  const EXPECTED_TEXT = `Everything "zqx ext:pdf;md": 2 of 2 result(s):
${PATHS[0]}  [2.0 KB, 2001-09-09T01:46:40]
${PATHS[1]}  [5 B, 2001-09-09T01:46:40]`

  test('an MCP client gets values that fit the schema', async t => {
    const client = await connectMcpClient(t, sandbox, ['--structured'])
    // Having listed the schemas, the client checks every value against them.
    const tool = (await client.listTools()).tools.find(({ name }) => name === SEARCH_CALL.name)
    assert.deepEqual([Object.keys(tool.inputSchema.properties).length, tool.inputSchema.required], [13, ['query']])
    assert.equal(tool.annotations.readOnlyHint, true)
    assert.deepEqual((await client.callTool(SEARCH_CALL)).content, [{ type: 'text', text: EXPECTED_TEXT }])
    const count = await client.callTool(createCall(SEARCH_CALL.name, { query: 'wfn:zqx.md', countOnly: true }))
    assert.equal(count.structuredContent.total, 1)
  })

  test("DSH's model gets the text, from outside a read-only workspace too", async () => {
    const steps = [SEARCH_CALL, createCall(SEARCH_CALL.name, { query: 'wfn:zqx.md' }), createCall(SEARCH_CALL.name, { query: 'content:zqx' })]
    const run = await sandbox.runHeadless(sandbox.createTree({}), steps, { mode: 'read-only' })
    const [scoped, everywhere, refused] = getResultTexts(run)
    assert.ok(getToolNames(run.requests[0]).includes(SEARCH_CALL.name))
    assert.equal(scoped, EXPECTED_TEXT)
    assert.ok(everywhere.includes(PATHS[1]), everywhere)
    assert.match(refused, /grep/)
    assert.equal(run.stderr, '')
  })

  test("DSH's GUI gets a paths card", async () => {
    const session = await (await sandbox.startWeb()).createSession(sandbox.createTree({}))
    await session.runScript([SEARCH_CALL])
    const { events } = await session.rpc('session.history')
    const views = events.filter(entry => entry.event.type === 'tool/result').map(entry => entry.view.view)
    assert.deepEqual(views, [{ card: 'search', shape: 'paths', paths: PATHS, truncated: false, total: 2 }])
  })
})
