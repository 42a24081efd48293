// ops_read and ops_replace in real DSH under each access mode, and on a disk that is really full.
import assert from 'node:assert/strict'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { before, describe, test } from 'node:test'
import { createCall, getResultTexts, getToolNames } from './harness/dsh.mjs'
import { Sandbox } from './harness/sandbox.mjs'

const sandbox = new Sandbox()
const readText = (directory, path) => readFileSync(join(directory, path), 'utf8')
const createReplaceCall = path => createCall('ops_replace', { pattern: 'old', replacement: 'new', path })
const createEditCall = (path, from) => createCall('edit', { file_path: path, old_string: from, new_string: 'edited' })

describe('ops_read and ops_replace in DSH', () => {
  let dsh
  before(async () => (dsh = await sandbox.startWeb()))

  test("they follow the session's mode from one call to the next", async () => {
    const directory = sandbox.createRepository({ 'a.txt': 'old\n' })
    const outside = sandbox.createTree({ 'b.txt': 'old\n' })
    const session = await dsh.createSession(directory)
    const runScript = async (mode, steps) => {
      await session.runCommand(`/permission ${mode}`)
      return session.runScript(steps)
    }

    const readOnly = await runScript('read-only', [createCall('ops_read', { files: [{ path: 'a.txt' }] }), createReplaceCall('a.txt')])
    assert.equal(getResultTexts(readOnly)[0], '=== a.txt (1 line) ===\n1\told')
    assert.ok(!getToolNames(readOnly.requests[0]).includes('ops_replace'))
    assert.equal(readText(directory, 'a.txt'), 'old\n')

    const [inside, refused, git] = getResultTexts(await runScript('workspace-write', [createReplaceCall('.'), createReplaceCall(outside), createReplaceCall('.git/config')]))
    assert.match(inside, /^Replaced 1 match in 1 file\./)
    assert.match(refused, /^Error: .*outside the workspace/)
    assert.match(git, /^Error: .*inside \.git/)
    assert.deepEqual([readText(directory, 'a.txt'), readText(outside, 'b.txt')], ['new\n', 'old\n'])

    await runScript('danger-full-access', [createReplaceCall(outside), createCall('ops_replace', { undo: inside.match(/undo="(\w+)"/)[1] })])
    assert.deepEqual([readText(directory, 'a.txt'), readText(outside, 'b.txt')], ['old\n', 'new\n'])
  })

  test('stock edit accepts what they have read or changed, and nothing else', async () => {
    const directory = sandbox.createTree({ 'read.txt': 'old\n', 'replaced.txt': 'old\n', 'unseen.txt': 'old\n' })
    const steps = [createCall('ops_read', { files: ['read.txt'] }), createReplaceCall('replaced.txt')]
    await (await dsh.createSession(directory)).runScript([...steps, createEditCall('read.txt', 'old'), createEditCall('replaced.txt', 'new'), createEditCall('unseen.txt', 'old')])
    assert.deepEqual(['read.txt', 'replaced.txt', 'unseen.txt'].map(path => readText(directory, path)), ['edited\n', 'edited\n', 'old\n'])
  })
})

test('ops_replace on a full disk changes nothing', t => {
  const directory = sandbox.createTree({})
  if (sandbox.runProgram(directory, 'unshare', '-rm', 'true').status !== 0) return t.skip('mounting is not allowed here')
  const script = `mount -t tmpfs -o size=256k none "$1" && cd "$1" || exit
    for n in 1 2 3 4 5 6; do { echo old; head -c 30000 /dev/zero | tr '\\0' x; } > $n; done
    cksum * > "$3/before"; "$2" replace old new --no-index; echo "status $?"; cksum * | cmp - "$3/before" && ls -A | wc -l`
  const { stdout, stderr } = sandbox.runProgram(directory, 'unshare', '-rm', 'sh', '-c', script, 'sh', directory, sandbox.quiverBin, sandbox.createTree({}))
  assert.equal(stdout, 'status 2\n6\n')
  assert.match(stderr, /Nothing was changed\.\n\d: No space left/)
})
