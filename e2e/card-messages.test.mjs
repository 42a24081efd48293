// The card's refusals and findings in both languages, in Chromium and real DSH.
import assert from 'node:assert/strict'
import { globSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { after, beforeEach, test } from 'node:test'
import { launchBrowser, openCard } from './harness/browser.mjs'
import { REPOSITORY, Sandbox, writeFiles } from './harness/sandbox.mjs'

const sandbox = new Sandbox()
const directory = sandbox.createRepository({ 'AGENTS.md': 'Same.\n', 'CLAUDE.md': 'Same.\n' })
const writeConfig = text => writeFiles(sandbox.env.QUIVER_HOME, { 'config.toml': text })
const REFUSALS = [
  ['web.order', 'mojeek\nbingo', /^“bingo”: .*no such provider/, /^“bingo”：.*没有这个提供方/],
  ['web.order', 'mojeek, exa, Mojeek', /^“Mojeek”: .*listed twice/, /^“Mojeek”：该提供方重复出现/],
  ['instructions.projectRootMarkers', '.git\na/b', /^“a\/b”: .*without a directory/, /^“a\/b”：.*不含目录的文件名/],
  ['find.roots', join(directory, 'absent'), /absent”: .*there is no directory/, /absent”：.*不存在/],
  ['find.roots', 'a/b', /^“a\/b”: .*not an absolute path/, /^“a\/b”：.*必须是绝对路径/],
  ['find.exclude', '*.log\n*.[z-a]', /^“\*\.\[z-a\]”: invalid/, /^“\*\.\[z-a\]”：.*通配符/],
]

const [dsh, browser] = await Promise.all([sandbox.startWeb(), launchBrowser()])
after(() => browser.close())
beforeEach(() => writeConfig('[search]\ngrepMaxMatches = 7\n'))

async function openCardIn(t, locale) {
  const page = await browser.newPage({ locale, viewport: { width: 1100, height: 900 } })
  t.after(() => page.close())
  return openCard(page, dsh.origin, locale === 'zh-CN' ? ['继续', '设置', '插件'] : undefined)
}

/** Asserts that each line of `card` has Chinese text, and no two English words in a row outside code and paths. */
async function assertChinese(card) {
  const text = await card.evaluate(element => {
    for (const command of element.querySelectorAll('code')) command.hidden = true
    return element.innerText
  })
  const isEnglish = line => !/\p{Script=Han}/u.test(line) || /[a-z]{2} [a-z]{2}/.test(line.replaceAll(/`.*?`|\/\S+|quiver doctor/g, ''))
  assert.deepEqual(text.split('\n').filter(line => line && isEnglish(line)), [])
}

async function takeScreenshots(card, name) {
  if (!process.env.QUIVER_SCREENSHOTS) return
  for (const block of ['start', 'center', 'end']) {
    await card.evaluate((element, position) => element.scrollIntoView({ block: position }), block)
    await card.page().getByRole('dialog').screenshot({ path: join(process.env.QUIVER_SCREENSHOTS, `${name}-${block}.png`) })
  }
}

test('the message codes are exactly those that have a Chinese template', () => {
  const readCodes = paths => new Set(paths.flatMap(path => readFileSync(path, 'utf8').match(/(?<=["'])[a-z]+:[a-z-]+(?=["'])/g) ?? []))
  const templatesPath = join(REPOSITORY, 'plugin/src/messages.ts')
  const sources = globSync(join(REPOSITORY, '{crates/{tools,quiver},plugin}/src/**/*.{rs,ts}'))
    .filter(path => path !== templatesPath && /\bMessage::|createCodedError/.test(readFileSync(path, 'utf8')))
  const usedCodes = [...readCodes(sources)].filter(code => !code.startsWith('node:'))
  assert.deepEqual(usedCodes.toSorted(), [...readCodes([templatesPath])].toSorted())
})

for (const locale of ['en-US', 'zh-CN']) {
  test(`in ${locale}, a refusal names the invalid entry`, async t => {
    const card = await openCardIn(t, locale)
    await card.getByText('search.grepMaxMatches').waitFor()
    for (const [name, input, english, chinese] of REFUSALS) {
      const field = card.locator(`[name="${name}"]`)
      await field.fill(input)
      await card.locator('footer button').last().click()
      assert.match(await field.locator('../..').getByRole('alert').innerText(), locale === 'zh-CN' ? chinese : english)
      if (input.includes('bingo')) await takeScreenshots(card, locale)
      if (locale === 'zh-CN') await assertChinese(card)
      await card.locator('footer button').first().click()
    }
  })
}

test('previews, findings and failures are in Chinese', async t => {
  writeConfig(`[find]\nroots = ${JSON.stringify([join(directory, 'absent')])}\n[web]\norder = ["searxng"]\n[ops]\nbashPath = "bash"\n`)
  const card = await openCardIn(t, 'zh-CN')
  await card.getByText('✗ find.roots').waitFor()
  for (const [path, expected] of [[join(directory, 'absent'), '文件或目录不存在'], [directory, '与 AGENTS.md 重复']]) {
    await card.getByLabel('预览目录').fill(path)
    await card.getByText(expected).waitFor()
    await assertChinese(card)
  }
  writeConfig('[find]\nexclude = [oops]\n')
  await card.getByText('config.toml 无效：第 2 行有语法错误').waitFor()
  await card.page().route('**/quiver/state', route => route.abort())
  await card.getByText('与 DSH 的连接失败').waitFor()
  await takeScreenshots(card, 'failures')
  await assertChinese(card)
})
