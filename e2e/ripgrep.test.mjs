// `quiver grep` against real ripgrep on a real tree: published packages, in a git repository with ignore files.
import assert from 'node:assert/strict'
import { cpSync, realpathSync, renameSync, rmSync, symlinkSync } from 'node:fs'
import { basename, join } from 'node:path'
import { before, describe, test } from 'node:test'
import { REPOSITORY, Sandbox, writeFiles } from './harness/sandbox.mjs'

const PACKAGES = { sdk: '@modelcontextprotocol/sdk', types: '@types/node', dsh: '@deepseek-ai/dsh' }

const sandbox = new Sandbox()
const tree = sandbox.createTree({
  '.gitignore': '*.map\n!types.js.map\n/sdk/dist/cjs/\nbuild/\n',
  '.ignore': 'examples/\n',
  'types/.gitignore': '/fs/\nhttp*.d.ts\n!https.d.ts\n',
  '.hidden/notes.md': 'A hidden Promise of a timeout.\n',
  'build/out.js': 'export const timeout = new Promise(resolve)\n',
  'odd/crlf.ts': 'export const timeout = 1;\r\n\r\nreturn Promise;\r\nlast\r\n',
  'odd/bom.ts': '\ufeffexport const timeout = 2;\n',
  'odd/no newline.txt': 'a timeout at the very end',
  'odd/folding.txt': 'STRASSE Straße ſtream \u212Aelvin ΣΊΣΥΦΟΣ σίσυφος\n',
  'odd/empty.txt': '',
  'odd/binary.dat': '\0timeout Promise\n',
  'odd/a-b.txt': 'timeout\n',
  'odd/a/b.txt': 'timeout\n',
})

const PATTERNS = [
  'timeout', 'AbortSignal', 'no_such_symbol_anywhere', 'ok', 'Z', 'createServer|readFileSync|ECONNRESET', '(?i)use-?strict|(?i)JSONRPC',
  String.raw`[A-Z]+_TIMEOUT`, String.raw`function \w+Sync\(`, String.raw`\bport\b`, String.raw`\d{4}-\d{2}-\d{2}`, String.raw`\p{Han}+`,
  String.raw`\w{9}\s+\w{9}\s+\w{9}`, '^export const', '(Promise|= 1);$', '^$', 'very end$', '(read|write)(File|Stream)?Sync', 'colou?r', '插件',
]
const QUERIES = [
  ...PATTERNS.map(pattern => [pattern]),
  ['-i', 'abortsignal'], ['-i', 'kelvin'], ['-i', 'STREAM K'], ['-i', '-o', 'σίσυφος'], ['-S', 'promise<void>'], ['-S', 'Timeout'],
  ['-F', '(...args: any[])'], ['-F', '-i', 'PROMISE<VOID>'], ['-w', 'time'], ['-w', '-i', 'url'], ['-w', '-F', 'process.env'],
  ['-v', 'e', 'dsh'], ['-v', '-c', 'timeout'], ['-v', '-l', 'timeout'], ['-l', 'Promise'], ['-c', 'Promise'], ['-c', '-o', 'Promise'],
  ['-o', String.raw`\w+Error`], ['-o', '-w', '-i', 'error'], ['-m', '2', 'timeout'], ['-m', '1', '-c', 'timeout'], ['-m', '1', '-A', '3', 'timeout'],
  ['-e', 'ENOENT', '-e', 'EACCES'], ['-e', '--profile'], ['-e', 'timeout', 'odd', 'dsh'],
  ['-g', '*.md', 'server'], ['-g', '!*.d.ts', 'timeout'], ['-g', '*.map', '-l', 'sources'], ['-g', '*.{js,yml}', '-g', '!sdk/**', 'timeout'],
  ['-t', 'ts', 'timeout'], ['-t', 'js', '-t', 'yaml', 'timeout'],
  ['-A', '2', 'AbortSignal'], ['-B', '3', 'AbortSignal'], ['-C', '2', 'timeout'], ['-A', '1', '-B', '4', '-w', 'port'],
  ['-U', String.raw`\*/\s+function \w+Sync`], ['-U', String.raw`= 1;\s+return`], ['-U', '-c', String.raw`\{\s+return`], ['-U', '-C', '1', String.raw`(?s)@deprecated.{1,60}?\*/`],
  ['-u', 'timeout'], ['-uu', '-g', '!.git', 'timeout'], ['--hidden', '-g', '!.git', 'timeout'], ['--hidden', '-l', 'refs/heads'],
  ['timeout', '.'], ['timeout', 'types/net.d.ts'], ['timeout', 'build'], ['timeout', '.hidden'], ['timeout', 'linked'], ['timeout', join(tree, 'odd')],
]

