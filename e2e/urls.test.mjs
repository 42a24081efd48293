// conflict:// in real DSH, and URLs that another plugin's registry handles.
import assert from 'node:assert/strict'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { createCall, getResultTexts } from './harness/dsh.mjs'
import { Sandbox, writeFiles } from './harness/sandbox.mjs'

const sandbox = new Sandbox()

function createConflictedRepository() {
  const directory = sandbox.createRepository({ 'a.txt': 'base\n', 'b.txt': 'base\n' })
  const runGit = (...args) => sandbox.runProgram(directory, 'git', '-c', 'user.name=test', '-c', 'user.email=test@example.invalid', ...args)
  for (const [start, side] of [['HEAD', 'theirs'], ['HEAD~', 'ours']]) {
    runGit('checkout', '-b', side, start)
    writeFiles(directory, { 'a.txt': `${side} a\n`, 'b.txt': `${side} b\n` })
    sandbox.commitAll(directory)
  }
  assert.equal(runGit('merge', 'theirs').status, 1)
  return directory
}

test('URLs: conflict://1 is searched and resolved', async () => {
  const directory = createConflictedRepository()
  const steps = [createCall('grep', { pattern: 'ours', path: 'conflict://1' }), createCall('ops_replace', { path: 'conflict://1', replacement: '@both' })]
  const [grepReply] = getResultTexts(await sandbox.runHeadless(directory, steps))
  assert.equal(grepReply, 'Found 1 match\n\nconflict://1\nLine 2: ours a\n\n(Note: a.txt:1-5  ours: HEAD, theirs: theirs.)')
  assert.equal(readFileSync(join(directory, 'a.txt'), 'utf8'), 'ours a\ntheirs a\n')
})

test('URLs: a mounted registry owns its schemes and their numbers', async () => {
  const directory = createConflictedRepository()
  const rows = [{ insert: [{ id: 'registry', name: join(import.meta.dirname, 'fixtures/registry.mjs') }] }]
  const steps = [
    createCall('grep', { pattern: 'answer', path: 'agent://1' }),
    createCall('ops_read', { filePaths: '["agent://file", "agent://lost", "other://1"]' }),
    createCall('ops_replace', { path: 'conflict://1', replacement: '@theirs' }),
  ]
  const [grepReply, readReply] = getResultTexts(await sandbox.runHeadless(directory, steps, { rows }))
  assert.equal(grepReply, 'Found 1 match\n\nagent://1\nLine 2: the answer')
  assert.match(readReply, /^=== agent:\/\/file \(5 lines\) ===\n1\t<{7} HEAD\n2\tours a\n.*Error: no such agent\n.*known ones are .*agent:\/\//s)
  assert.equal(readFileSync(join(directory, 'b.txt'), 'utf8'), 'theirs b\n')
})
