// Runs a scripted agent session on three different trees, with quiver's tools and with stock DSH's. It verifies both
// sides' replies and prints their sizes in bytes, but asserts no saving.
import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { homedir } from 'node:os'
import { join } from 'node:path'
import { after, before, describe, test } from 'node:test'
import { createCall, getResultTexts } from './harness/dsh.mjs'
import { connectMcpClient } from './harness/mcp.mjs'
import { Profile } from './harness/profile.mjs'
import { Sandbox, writeFiles } from './harness/sandbox.mjs'

const sandbox = new Sandbox()
// The sandbox has a home directory of its own, and the test runner's variable would change how a nested runner reports.
sandbox.env.RUSTUP_HOME ??= join(homedir(), '.rustup')
sandbox.env.CARGO_HOME = sandbox.createTree({})
sandbox.env.LANG = 'zh_CN.UTF-8'
sandbox.env.CARGO_TARGET_DIR = 'target'
delete sandbox.env.NODE_TEST_CONTEXT
delete sandbox.env.NODE_OPTIONS

const range = count => Array.from({ length: count }, (_, number) => number)
const generateFiles = (count, createEntry) => Object.fromEntries(range(count).map(createEntry))
const readText = (directory, path, encoding = 'utf-8') => new TextDecoder(encoding).decode(readFileSync(join(directory, path)))
const createBashCall = command => createCall('bash', { command, description: 'Run a command' })
const createReadCall = (path, options) => createCall('read', { file_path: path, ...options })
const createEditCall = (path, from, to) => createCall('edit', { file_path: path, old_string: from, new_string: to, replace_all: true })
const createOpsReadCall = (...files) => createCall('ops_read', { files })
const createSharedCalls = (name, args) => ({ quiver: [createCall(name, args)], stock: [createCall(name, args)] })
const createCommandCalls = command => ({ quiver: [createCall('ops_bash', { command })], stock: [createBashCall(command)] })

/** Returns `text` in GBK, which Node can decode but not encode. */
function encodeGbk(text) {
  const pairs = range(94 * 94).map(number => [0xa1 + Math.floor(number / 94), 0xa1 + (number % 94)])
  const decoder = new TextDecoder('gbk')
  const bytes = new Map(pairs.map(pair => [decoder.decode(Uint8Array.from(pair)), pair]))
  return Buffer.from([...text].flatMap(character => bytes.get(character) ?? character.codePointAt(0)))
}

/** Creates a merge conflict in `path` by replacing `base` with `ours` on one branch and with `theirs` on another. */
function createMergeConflict(directory, path, [base, ours, theirs]) {
  const runGit = (...args) => sandbox.runProgram(directory, 'git', '-c', 'user.name=test', '-c', 'user.email=test@example.invalid', ...args).status
  const original = readText(directory, path)
  for (const [checkout, text] of [[['-b', 'side'], theirs], [['-'], ours]]) {
    runGit('checkout', ...checkout)
    writeFiles(directory, { [path]: original.replace(base, text) })
    sandbox.commitAll(directory)
  }
  assert.equal(runGit('merge', 'side'), 1)
}

const PACKAGES = ['cart', 'invoice', 'search', 'shipping']
const PRICE_PATH = 'packages/core/src/price.js'
const RATE_LINE = 'export const TAX_RATE = 0.1'

function createMonorepo() {
  const formatFunction = number => `export function round${number}(cents) {\n  const step = ${number + 1}\n  return Math.round(cents / step) * step\n}\n\n`
  const createPackageFiles = name => [
    [`packages/${name}/package.json`, `{ "name": "@shop/${name}", "type": "module" }\n`],
    [`packages/${name}/src/index.js`, `import { formatPrice } from '../../core/src/price.js'\n\n${range(8).map(formatFunction).join('')}export const label = cents => formatPrice(cents)\n`],
    [`packages/${name}/test/label.test.js`, `import assert from 'node:assert'\nimport { test } from 'node:test'\nimport { label } from '../src/index.js'\n\ntest('${name} labels', () => assert.equal(label(250), '$2.50'))\n`],
  ]
  const directory = sandbox.createRepository({
    '.gitignore': 'node_modules/\n',
    'package.json': '{ "type": "module", "workspaces": ["packages/*"] }\n',
    [PRICE_PATH]: `${RATE_LINE}\n\n${range(40).map(formatFunction).join('')}export function formatPrice(cents) {\n  return '$' + (cents / 100).toFixed(2)\n}\n`,
    ...Object.fromEntries(PACKAGES.flatMap(createPackageFiles)),
    ...generateFiles(300, number => [`node_modules/lib${number}/package.json`, '{}\n']),
    ...generateFiles(300, number => [`node_modules/lib${number}/index.js`, 'exports.formatPrice = exports.leftPad = String\n']),
  })
  createMergeConflict(directory, PRICE_PATH, [RATE_LINE, `${RATE_LINE}5`, `${RATE_LINE}9`])
  return directory
}

