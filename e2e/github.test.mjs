// pr:// in real DSH, against a loopback server that answers as GitHub's REST API does.
import assert from 'node:assert/strict'
import { once } from 'node:events'
import { createServer } from 'node:http'
import { test } from 'node:test'
import { createCall, getResultTexts } from './harness/dsh.mjs'
import { Sandbox } from './harness/sandbox.mjs'

const sandbox = new Sandbox()
const TOKEN = 'token-for-this-test'
const PATCH = 'diff --git a/a.rs b/a.rs\n--- a/a.rs\n+++ b/a.rs\n@@ -1 +1 @@\n-hay\n+needle\n'

test("grep searches a pull request's patch with the token in DSH's environment", async t => {
  const requests = []
  const github = createServer(({ url, headers }, response) => {
    requests.push([url, headers.accept, headers.authorization])
    response.end(PATCH)
  })
  t.after(() => github.close())
  await once(github.listen(0, '127.0.0.1'), 'listening')
  sandbox.env.GH_ENTERPRISE_TOKEN = TOKEN
  const config = { search: { githubApiUrl: `http://127.0.0.1:${github.address().port}` } }
  const run = await sandbox.runHeadless(sandbox.createTree({}), [createCall('grep', { pattern: 'needle', path: 'pr://o/r/7/diff' })], { config })
  assert.deepEqual(getResultTexts(run), ['Found 1 match\n\npr://o/r/7/diff\nLine 9: +needle'])
  assert.deepEqual(requests, [['/repos/o/r/pulls/7', 'application/vnd.github.diff', `Bearer ${TOKEN}`]])
  assert.ok(!JSON.stringify(run).includes(TOKEN))
})
