// The official MCP client against `quiver mcp`.
import assert from 'node:assert/strict'
import { join } from 'node:path'
import { test } from 'node:test'
import { createCall } from './harness/dsh.mjs'
import { connectMcpClient } from './harness/mcp.mjs'
import { Sandbox } from './harness/sandbox.mjs'

const sandbox = new Sandbox()
const root = sandbox.createRepository({ 'src/a.rs': 'hay\nneedle\n', 'b.md': 'hay\n' })
const GREP_CALL = createCall('grep', { pattern: 'needle' })
const EXPECTED_CONTENT = [{ type: 'text', text: 'Found 1 match\n\nsrc/a.rs\nLine 2: needle' }]

// No index can narrow this pattern, and its Unicode word boundaries force a slow regex engine over accented text.
const slowTree = sandbox.createTree(Object.fromEntries(
  Array.from({ length: 40 }, (_, index) => [`${index}.txt`, 'été où déjà vécu là çà près forêt\n'.repeat(4000)])))
const SLOW_CALL = createCall('grep', { pattern: String.raw`\b\w+\b\s+\b\w+\b\s+\b\w{5}\b$`, path: slowTree, output: 'count' })

test('by default the tools are listed as read-only, and answer in text alone', async t => {
  const client = await connectMcpClient(t, sandbox, ['--root', root])
  assert.equal(client.getServerVersion().name, 'quiver')
  const { tools } = await client.listTools()
  for (const name of ['grep', 'glob']) {
    const tool = tools.find(listed => listed.name === name)
    assert.deepEqual([tool.inputSchema.required, tool.annotations.readOnlyHint, tool.outputSchema], [['pattern'], true, undefined])
  }
  const grep = await client.callTool(GREP_CALL)
  assert.deepEqual([grep.content, grep.structuredContent], [EXPECTED_CONTENT, undefined])
  assert.deepEqual((await client.callTool(createCall('glob', { pattern: '*.md' }))).content, [{ type: 'text', text: 'b.md' }])
})

test('--structured adds values that fit the listed schemas', async t => {
  const client = await connectMcpClient(t, sandbox, ['--root', root, '--structured'])
  // Having listed the schemas, the client checks every value against them.
  const { tools } = await client.listTools()
  for (const tool of tools) assert.equal(tool.outputSchema.type, 'object')

  const grep = await client.callTool(GREP_CALL)
  assert.deepEqual(grep.content, EXPECTED_CONTENT)
  const { matches, total, totalExact } = grep.structuredContent
  assert.deepEqual([matches, total, totalExact], [[{ path: 'src/a.rs', lineNumber: 2, line: 'needle' }], 1, true])
  const count = await client.callTool(createCall('grep', { pattern: 'hay', output: 'count' }))
  assert.deepEqual(count.structuredContent.files, [{ path: 'b.md', count: 1 }, { path: 'src/a.rs', count: 1 }])
  const glob = await client.callTool(createCall('glob', { pattern: ['*.rs', '*.md'], sort: 'path' }))
  assert.deepEqual(glob.structuredContent.paths, ['b.md', 'src/a.rs'])
})

test("the root is --root, else the client's root, else the working directory", async t => {
  const rootWithSpace = join(sandbox.createTree({ 'my café/src/a.rs': 'hay\nneedle\n' }), 'my café')
  const other = sandbox.createTree({ 'other.txt': 'needle\n' })
  for (const [args, options] of [[['--root', root], { root: other, cwd: other }], [[], { root: rootWithSpace, cwd: other }], [[], { cwd: root }]]) {
    const client = await connectMcpClient(t, sandbox, args, options)
    assert.deepEqual((await client.callTool(GREP_CALL)).content, EXPECTED_CONTENT)
  }
})

test('without --host, a call cannot choose its root', async t => {
  const client = await connectMcpClient(t, sandbox, ['--root', root])
  const _meta = { root: sandbox.createTree({ 'other.txt': 'needle\n' }), mode: 'full-access' }
  assert.deepEqual((await client.callTool({ ...GREP_CALL, _meta })).content, EXPECTED_CONTENT)
})

test('a bad argument is a tool error, which the model can read', async t => {
  const client = await connectMcpClient(t, sandbox, ['--root', root, '--structured'])
  const result = await client.callTool(createCall('grep', { pattern: '*foo' }))
  assert.deepEqual([result.isError, result.structuredContent], [true, undefined])
  assert.match(result.content[0].text, /literal/)
})

test('concurrent calls each get their own answer', async t => {
  const words = Array.from({ length: 40 }, (_, index) => `word${index}end`)
  const client = await connectMcpClient(t, sandbox, ['--root', sandbox.createTree(Object.fromEntries(words.map(word => [word, `${word}\n`])))])
  const results = await Promise.all(words.map(pattern => client.callTool(createCall('grep', { pattern }))))
  assert.deepEqual(results.map(result => result.content[0].text), words.map(word => `Found 1 match\n\n${word}\nLine 1: ${word}`))
})

test('a fast call completes before an earlier slow one', async t => {
  const client = await connectMcpClient(t, sandbox, ['--root', root])
  const slow = client.callTool(SLOW_CALL)
  assert.deepEqual((await Promise.race([slow, client.callTool(GREP_CALL)])).content, EXPECTED_CONTENT)
  assert.match((await slow).content[0].text, /160,?000/)
})

test('a cancelled call gives no result, and the server keeps running', async t => {
  const client = await connectMcpClient(t, sandbox, ['--root', root])
  const results = []
  const deliver = client.transport.onmessage
  // oxlint-disable-next-line unicorn/prefer-add-event-listener -- an MCP transport is not an EventTarget
  client.transport.onmessage = message => {
    if (message.result && !message.result.isError) results.push(message.result.content)
    deliver(message)
  }
  const controller = new AbortController()
  const cancelled = client.callTool(SLOW_CALL, undefined, { signal: controller.signal })
  controller.abort(new Error('cancelled by the test'))
  await assert.rejects(cancelled, /cancelled by the test/)
  // Had the first call run on, it would have ended before the second of these.
  const repeats = [await client.callTool(SLOW_CALL), await client.callTool(SLOW_CALL)]
  assert.deepEqual(results, repeats.map(repeat => repeat.content))
})