const IMPORTER_PATHS = PACKAGES.map(name => `packages/${name}/src/index.js`)
const MONOREPO_STEPS = [
  {
    step: 'List the packages',
    quiver: [createOpsReadCall('packages')],
    stock: [createBashCall('ls -p packages')],
    quiverReply: /cart\/\ncore\/\ninvoice\//,
    stockReply: /^cart\/\ncore\/\ninvoice\//,
  },
  {
    step: 'Find the manifests',
    ...createSharedCalls('glob', { pattern: '**/package.json' }),
    quiverReply: /^(\S*package\.json\n){5,}\n\(Showing \d+ of 305 paths/,
    stockReply: /^(\S*package\.json\n){100}.*\b305\b/s,
  },
  {
    step: 'Find the uses of a name',
    ...createSharedCalls('grep', { pattern: 'formatPrice' }),
    quiverReply: /^Found 9 matches/,
    stockReply: /^Found 9 matches/,
  },
  {
    step: 'The same, typed as `formatPrice(`',
    ...createSharedCalls('grep', { pattern: 'formatPrice(' }),
    quiverReply: /^Found 5 matches/,
    stockReply: /^Error: .*unclosed group/s,
  },
  {
    step: 'Look for a name that is only in node_modules',
    ...createSharedCalls('grep', { pattern: 'leftPad' }),
    quiverReply: /^No matches found.*ignored node_modules\//s,
    stockReply: /^No matches found$/,
  },
  {
    step: 'Read a function',
    quiver: [createOpsReadCall({ path: PRICE_PATH, symbol: 'formatPrice' })],
    stock: [createReadCall(PRICE_PATH, { offset: 207, limit: 10 })],
    quiverReply: /toFixed\(2\)/,
    stockReply: /toFixed\(2\)/,
  },
  {
    step: 'Inspect the merge conflict',
    quiver: [createOpsReadCall('conflict://'), createOpsReadCall('conflict://1')],
    stock: [createBashCall('git diff')],
    quiverReply: /price\.js:1-5.*0\.15\n.*0\.19\n/s,
    stockReply: /price\.js.*0\.15\n.*0\.19\n/s,
  },
  {
    step: 'Resolve it',
    quiver: [createCall('ops_replace', { path: 'conflict://1', replacement: '@theirs' })],
    stock: [createEditCall(PRICE_PATH, `<<<<<<< HEAD\n${RATE_LINE}5\n=======\n${RATE_LINE}9\n>>>>>>> side\n`, `${RATE_LINE}9\n`)],
    quiverReply: /^Replaced 1 conflict/,
    stockReply: /has been updated/,
  },
  {
    step: 'Rename across 5 files',
    quiver: [createCall('ops_replace', { pattern: String.raw`\bformatPrice\b`, replacement: 'formatMoney', path: '.' })],
    stock: [...IMPORTER_PATHS.map(path => createReadCall(path, { limit: 1 })), ...[PRICE_PATH, ...IMPORTER_PATHS].map(path => createEditCall(path, 'formatPrice', 'formatMoney'))],
    quiverReply: /^Replaced 9 matches in 5 files/,
    stockReply: /(has been updated.*){5}/s,
  },
  {
    step: 'Run the tests',
    ...createCommandCalls('node --test --test-reporter=spec'),
    quiverReply: /pass 4\n.*fail 0/,
    stockReply: /pass 4\n.*fail 0/,
  },
]

const QUEUE = 'crates/queue/src/lib.rs'
const WORKER = 'crates/worker/src/lib.rs'

function createRustWorkspace() {
  const formatManifest = name => `[package]\nname = "${name}"\nversion = "0.1.0"\nedition = "2021"\n`
  const formatMethod = number => `    pub fn peek_${number}(&self) -> Option<&u32> {\n        self.0.get(${number})\n    }\n\n`
  return sandbox.createRepository({
    '.gitignore': 'target/\nCargo.lock\n',
    'Cargo.toml': '[workspace]\nmembers = ["crates/*"]\nresolver = "2"\n',
    'crates/queue/Cargo.toml': formatManifest('queue'),
    [QUEUE]: `#[derive(Default)]\npub struct Queue(Vec<u32>);\n\nimpl Queue {\n${range(30).map(formatMethod).join('')}    pub fn enqueue(&mut self, job: u32) {\n        self.0.push(job);\n    }\n}\n`,
    'crates/worker/Cargo.toml': `${formatManifest('worker')}\n[dependencies]\nqueue = { path = "../queue" }\n`,
    [WORKER]: '#[test]\nfn takes_a_job() {\n    let mut queue = queue::Queue::default();\n    queue.enqueue(7);\n    assert_eq!(queue.peek_0(), Some(&7));\n}\n',
  })
}

const WORKSPACE_STEPS = [
  {
    step: 'Find the sources',
    ...createSharedCalls('glob', { pattern: '**/*.rs' }),
    quiverReply: /^(crates\/\w+\/src\/lib\.rs\n?){2}$/,
    stockReply: /^(crates\/\w+\/src\/lib\.rs\n?){2}$/,
  },
  {
    step: 'Find the uses of a method',
    ...createSharedCalls('grep', { pattern: 'enqueue', include: '*.rs' }),
    quiverReply: /^Found 2 matches/,
    stockReply: /^Found 2 matches/,
  },
  {
    step: 'Read two files',
    quiver: [createOpsReadCall(QUEUE, WORKER)],
    stock: [createReadCall(QUEUE), createReadCall(WORKER)],
    quiverReply: /128 lines.*6 lines/s,
    stockReply: /total 128 lines.*total 6 lines/s,
  },
  {
    step: 'Mistype a path',
    quiver: [createOpsReadCall('crates/queue/lib.rs')],
    stock: [createReadCall('crates/queue/lib.rs')],
    quiverReply: /Nearest: crates\/queue\/src\/lib\.rs/,
    stockReply: /^Error: .*not found$/,
  },
  {
    step: 'Rename across 2 files',
    quiver: [createCall('ops_replace', { pattern: 'enqueue', replacement: 'submit', path: 'crates' })],
    stock: [QUEUE, WORKER].map(path => createEditCall(path, 'enqueue', 'submit')),
    quiverReply: /^Replaced 2 matches in 2 files/,
    stockReply: /(has been updated.*){2}/s,
  },
  {
    step: 'Run the tests',
    ...createCommandCalls('cargo test --offline --quiet --lib'),
    quiverReply: /1 passed/,
    stockReply: /1 passed/,
  },
]

const CONTRACT = '合同/采购合同 2024.txt'
const MINUTES = '会议纪要/三月.md'
const SCRIPT = '工具/导出.bat'

function createDocuments() {
  return sandbox.createTree({
    [CONTRACT]: encodeGbk('采购合同\r\n甲方：北京华信科技有限公司\r\n乙方应当在收到货款之后三十日内交付全部设备。\r\n'),
    [MINUTES]: '# 三月例会\n\n与华信科技的合同已经签署。\n',
    [SCRIPT]: encodeGbk('rem 测试\r\nexport.exe\r\n'),
    ...generateFiles(20, number => [`归档/通知${number}.txt`, encodeGbk(`第${number}号通知：请各部门按时提交本月的工作报告。\r\n`)]),
  })
}

const DOCUMENT_STEPS = [
  {
    step: 'Find a file by its name',
    ...createSharedCalls('glob', { pattern: '**/*合同*' }),
    quiverReply: /^合同\/采购合同 2024\.txt$/,
    stockReply: /^合同\/采购合同 2024\.txt$/,
  },
  {
    step: 'Find a company in UTF-8 and GBK',
    ...createSharedCalls('grep', { pattern: '华信科技' }),
    quiverReply: /^Found 2 matches.*甲方：北京/s,
    stockReply: /^Found 1 match\n\n会议纪要/,
  },
  {
    step: 'Read two GBK files',
    quiver: [createOpsReadCall(CONTRACT, SCRIPT)],
    stock: [createBashCall(`iconv -f gbk -t utf-8 '${CONTRACT}' '${SCRIPT}'`)],
    quiverReply: /交付全部设备.*rem 测试/s,
    stockReply: /交付全部设备.*rem 测试/s,
  },
  {
    step: 'Rename the company',
    quiver: [createCall('ops_replace', { pattern: '华信科技', replacement: '华信数据', path: '.' })],
    stock: [CONTRACT, MINUTES].flatMap(path => [createReadCall(path), createEditCall(path, '华信科技', '华信数据')]),
    quiverReply: /^Replaced 2 matches in 2 files/,
    stockReply: /^Error: .*invalid UTF-8.*has been updated/s,
  },
]

const SCENARIOS = [
  {
    name: 'a JavaScript monorepo',
    createTree: createMonorepo,
    steps: MONOREPO_STEPS,
    verifyTree(directory) {
      assert.ok(readText(directory, PRICE_PATH).startsWith(`${RATE_LINE}9\n\n`))
      for (const path of [PRICE_PATH, ...IMPORTER_PATHS]) assert.doesNotMatch(readText(directory, path), /formatPrice/)
      assert.match(readText(directory, 'node_modules/lib0/index.js'), /formatPrice/)
    },
  },
  {
    name: 'a Rust workspace while it builds',
    createTree: createRustWorkspace,
    steps: WORKSPACE_STEPS,
    backgroundCommand: ['cargo', 'build', '--offline', '--quiet'],
    verifyTree: directory => assert.match(readText(directory, WORKER), /queue\.submit\(7\)/),
  },
  {
    name: 'Chinese documents',
    createTree: createDocuments,
    steps: DOCUMENT_STEPS,
    verifyTree(directory, toolset) {
      assert.match(readText(directory, MINUTES), /华信数据/)
      if (toolset === 'quiver') assert.match(readText(directory, CONTRACT, 'gbk'), /北京华信数据有限公司\r\n/)
    },
  },
]

/**
 * Runs `steps` on a new tree through `runCalls`, verifies the replies and the files, and returns each step's replies.
 * `toolset` is `quiver` or `stock`.
 */
async function runScenario({ createTree, steps, backgroundCommand, verifyTree }, toolset, runCalls) {
  const directory = createTree()
  const spawnOptions = { cwd: directory, env: sandbox.env, stdio: 'ignore' }
  const backgroundExit = backgroundCommand && once(spawn(backgroundCommand[0], backgroundCommand.slice(1), spawnOptions), 'close')
  const replies = await runCalls(directory, steps.flatMap(step => step[toolset]))
  await backgroundExit
  if (process.env.QUIVER_REPLIES) for (const reply of replies) console.log(`--- ${toolset}\n${reply}`)
  const repliesByStep = steps.map(step => replies.splice(0, step[toolset].length))
  for (const [index, { quiverReply, stockReply }] of steps.entries()) {
    assert.match(repliesByStep[index].join('\n'), toolset === 'quiver' ? quiverReply : stockReply)
  }
  verifyTree(directory, toolset)
  return repliesByStep
}

const createDshRunner = dsh => async (directory, calls) => getResultTexts(await (await dsh.createSession(directory, 'standard')).runScript(calls))
const countBytes = replies => Buffer.byteLength(replies.join(''))
const formatSize = replies => `${countBytes(replies)}${replies.length > 1 ? ` in ${replies.length} calls` : ''}`
const sumSizes = entries => entries.reduce((total, [, size]) => total + size, 0)

/** Returns the name and the size in bytes of each tool schema that `dsh` sends to the model. */
async function measureSchemas(dsh) {
  const { requests } = await (await dsh.createSession(sandbox.createTree({}), 'standard')).runScript([])
  return requests[0].tools.map(tool => [tool.name, countBytes([JSON.stringify(tool)])])
}

describe('a working day', () => {
  const mode = 'danger-full-access'
  const stock = new Profile(sandbox, 'web').createDsh({ after }, sandbox.createTree({}), { mode })
  let quiver
  before(async () => ([, quiver] = await Promise.all([stock.startWeb(), sandbox.startWeb({ mode })])))

  for (const scenario of SCENARIOS) {
    test(`on ${scenario.name}`, async t => {
      const quiverReplies = await runScenario(scenario, 'quiver', createDshRunner(quiver))
      const stockReplies = await runScenario(scenario, 'stock', createDshRunner(stock))
      await runScenario(scenario, 'quiver', async (directory, calls) => {
        const client = await connectMcpClient(t, sandbox, ['--root', directory, '--mode', 'full-access'])
        const replies = []
        for (const toolCall of calls) replies.push((await client.callTool(toolCall)).content[0].text)
        return replies
      })
      t.diagnostic('| Step | quiver | Stock |')
      for (const [index, { step }] of scenario.steps.entries()) {
        t.diagnostic(`| ${step} | ${formatSize(quiverReplies[index])} | ${formatSize(stockReplies[index])} |`)
      }
      t.diagnostic(`| All | ${formatSize(quiverReplies.flat())} | ${formatSize(stockReplies.flat())} |`)
    })
  }

  test('the nine tool schemas total at most 6,500 bytes', async t => {
    const quiverSizes = await measureSchemas(quiver)
    const stockSizes = await measureSchemas(stock)
    const { tools } = await (await connectMcpClient(t, sandbox, ['--mode', 'full-access'])).listTools()
    const sizes = tools.map(({ name, description, inputSchema }) => [name, countBytes([JSON.stringify({ name, description, parameters: inputSchema })])])
    t.diagnostic(`${sizes.map(entry => entry.join(' ')).join(', ')}: ${sumSizes(sizes)} bytes`)
    t.diagnostic(`All of DSH's tools: ${sumSizes(quiverSizes)} bytes with quiver, ${sumSizes(stockSizes)} without`)
    assert.ok(sizes.length === 9 && sumSizes(sizes) <= 6500)
  })
})