/** Asserts that quiver, with and without its index, prints what ripgrep prints for `args`. Returns ripgrep's exit status. */
function compareWithRipgrep(args, cwd = tree) {
  const expected = sandbox.runProgram(cwd, 'rg', '--no-config', '--crlf', '-n', '--with-filename', '--no-heading', '--sort', 'path', ...args)
  assert.equal(expected.stderr, '')
  for (const indexFlags of [[], ['--no-index']]) {
    const command = ['grep', ...indexFlags, '-n', ...args]
    const actual = sandbox.runQuiver(cwd, ...command)
    const actualLines = splitLines(actual.stdout)
    const expectedLines = splitLines(expected.stdout)
    // One line makes a readable failure; a diff of megabytes does not.
    for (let index = 0; index < Math.max(actualLines.length, expectedLines.length); index++) {
      if (actualLines[index] === expectedLines[index]) continue
      const [actualLine, expectedLine] = [actualLines, expectedLines].map(output => JSON.stringify(output[index]?.slice(0, 200)))
      assert.fail(`quiver ${command.join(' ')}, line ${index + 1}\n quiver: ${actualLine}\n     rg: ${expectedLine}\n${actual.stderr}`)
    }
    assert.equal(actual.status, expected.status, actual.stderr)
  }
  return expected.status
}

/** Splits at LF or CRLF. Under --crlf, ripgrep ends the lines that it generates with CRLF, even for a file that has none. */
function splitLines(output) {
  return output.split(/\r?\n/)
}

function getSearchSource() {
  return JSON.parse(sandbox.runQuiver(tree, 'grep', '--json', 'AbortSignal').stdout).source
}

before(() => {
  for (const [directory, name] of Object.entries(PACKAGES)) {
    const packageDirectory = realpathSync(join(REPOSITORY, 'node_modules', name))
    cpSync(packageDirectory, join(tree, directory), { recursive: true, filter: path => basename(path) !== 'node_modules' })
  }
  symlinkSync('odd', join(tree, 'linked'))
  sandbox.commitAll(tree)
  assert.equal(sandbox.runQuiver(tree, 'index').status, 0)
})

describe('quiver grep prints what ripgrep prints', () => {
  test('the index is in use', () => assert.equal(getSearchSource(), 'index'))

  for (const args of QUERIES) {
    test(args.join(' '), () => assert.equal(compareWithRipgrep(args), args.includes('no_such_symbol_anywhere') ? 1 : 0))
  }

  test('from a subdirectory, under the ignore files above it', () => assert.equal(compareWithRipgrep(['-l', 'import|require'], join(tree, 'sdk')), 0))

  test('straight after files, directories and ignore rules change', () => {
    writeFiles(tree, { 'odd/crlf.ts': 'a new timeout\r\n', 'fresh/deep/new.ts': 'timeout\n', 'types/.gitignore': 'net.d.ts\n' })
    renameSync(join(tree, 'sdk/dist/cjs'), join(tree, 'moved'))
    rmSync(join(tree, 'sdk/dist/esm/shared'), { recursive: true })
    assert.equal(compareWithRipgrep(['timeout']), 0)
    assert.equal(getSearchSource(), 'index')
  })
})
