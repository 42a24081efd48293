// Commands, background jobs, routing and the `[ops]` settings, in real DSH.
import assert from 'node:assert/strict'
import { existsSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { before, describe, test } from 'node:test'
import { API_KEY, createCall, getResultTexts, getToolNames } from './harness/dsh.mjs'
import { Sandbox, writeFiles } from './harness/sandbox.mjs'
import { waitUntil } from './harness/wait.mjs'

const sandbox = new Sandbox()
const FULL_ACCESS = 'danger-full-access'
const createBashCall = command => createCall('ops_bash', { command })
const createJobCall = command => createCall('ops_bash', { command, background: true })
const waitForFileCommand = file => `until [ -e ${file} ]; do sleep 0.05; done`
const parseJobId = result => result.content.match(/^Started job (\S+)\. /)[1]
const filterOfferedTools = (request, ...names) => names.filter(name => getToolNames(request).includes(name))
const getRoutingSections = request => request.messages[0].content.split('\n\n').filter(part => part.includes('Prefer these tools'))
const createSubagentCall = name => createCall(name, { description: 'Look', prompt: 'Look.' })
const isAlive = pid => /^[^Z]/.test(sandbox.runProgram(sandbox.root, 'ps', '-o', 'stat=', '-p', pid).stdout.trim())

/** Waits for a command to write the file `pids` in `workspace`, and returns the process ids in it. */
function waitForPids(workspace) {
  const file = join(workspace, 'pids')
  return waitUntil('the process ids', () => existsSync(file) && readFileSync(file, 'utf8').match(/^(.+)\n/)?.[1].split(' '))
}

async function openSession(dsh) {
  const workspace = sandbox.createTree({})
  const session = await dsh.createSession(workspace)
  await session.runCommand(`/permission ${FULL_ACCESS}`)
  return { session, workspace }
}

/** Polls `job_output` for the job `id`, and returns the first reply that has output. */
function waitForOutput(session, id) {
  return waitUntil(`output from ${id}`, async () => {
    const [text] = getResultTexts(await session.runScript([createCall('job_output', { job_id: id })]))
    return !text.startsWith('(no new output)') && text
  })
}

function waitForCompletion(session, id) {
  return waitUntil(`${id} to complete`, async () => new RegExp(`^${id} \\S+ completed`, 'm').test(getResultTexts(await session.runScript([createCall('job_list')]))[0]))
}

/**
 * Creates `file` to unblock the job `id`, and waits for the job within the same turn. A job that ends between turns
 * would start a new turn.
 */
async function finishJob(session, workspace, file, id) {
  const step = () => {
    writeFiles(workspace, { [file]: '' })
    return createCall('job_output', { job_id: id, wait: true })
  }
  return getResultTexts(await session.runScript([step]))[0]
}

describe('ops_bash with the default settings', () => {
  const filters = { no_bash: { deny: ['bash'] }, no_edit: { deny: ['edit'] }, only_bash: { allow: ['bash'] } }
  const insert = Object.entries(filters).map(([toolName, toolFilter]) => ({
    id: toolName,
    name: '@deepseek-ai/dsh-tool-subagent',
    config: { provider: 'spawn', toolName, toolFilter },
  }))
  let dsh
  before(async () => (dsh = await sandbox.startWeb({ rows: [{ insert }] })))

  test('it comes and goes with full access, and so does its routing', async () => {
    const { session, workspace } = await openSession(dsh)
    for (const mode of ['workspace-write', FULL_ACCESS, 'read-only', FULL_ACCESS]) {
      await session.runCommand(`/permission ${mode}`)
      const { requests: [request], results: [result] } = await session.runScript([createBashCall(`touch ${mode}; echo ran`)])
      assert.deepEqual(filterOfferedTools(request, 'ops_bash', 'ops_job'), mode === FULL_ACCESS ? ['ops_bash'] : [])
      assert.match(result.content, mode === FULL_ACCESS ? /^ran$/ : /^Error: /)
      assert.equal(existsSync(join(workspace, mode)), mode === FULL_ACCESS)

      const [section, ...others] = getRoutingSections(request)
      assert.deepEqual(others, [])
      assert.ok(Buffer.byteLength(section) <= 600, section)
      const known = ['grep', 'glob', 'everything_search', 'ops_read', 'ops_replace', 'ops_bash', 'ops_job', 'pwsh']
      assert.deepEqual(known.filter(name => section.includes(name)), filterOfferedTools(request, ...known))
    }
  })

  test('a call is refused if full access ended while the model was thinking', async () => {
    const { session, workspace } = await openSession(dsh)
    const { results } = await session.runScript([() => session.runCommand('/permission read-only').then(() => createBashCall('touch ran'))])
    assert.match(results[0].content, /^Error: /)
    assert.ok(!existsSync(join(workspace, 'ran')))
  })

  test("a command runs in the session's directory, without the model's key", async () => {
    const { session, workspace } = await openSession(dsh)
    const transcript = await session.runScript([createBashCall('env > foreground; pwd; exit 3'), createJobCall(`${waitForFileCommand('go')}; env > job`)])
    assert.equal(getResultTexts(transcript)[0], `${workspace}\n[exit code: 3]`)
    await finishJob(session, workspace, 'go', parseJobId(transcript.results[1]))
    for (const file of ['foreground', 'job']) {
      const environment = readFileSync(join(workspace, file), 'utf8')
      assert.match(environment, /^PATH=/m)
      assert.ok(!environment.includes(API_KEY))
    }
  })

  test('cancelling the turn leaves no process', async () => {
    const { session, workspace } = await openSession(dsh)
    const pendingScript = session.runScript([createBashCall('sleep 300 & echo $$ $! > pids; wait')])
    const pids = await waitForPids(workspace)
    assert.deepEqual(pids.map(isAlive), [true, true])
    await session.rpc('session.cancel')
    await waitUntil('the processes to end', () => !pids.some(isAlive))
    await session.prompt()
    await pendingScript
  })

  test("a job's output arrives once, across an engine crash", async () => {
    const { session, workspace } = await openSession(dsh)
    const { results } = await session.runScript([createJobCall(`echo one; ${waitForFileCommand('a')}; echo two; ${waitForFileCommand('b')}; seq 3; exit 4`)])
    const id = parseJobId(results[0])
    assert.equal(await waitForOutput(session, id), 'one\n[status: running]')
    process.kill(dsh.listEnginePids()[0], 'SIGKILL')
    writeFiles(workspace, { a: '' })
    assert.equal(await waitForOutput(session, id), 'two\n[status: running]')
    assert.equal(await finishJob(session, workspace, 'b', id), '1\n2\n3\n[status: completed, exit code: 4]')
    assert.match(getResultTexts(await session.runScript([createCall('job_output', { job_id: id })]))[0], /^\(no new output\)/)
  })

  test('only its own session lists and kills a job, even after giving up full access', async () => {
    const [{ session, workspace }, other] = [await openSession(dsh), await openSession(dsh)]
    const { results } = await session.runScript([createJobCall('sleep 300 & echo $$ $! > pids; wait'), createCall('job_list')])
    const job_id = parseJobId(results[0])
    const pids = await waitForPids(workspace)
    assert.match(results[1].content, new RegExp(`^${job_id} .* running — sleep 300`))

    const expectedError = `Error: job ${job_id} belongs to another session`
    const otherTranscript = await other.session.runScript([createCall('job_list'), createCall('job_output', { job_id }), createCall('job_kill', { job_id })])
    assert.deepEqual(getResultTexts(otherTranscript), ['(no background jobs)', expectedError, expectedError])
    assert.deepEqual(pids.map(isAlive), [true, true])

    await session.runCommand('/permission read-only')
    const killTranscript = await session.runScript([createCall('job_kill', { job_id }), createCall('job_output', { job_id, wait: true })])
    assert.equal(getResultTexts(killTranscript)[1], '(no new output)\n[status: killed]')
    assert.deepEqual(pids.map(isAlive), [false, false])
  })

  test('a subagent that is denied bash or edit does not get it under another name', async () => {
    const { session } = await openSession(dsh)
    const { requests: [, noBash, , noEdit, , onlyBash] } = await session.runScript(Object.keys(filters).flatMap(name => [createSubagentCall(name), []]))
    assert.deepEqual(filterOfferedTools(noBash, 'ops_bash', 'ops_replace'), ['ops_replace'])
    assert.deepEqual(filterOfferedTools(noEdit, 'ops_bash', 'ops_replace'), ['ops_bash'])
    assert.doesNotMatch(getRoutingSections(noBash)[0], /ops_bash/)
    assert.deepEqual([getToolNames(onlyBash), getRoutingSections(onlyBash)], [['bash'], []])
  })

  test('jobs keep their names and their unread output when DSH restarts', async () => {
    const { session, workspace } = await openSession(dsh)
    const { results } = await session.runScript([
      createJobCall(`${waitForFileCommand('a')}; echo read`),
      createJobCall(`echo before; ${waitForFileCommand('b')}; echo after; exit 5`),
      createJobCall(`${waitForFileCommand('c')}; echo unread`),
      createJobCall(`${waitForFileCommand('d')}; exit 6`),
    ])
    const [read, running, unread, unseen] = results.map(parseJobId)
    await finishJob(session, workspace, 'a', read)
    assert.equal(await waitForOutput(session, running), 'before\n[status: running]')
    writeFiles(workspace, { c: '' })
    await waitForCompletion(session, unread)
    await dsh.stop()
    writeFiles(workspace, { d: '' })

    dsh = await sandbox.startWeb()
    const resumed = dsh.resumeSession(session.id)
    const { requests } = await resumed.runScript([createCall('job_list')])
    assert.doesNotMatch(JSON.stringify(requests[0].messages), /no longer followed/)
    for (const id of [unread, unseen]) await waitForCompletion(resumed, id)
    const listed = await resumed.runScript([createCall('job_list'), ...[unread, unseen].map(job_id => createCall('job_output', { job_id }))])
    assert.deepEqual(getResultTexts(listed)[0].match(/^\S+/gm).toSorted(), [running, unread, unseen].toSorted())
    assert.equal(getResultTexts(listed)[1], 'unread\n[status: completed, exit code: 0]')
    assert.equal(getResultTexts(listed)[2], '(no new output)\n[status: completed, exit code: 6]')
    assert.equal(await finishJob(resumed, workspace, 'b', running), 'after\n[status: completed, exit code: 5]')
  })
})

describe('the ops settings', () => {
  test('shellPolicy hides and refuses the stock shell, and extraGuidance arrives as written', async () => {
    const workspace = sandbox.createTree({})
    const config = { ops: { shellPolicy: 'deny-host-shell', extraGuidance: 'Keep {{x}} and {{{cwd}}}.' } }
    const stock = createCall('bash', { command: 'touch ran', description: 'Touch' })
    const subagent = createCall('subagent', { description: 'Look', prompt: 'Look.', run_in_background: false })
    const { requests, results } = await sandbox.runHeadless(workspace, [stock, createBashCall('echo ours'), subagent, []], { config, mode: FULL_ACCESS })
    assert.ok(requests[3].messages.length < requests[2].messages.length, "the fourth request is the subagent's")
    for (const request of requests) assert.deepEqual(filterOfferedTools(request, 'bash', 'ops_bash'), ['ops_bash'])
    assert.match(results[0].content, /^Error: /)
    assert.ok(!existsSync(join(workspace, 'ran')))
    assert.equal(results[1].content, 'ours')
    assert.ok(getRoutingSections(requests[0])[0].endsWith(` ${config.ops.extraGuidance}`))
  })

  test('enableShellTools and promptPolicy turn off the shell and the routing', async () => {
    const config = { ops: { enableShellTools: false, promptPolicy: false, extraGuidance: 'Unsaid.', required: true } }
    const { requests: [request], stderr } = await sandbox.runHeadless(sandbox.createTree({}), [], { config, mode: FULL_ACCESS })
    assert.deepEqual(filterOfferedTools(request, 'bash', 'ops_bash', 'ops_job', 'ops_read'), ['bash', 'ops_read'])
    assert.doesNotMatch(request.messages[0].content, /Prefer these tools|Unsaid/)
    assert.doesNotMatch(stderr, /quiver:/)
  })

  test('required stops DSH from booting without an engine', async () => {
    const config = { ops: { required: true, binaryPath: join(sandbox.root, 'absent') } }
    await assert.rejects(sandbox.runHeadless(sandbox.createTree({}), [], { config }), ({ cause }) => {
      assert.match(cause, /quiver is required: .*ops\.binaryPath is unusable/)
      assert.doesNotMatch(cause, /stock tools are in use/)
      return true
    })
  })
})
