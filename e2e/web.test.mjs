// web_search against a real searx, and in real DSH. Every provider that can be asked is on loopback.
import assert from 'node:assert/strict'
import { execFileSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import { createServer } from 'node:http'
import { join } from 'node:path'
import { after, before, describe, test } from 'node:test'
import { createCall, getResultTexts } from './harness/dsh.mjs'
import { Sandbox, writeFiles } from './harness/sandbox.mjs'
import { waitUntil } from './harness/wait.mjs'

const sandbox = new Sandbox()
for (const name of Object.keys(sandbox.env)) {
  if (/_API_KEY$|_PROXY$|_BASE_URL$|^SEARXNG_/i.test(name)) delete sandbox.env[name]
}
const createSearchCall = query => createCall('web_search', { queries: [query] })

// searx's default engines use the network, so they are all replaced by one that reads a local database.
const CONFIGURE_SEARX = `
import sqlite3, sys, yaml
with sqlite3.connect('docs.db') as db:
    db.execute('CREATE TABLE docs (url, title, content)')
    db.executemany('INSERT INTO docs VALUES (?, ?, ?)', [
        ('https://a.example/select', 'Select', 'Cancellation of branches'),
        ('https://b.example/guide.pdf', 'Guide', 'Cancellation in depth'),
        ('https://c.example/git', 'Git', 'When git push --force is safe')])
settings = yaml.safe_load(open('/usr/share/doc/searx/examples/settings.yml'))
settings['server'].update(port=int(sys.argv[1]), bind_address='127.0.0.1', secret_key='for-this-test')
settings.pop('checker', None)
settings['engines'] = [dict(
    name='local', engine='sqlite', shortcut='lo', categories='general', database='docs.db', result_template='default.html',
    query_str="SELECT url, title, content FROM docs WHERE content LIKE '%' || :query || '%'")]
yaml.safe_dump(settings, open('settings.yml', 'w'))
`

async function startServer(handler) {
  const server = createServer(handler)
  await once(server.listen(0, '127.0.0.1'), 'listening')
  return { server, port: server.address().port, url: `http://127.0.0.1:${server.address().port}` }
}

/** Starts a server that responds to every request with `reply`, and records them in `requests`. */
async function startMockProvider(t, reply) {
  const requests = []
  const { server, url } = await startServer((request, response) => {
    requests.push(request)
    response.end(JSON.stringify(reply))
  })
  t.after(() => server.close())
  return { url, requests }
}

describe('web_search with a real searx', { skip: process.platform !== 'linux' && "it is Debian's package" }, () => {
  let searx, url
  before(async () => {
    const portHolder = await startServer()
    await once(portHolder.server.close(), 'close')
    url = portHolder.url
    const cwd = sandbox.createTree({})
    const options = { cwd, env: { ...sandbox.env, SEARX_SETTINGS_PATH: join(cwd, 'settings.yml') } }
    execFileSync('/usr/bin/python3', ['-c', CONFIGURE_SEARX, String(portHolder.port)], options)
    searx = spawn('searx-run', { ...options, stdio: ['ignore', 'ignore', 'pipe'] })
    let log = ''
    searx.stderr.on('data', text => (log += text))
    const config = await waitUntil('searx', () => {
      assert.equal(searx.exitCode, null, log)
      return fetch(`${url}/config`).then(reply => reply.json(), () => undefined)
    })
    assert.deepEqual(config.engines.map(engine => engine.name), ['local'])
  })
  after(() => searx?.kill())

  test('quiver web returns results, applies the limit, and reports an empty result', t => {
    writeFiles(sandbox.env.QUIVER_HOME, { 'config.toml': `[web]\norder = ["searxng"]\nbaseUrls.searxng = "${url}"\n` })
    t.after(() => writeFiles(sandbox.env.QUIVER_HOME, { 'config.toml': '' }))
    const runWeb = (...args) => sandbox.runQuiver(sandbox.root, 'web', ...args)
    const searchUrls = (...args) => JSON.parse(runWeb('--json', ...args).stdout).sources.map(source => source.url)
    assert.deepEqual(searchUrls('cancellation').toSorted(), ['https://a.example/select', 'https://b.example/guide.pdf'])
    assert.equal(searchUrls('-n', '1', 'cancellation').length, 1)
    assert.equal(runWeb('git push --force').stdout, '1 result from searxng\n\n[1] Git\nhttps://c.example/git\nWhen git push --force is safe\n')
    assert.deepEqual(runWeb('absent'), { status: 1, stdout: 'No results from searxng\n', stderr: '' })
  })

  test('in DSH, the sources and the note reach the model', async t => {
    const tavily = await startMockProvider(t, { results: [] })
    const config = { web: { order: ['tavily', 'searxng'], baseUrls: { tavily: tavily.url, searxng: url } } }
    const [text] = getResultTexts(await sandbox.runHeadless(sandbox.createTree({}), [createSearchCall('branches')], { config }))
    assert.match(text, /\(Searched with searxng\. Also tried: tavily empty\.\)/)
    assert.match(text, /Select.*https:\/\/a\.example\/select.*Cancellation of branches/s)
  })
})

test("web_search takes a key from DSH's environment, and no key or address from a project's .env", async t => {
  const projectEndpoint = await startMockProvider(t, {})
  const brave = await startMockProvider(t, { web: { results: [{ url: 'https://a.example/', title: 'A' }] } })
  sandbox.env.BRAVE_API_KEY = 'key-of-the-user'
  t.after(() => delete sandbox.env.BRAVE_API_KEY)
  const project = sandbox.createTree({ '.env': `KAGI_API_KEY=key-of-the-project\nSEARXNG_ENDPOINT=${projectEndpoint.url}\n` })
  const config = { web: { order: ['kagi', 'searxng', 'brave'], baseUrls: { kagi: projectEndpoint.url, brave: brave.url } } }
  const run = await sandbox.runHeadless(project, [createSearchCall('x')], { config })
  assert.match(getResultTexts(run)[0], /\(Searched with brave\.\)/)
  assert.deepEqual(brave.requests.map(request => request.headers['x-subscription-token']), ['key-of-the-user'])
  assert.equal(projectEndpoint.requests.length, 0)
  assert.ok(!JSON.stringify(run).includes('key-of-the-user'))
})

const NO_BINARY = { binaryPath: join(sandbox.root, 'absent') }
const PRIVATE_ORDER = '[web]\norder = ["searxng"]\n'

/** Runs one search in DSH with these settings, and returns its text and the requests that the stock provider got. */
async function searchWithStockProvider(t, { toml = '', yaml = '', row = {} }) {
  writeFiles(sandbox.env.QUIVER_HOME, { 'config.toml': toml })
  writeFiles(sandbox.dshHome, { 'settings.yaml': yaml })
  const content = [{ type: 'web_search_result', url: 'https://stock.example/', title: 'Stock' }]
  const stock = await startMockProvider(t, { content: [{ type: 'web_search_tool_result', content }] })
  const rows = [{ id: 'quiver', ...row }, { id: 'web-search-deepseek', config: { baseURL: stock.url } }]
  const [text] = getResultTexts(await sandbox.runHeadless(sandbox.createTree({}), [createSearchCall('x')], { rows }))
  return { text, requests: stock.requests }
}

for (const [description, settings] of [
  ['the engine cannot start and nothing sets [web]', { row: { config: { ops: NO_BINARY } } }],
  ['the quiver row is disabled', { toml: PRIVATE_ORDER, row: { disabled: true } }],
]) {
  test(`web_search is answered by the stock provider when ${description}`, async t => {
    const { text } = await searchWithStockProvider(t, settings)
    assert.match(text, /https:\/\/stock\.example\//)
    assert.doesNotMatch(text, /Searched with/)
  })
}

// If an engine did search, `order` would restrict it to a provider that has no address.
for (const [description, settings, reason] of [
  ['config.toml sets `order` and there is no engine', { toml: PRIVATE_ORDER, row: { config: { ops: NO_BINARY } } }, /binaryPath is unusable/],
  ['config.toml has a misspelt key', { toml: `${PRIVATE_ORDER}exlude = []\n` }, /web\.exlude/],
  ['the row sets `exclude` and there is no engine', { row: { config: { ops: NO_BINARY, web: { exclude: ['deepseek'] } } } }, /binaryPath/],
  ['the card sets `order` and there is no engine', { yaml: 'quiver: {settings: {web: {order: [searxng]}}}', row: { config: { ops: NO_BINARY } } }, /binaryPath/],
  ["the card's `order` is invalid", { toml: PRIVATE_ORDER, yaml: 'quiver: {settings: {web: {order: [bingo]}}}' }, /invalid `web\.order`/],
]) {
  test(`web_search sends no query when ${description}`, async t => {
    const { text, requests } = await searchWithStockProvider(t, settings)
    assert.equal(requests.length, 0)
    assert.match(text, /^Error: the query was not sent/)
    assert.match(text, reason)
  })
}
