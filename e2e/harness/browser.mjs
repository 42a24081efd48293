// Drives DSH's web GUI in the system's Chromium.
import { chromium } from 'playwright-core'

export function launchBrowser() {
  return chromium.launch({
    executablePath: process.env.CHROMIUM_BIN ?? '/usr/bin/chromium',
    args: ['--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'],
  })
}

/** Reloads the GUI and returns quiver's card, expanded. */
export async function openCard(page, origin, [continueLabel, ...labels] = ['Continue', 'Settings', 'Plugins']) {
  page.setDefaultTimeout(45_000)
  // A new profile shows a welcome notice, which can appear at any time.
  const notice = page.getByRole('button', { name: continueLabel, exact: true })
  await page.removeLocatorHandler(notice)
  await page.addLocatorHandler(notice, button => button.click())
  await page.goto(origin)
  return reopenCard(page, labels)
}

/** Opens the settings dialog of a loaded GUI, and returns quiver's card, expanded. */
export async function reopenCard(page, [settings, plugins] = ['Settings', 'Plugins']) {
  await page.getByRole('button', { name: settings, exact: true }).click()
  await page.getByRole('button', { name: plugins, exact: true }).click()
  const card = page.locator('.quiver')
  await card.locator('summary').click()
  return card
}
