// Saving from the settings card loses nothing, and says "Saved" only when it is. In Chromium and real DSH.
import assert from 'node:assert/strict'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { after, beforeEach, test } from 'node:test'
import { launchBrowser, openCard, reopenCard } from './harness/browser.mjs'
import { Sandbox, writeFiles } from './harness/sandbox.mjs'
import { waitUntil } from './harness/wait.mjs'

const sandbox = new Sandbox()
const readConfig = () => readFileSync(join(sandbox.env.QUIVER_HOME, 'config.toml'), 'utf8')
const writeConfig = text => writeFiles(sandbox.env.QUIVER_HOME, { 'config.toml': text })
const readSettings = () => readFileSync(join(sandbox.dshHome, 'settings.yaml'), 'utf8')
const writeSettings = text => writeFiles(sandbox.dshHome, { 'settings.yaml': text })
const getField = (card, name) => card.locator(`[name="${name}"]`)
const waitForValue = (field, expected) => waitUntil(`the value ${JSON.stringify(expected)}`, async () => (await field.inputValue()) === expected)
let dsh, browser, page, card, initialSettings

/** Clicks Save, and returns the text that the footer then shows. */
async function clickSave(target = card) {
  await target.getByRole('button', { name: 'Save' }).click()
  return target.locator('footer [role]').innerText()
}

async function takeScreenshot(name) {
  if (process.env.QUIVER_SCREENSHOTS) await page.getByRole('dialog').screenshot({ path: join(process.env.QUIVER_SCREENSHOTS, `${name}.png`) })
}

// A root `before` hook would race with `after` when a filter skips every test in this file.
await startCard()
after(() => browser.close())
beforeEach(async () => {
  writeConfig('')
  writeSettings(initialSettings)
  await page.unrouteAll()
  card = await openCard(page, dsh.origin)
  await getField(card, 'find.exclude').waitFor()
})

test('an edit of config.toml appears in the card, and a save merges one that it has not seen', async () => {
  const exclude = getField(card, 'find.exclude')
  writeConfig('[find]\nexclude = [\n  "first", # why\n]\n')
  await waitForValue(exclude, 'first')
  await exclude.fill('first\ncard')
  const edited = '[find]\nexclude = [\n  "first", # why\n  "manual",\n]\n'
  writeConfig(edited)
  assert.match(await clickSave(), /^Not saved/)
  assert.equal(readConfig(), edited)
  assert.equal(await exclude.inputValue(), 'first\ncard\nmanual')
  assert.ok(await exclude.evaluate(field => field.scrollHeight <= field.clientHeight), 'every entry is visible')
  await exclude.scrollIntoViewIfNeeded()
  await takeScreenshot('conflict')
  assert.equal(await clickSave(), 'Saved')
  assert.equal(readConfig(), '[find]\nexclude = [\n  "first", # why\n  "card",\n  "manual",\n]\n')
})

test("two tabs do not overwrite each other's settings", async t => {
  const otherPage = await browser.newPage({ locale: 'en-US' })
  t.after(() => otherPage.close())
  const otherCard = await openCard(otherPage, dsh.origin)
  await getField(card, 'web.exclude').fill('brave')
  await getField(otherCard, 'web.exclude').fill('mojeek')
  await getField(card, 'ops.promptPolicy').uncheck()
  assert.equal(await clickSave(), 'Saved')
  assert.match(await clickSave(otherCard), /^Not saved/)
  assert.equal(await clickSave(otherCard), 'Saved')
  assert.match(readSettings(), /exclude:\s+- mojeek\s+- brave/)
  assert.match(readSettings(), /promptPolicy: false/)
})

test('a save keeps an edit of settings.yaml that was made just before it', async () => {
  await getField(card, 'ops.promptPolicy').uncheck()
  await page.route('**/quiver/**', route => {
    if (!readSettings().includes('# Mine.')) writeSettings(`${initialSettings}quiver:\n  settings:\n    ops:\n      # Mine.\n      enableShellTools: false\n`)
    return route.continue()
  })
  assert.equal(await clickSave(), 'Saved')
  assert.match(readSettings(), /# Mine\.\s+enableShellTools: false\s+promptPolicy: false/)
})

test('with an invalid settings.yaml, a save fails and writes neither file', async () => {
  await getField(card, 'ops.promptPolicy').uncheck()
  assert.equal(await clickSave(), 'Saved')
  writeSettings('quiver: [\n')
  await getField(card, 'ops.enableShellTools').uncheck()
  await getField(card, 'find.exclude').fill('cache')
  assert.match(await clickSave(), /invalid document at .*settings\.yaml/)
  assert.deepEqual([readSettings(), readConfig()], ['quiver: [\n', ''])
  assert.equal(await getField(card, 'find.exclude').inputValue(), 'cache')
})

test('a save whose reply is dropped fails, and can be repeated', async () => {
  await getField(card, 'web.order').fill('mojeek')
  await page.route(/quiver\/save|settings\.mutate/, async route => {
    await route.fetch()
    await route.abort()
  })
  assert.match(await clickSave(), /fetch/i)
  await page.unrouteAll()
  assert.equal(await clickSave(), 'Saved')
})

test('an invalid stored value is named and can be corrected, and the other settings stay', async () => {
  writeSettings(`${initialSettings}quiver: {settings: {ops: {enableShellTools: false}, web: {order: [mojeek, bingo]}}}\n`)
  const order = getField(card, 'web.order')
  assert.match(await order.locator('../..').getByRole('alert').innerText(), /invalid `web\.order`/)
  await waitForValue(order, 'mojeek\nbingo')
  await order.scrollIntoViewIfNeeded()
  await takeScreenshot('invalid')
  assert.equal(await getField(card, 'ops.enableShellTools').isChecked(), false)
  await order.fill('mojeek')
  assert.equal(await clickSave(), 'Saved')
  assert.equal(await card.getByRole('alert').count(), 0)
  assert.match(readSettings(), /enableShellTools: false/)
})

test('unsaved edits survive folding and Esc, and a comma separates names but not globs', async () => {
  const names = getField(card, 'instructions.instructionFileCandidates')
  await names.fill('AGENTS.md, RULES.md')
  await getField(card, 'find.exclude').fill('*.{a,b}')
  await card.locator('summary').click()
  await card.locator('summary').click()
  assert.equal(await names.inputValue(), 'AGENTS.md, RULES.md')
  await page.keyboard.press('Escape')
  await card.waitFor({ state: 'detached' })
  await reopenCard(page)
  assert.equal(await names.inputValue(), 'AGENTS.md, RULES.md')
  assert.equal(await clickSave(), 'Saved')
  assert.equal(await names.inputValue(), 'AGENTS.md\nRULES.md')
  assert.match(readConfig(), /exclude = \["\*\.\{a,b\}"\]/)
})

async function startCard() {
  [dsh, browser] = await Promise.all([sandbox.startWeb(), launchBrowser()])
  page = await browser.newPage({ locale: 'en-US', viewport: { width: 1100, height: 900 } })
  await openCard(page, dsh.origin)
  // DSH records there that its welcome notice was dismissed.
  initialSettings = readSettings()
}
