// What the card's settings do to a session, and what the chat then shows. In Chromium and real DSH.
import assert from 'node:assert/strict'
import { once } from 'node:events'
import { createServer } from 'node:http'
import { join } from 'node:path'
import { after, test } from 'node:test'
import { launchBrowser, openCard } from './harness/browser.mjs'
import { createCall } from './harness/dsh.mjs'
import { Sandbox, writeFiles } from './harness/sandbox.mjs'

const sandbox = new Sandbox()
for (const name of Object.keys(sandbox.env)) {
  if (/_API_KEY$|_PROXY$|_BASE_URL$|^SEARXNG_/i.test(name)) delete sandbox.env[name]
}
const [dsh, browser] = await Promise.all([sandbox.startWeb(), launchBrowser()])
after(() => browser.close())
const page = await browser.newPage({ locale: 'en-US', viewport: { width: 1100, height: 900 } })

async function saveField(label, text) {
  const card = await openCard(page, dsh.origin)
  await card.getByLabel(label).first().fill(text)
  await card.getByRole('button', { name: 'Save' }).click()
  await card.getByRole('status').waitFor()
}

test('providers are asked in the order that the card saved', async t => {
  const requestedIds = []
  // An empty result makes the chain go on, and starts no cooldown.
  const server = createServer((request, response) => {
    requestedIds.push(request.url.split(/[/?]/)[1])
    response.end(JSON.stringify({ results: [], web: { results: [] } }))
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  t.after(() => server.close().closeAllConnections())
  const ids = ['brave', 'searxng', 'tavily']
  const settings = ids.map(id => `baseUrls.${id} = "http://127.0.0.1:${server.address().port}/${id}"\nkeys.${id} = "not-a-real-key"\n`)
  writeFiles(sandbox.env.QUIVER_HOME, { 'config.toml': `[web]\norder = ${JSON.stringify(ids)}\n${settings.join('')}` })
  const session = await dsh.createSession(sandbox.createTree({}), 'standard')
  for (const order of [['tavily', 'brave', 'searxng'], ['searxng', 'tavily']]) {
    await saveField('Provider order', order.join('\n'))
    await session.runScript([createCall('web_search', { queries: [order[0]] })])
    assert.deepEqual(requestedIds.splice(0), order)
  }
})

test("the chat lists the instruction files that the model got, and shows a search's counts and note", async () => {
  await saveField('File names', 'RULES.md')
  const directory = sandbox.createRepository({ 'AGENTS.md': 'Unused.\n', 'RULES.md': 'Tabs.\n', 'a.txt': 'needle\nneedle\n', '.hidden.txt': 'concealed\n' })
  const session = await dsh.createSession(directory, 'standard')
  const { requests } = await session.runScript([
    createCall('grep', { pattern: 'needle', output: 'count' }),
    createCall('grep', { pattern: 'concealed' }),
  ])
  assert.doesNotMatch(JSON.stringify(requests), /Unused\./)

  await page.goto(dsh.origin)
  await page.getByRole('treeitem', { name: 'Ungrouped' }).click()
  await page.getByRole('treeitem').nth(1).click()
  await page.getByText('concealed').first().waitFor()
  for (const row of await page.getByRole('button', { name: /Grep|instructions|\.md/ }).all()) await row.click()
  if (process.env.QUIVER_SCREENSHOTS) await page.screenshot({ path: join(process.env.QUIVER_SCREENSHOTS, 'chat.png') })
  assert.deepEqual(await page.locator('[data-context-files] li span').allInnerTexts(), ['RULES.md', 'loaded'])
  await page.getByText('a.txt: 2').waitFor()
  await page.getByText(/Not searched: hidden/).waitFor()
})
