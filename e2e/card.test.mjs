// The settings card, in Chromium and real DSH.
import assert from 'node:assert/strict'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { launchBrowser, openCard } from './harness/browser.mjs'
import { Sandbox } from './harness/sandbox.mjs'

const sandbox = new Sandbox()

test('the card refuses a bad value, and a saved one applies at once and after a restart', async t => {
  const directory = sandbox.createRepository({ 'RULES.md': 'Indent with tabs.\n' })
  sandbox.setDiskIndexRoots(directory)
  const [dsh, browser] = await Promise.all([sandbox.startWeb(), launchBrowser()])
  t.after(() => browser.close())
  const hasInstructions = async host => JSON.stringify((await (await host.createSession(directory, 'standard')).runScript([])).requests).includes('Indent with tabs.')
  const page = await browser.newPage({ locale: 'en-US', viewport: { width: 1100, height: 900 } })
  const card = await openCard(page, dsh.origin)
  const names = card.locator('[name="instructions.instructionFileCandidates"]')
  const clickSave = () => card.getByRole('button', { name: 'Save' }).click()

  await names.fill('docs/RULES.md')
  await clickSave()
  assert.match(await names.locator('../..').getByRole('alert').innerText(), /without a directory/)

  await names.fill('RULES.md')
  await card.getByLabel('Preview a directory').fill(directory)
  await card.getByText('cwd · 18 B').waitFor()
  await clickSave()
  await card.getByRole('status').waitFor()
  for (const colorScheme of process.env.QUIVER_SCREENSHOTS ? ['dark', 'light'] : []) {
    await page.emulateMedia({ colorScheme })
    await card.locator('summary').evaluate(summary => summary.scrollIntoView())
    await page.getByRole('dialog').screenshot({ path: join(process.env.QUIVER_SCREENSHOTS, `card-${colorScheme}.png`) })
  }
  assert.ok(await hasInstructions(dsh))

  await openCard(page, dsh.origin)
  assert.equal(await names.inputValue(), 'RULES.md')
  await page.close()
  await dsh.stop()
  assert.ok(await hasInstructions(await sandbox.startWeb()))
})

test('the card in Chinese saves providers, the shell and the index, and builds and rebuilds that', async t => {
  const directory = sandbox.createTree({ 'a.txt': '', 'b.log': '' })
  sandbox.setDiskIndexRoots(directory)
  const [dsh, browser] = await Promise.all([sandbox.startWeb(), launchBrowser()])
  t.after(() => browser.close())
  const page = await browser.newPage({ locale: 'zh-CN' })
  const card = await openCard(page, dsh.origin, ['继续', '设置', '插件'])
  const session = await dsh.createSession(directory, 'standard')
  await session.runCommand('/permission danger-full-access')
  const hasBash = async () => JSON.stringify((await session.runScript([])).requests.at(-1).tools).includes('"ops_bash"')
  assert.ok(await hasBash())

  await card.getByLabel('提供方顺序').fill('mojeek')
  await card.getByLabel('提供 ops_bash').uncheck()
  await card.getByLabel('不索引的内容').fill('*.log')
  await card.getByRole('button', { name: '保存' }).click()
  await card.getByText('已保存').waitFor()
  await card.getByText('依次尝试 mojeek').waitFor()
  assert.ok(!(await hasBash()))
  assert.match(readFileSync(join(sandbox.env.QUIVER_HOME, 'config.toml'), 'utf8'), /exclude = \["\*\.log"\]/)

  await card.getByRole('button', { name: '构建索引' }).click()
  await card.getByText('就绪 · 1 项').waitFor()
  await card.getByLabel('要索引的目录').fill(sandbox.createTree({ 'c.txt': '', 'd.txt': '', 'e.txt': '' }))
  await card.getByRole('button', { name: '保存' }).click()
  await card.getByText('就绪 · 3 项').waitFor()
  const poll = await page.waitForRequest(/\/quiver\//)
  assert.match(poll.url(), /\/quiver\/state$/)
})
