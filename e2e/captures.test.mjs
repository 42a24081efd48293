// Replays recorded provider responses from loopback. They are third-party content, so they are not in the repository;
// QUIVER_WEB_CAPTURES names their directory.
import assert from 'node:assert/strict'
import { execFile } from 'node:child_process'
import { once } from 'node:events'
import { readdirSync, readFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { join } from 'node:path'
import { test } from 'node:test'
import { Sandbox, writeFiles } from './harness/sandbox.mjs'

const directory = process.env.QUIVER_WEB_CAPTURES
const skip = !directory && 'QUIVER_WEB_CAPTURES is not set'
const sandbox = new Sandbox()

// `provider` defaults to the first word of the file name.
const CAPTURES = {
  'anthropic-messages.json': { count: 10, url: /^https:\/\/www\.ruby-lang\.org\/en\/downloads\/$/, answer: /Ruby/ },
  'duckduckgo-challenge.html': { isBlocked: true },
  'duckduckgo-html-results.html': { count: 9, url: /^https:\/\/www\.sleepfoundation\.org\/nutrition\/caffeine-and-sleep$/ },
  'duckduckgo-lite-results.html': { count: 10, url: /^https:\/\/rust-lang\.org\/$/ },
  'ecosia-challenge.html': { isBlocked: true },
  'ecosia-results.html': { count: 10, url: /^https:\/\/www\.w3schools\.com\/js\/$/ },
  'exa-search.json': { count: 10, url: /^https:\/\/www\.epa\.gov\/climate-change$/ },
  'gemini-stream.sse': { url: /^https:\/\/www\.google\.com\/search\?q=weather/, answer: /San Francisco/ },
  'google-captcha.html': { isBlocked: true },
  // All of its links were replaced by one.
  'google-results-sanitised.html': { count: 1, url: /^http:\/\/test\.test\/$/ },
  'mojeek-results.html': { count: 10, url: /^https:\/\/javascript\.info\/$/ },
  'openai-responses-stream.sse': { provider: 'codex', count: 0, answer: /San Francisco/ },
  'searxng-results.json': { count: 2, url: /^https:\/\/example\.org\/rust$/, answer: /md5/ },
  'startpage-results.html': { count: 10, url: /^https:\/\/www\.w3schools\.com\/js\/$/ },
  'tavily-search.json': { count: 5, url: /^https:\/\/medium\.com\/ai-agent-insider\// },
  'xai-responses.json': { url: /^https:\/\/www\.ruby-lang\.org\/en\/downloads\/$/, answer: /Ruby/ },
}

test('captures: each has an expected result', { skip }, () => {
  assert.deepEqual(readdirSync(directory).filter(name => !name.endsWith('.md')).toSorted(), Object.keys(CAPTURES))
})

for (const [name, { provider = name.split('-')[0], isBlocked, count, url, answer }] of Object.entries(CAPTURES)) {
  test(`captures: ${name}`, { skip }, async t => {
    const { error, stdout, stderr } = await searchWithCapture(t, provider, readFileSync(join(directory, name)))
    if (isBlocked) return assert.match(error ? stdout + stderr : 'it succeeded', new RegExp(`${provider} blocked`))
    assert.ifError(error)
    const value = JSON.parse(stdout)
    assert.deepEqual(value.attempts, [{ provider, outcome: 'answered' }])
    if (count !== undefined) assert.equal(value.sources.length, count)
    if (answer) assert.match(value.answer, answer)
    if (!url) return
    assert.match(value.sources[0].url, url)
    assert.ok(value.sources[0].snippet, 'the first result has a snippet')
  })
}

/**
 * Searches `provider` against a server that responds with `body`. The server is also the proxy, so it records and
 * blocks any request for a captured link.
 */
async function searchWithCapture(t, provider, body) {
  const unexpectedUrls = []
  const server = createServer((request, response) => {
    if (!request.url.startsWith('/')) unexpectedUrls.push(request.url)
    request.resume().on('end', () => response.end(body))
  })
  server.on('connect', (request, socket) => {
    unexpectedUrls.push(request.url)
    socket.destroy()
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  const baseUrl = `http://127.0.0.1:${server.address().port}`
  const env = { ...sandbox.env, QUIVER_HOME: sandbox.createTree({}) }
  for (const name of Object.keys(env)) if (/_proxy$/i.test(name)) delete env[name]
  Object.assign(env, { HTTP_PROXY: baseUrl, HTTPS_PROXY: baseUrl, NO_PROXY: '127.0.0.1' })
  writeFiles(env.QUIVER_HOME, { 'config.toml': `[web]\nbaseUrls.${provider} = "${baseUrl}"\nkeys.${provider} = "not-a-real-key"\n` })
  const runQuiver = (...args) =>
    new Promise(resolve => execFile(sandbox.quiverBin, args, { cwd: sandbox.root, env }, (error, stdout, stderr) => resolve({ error, stdout, stderr })))
  t.after(async () => {
    await runQuiver('stop')
    server.close().closeAllConnections()
  })
  const result = await runQuiver('web', '--json', '-n', '20', '-p', provider, 'anything')
  assert.deepEqual(unexpectedUrls, [])
  return result
}
