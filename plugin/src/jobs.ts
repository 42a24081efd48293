/**
 * Registers the engine's background jobs in DSH's registry, so that the stock `job_*` tools and the GUI can access
 * them.
 *
 * DSH reads a job's output synchronously, so the rendered unread output is cached here. It is re-rendered in full
 * whenever it grows, because separately rendered chunks would not share one size budget.
 */
import { setTimeout as sleep } from 'node:timers/promises'
import { type Engine, raceWithAbort } from './engine.js'
import type { Agent, Context, JobHooks, JobOutcome, JsonObject } from './host.js'
import type { CallContext, ToolDescriptor, ToolResult } from './protocol.js'
import { getSessionRoot } from './session.js'
import { getErrorMessage, warn } from './warn.js'

export const JOB_TOOL = 'ops_job'
export const COMMAND_TOOL = 'ops_bash'
const POLL_INTERVAL_MS = 100
/** Matches DSH's cancellation reasons at shutdown. The job keeps running, and is reattached when its session resumes. */
const TEARDOWN_REASON = /^(owner|jobs service) disposed$/

interface JobToolValue {
  jobs: { jobId: string; command: string; state: string; exitCode?: number; unseen?: boolean }[]
  output?: string
  position?: number
  notes?: string[]
}

export class JobBridge {
  /** The engine's `ops_job` tool, or `undefined` if it is not offered or DSH has no job registry. */
  descriptor: ToolDescriptor | undefined
  readonly #ctx: Context
  readonly #engine: Engine
  readonly #attachedJobs = new Map<string, { detachController: AbortController; id?: string }>()

  constructor(ctx: Context, engine: Engine) {
    this.#ctx = ctx
    this.#engine = engine
    ctx.on('agent/created', ({ agent }) => void this.reattachJobs(agent))
  }

  /** Calls the command tool `descriptor`. A job that it starts ends up registered in DSH, or killed if `signal` is aborted. */
  async runCommand(
    agent: Agent,
    label: string,
    descriptor: ToolDescriptor,
    args: JsonObject,
    callContext: CallContext,
    signal: AbortSignal,
  ): Promise<ToolResult> {
    signal.throwIfAborted()
    // The engine sends no reply to a cancelled call, and only the reply names the job.
    const callSignal = isBackground(args) ? new AbortController().signal : signal
    const result = this.#engine.call(descriptor, args, callContext, callSignal).then(
      reply => this.#registerStartedJob(agent, label, reply, signal),
      async error => {
        // The engine may have started a job, and then died or timed out.
        await this.reattachJobs(agent, { isRunningOnly: true })
        throw error
      },
    )
    return raceWithAbort(result, signal)
  }

  /** Registers the job that `result` reports, if any, and returns `result` with DSH's job id substituted. */
  async #registerStartedJob(agent: Agent, label: string, result: ToolResult, signal: AbortSignal): Promise<ToolResult> {
    const { jobId } = result.value
    if (typeof jobId !== 'string' || !this.descriptor) return result
    try {
      signal.throwIfAborted()
      const id = this.#attachedJobs.get(jobId)?.id ?? this.#registerJob(agent, jobId, label)
      return { ...result, text: result.text.replace(jobId, id), value: { ...result.value, jobId: id } }
    } catch (error) {
      await this.#callJobTool(agent, { action: 'kill', jobId })
      throw error
    }
  }

  /**
   * Registers the session's jobs that DSH does not know: running jobs and, unless `isRunningOnly`, jobs with an unread
   * result.
   */
  async reattachJobs(agent: Agent, { isRunningOnly = false } = {}): Promise<void> {
    if (!this.descriptor) return
    try {
      const { jobs } = await this.#callJobTool(agent, { action: 'list' })
      // Running jobs are listed first, which matters because DSH limits the number of concurrent jobs.
      for (const { jobId, command, state, unseen } of jobs) {
        if (isRunningOnly && state !== 'running') break
        const hasUpdate = state === 'running' || unseen || (state === 'exited' && (await this.#peekOutput(agent, jobId)).output)
        if (hasUpdate && !this.#attachedJobs.has(jobId)) this.#registerJob(agent, jobId, command)
      }
    } catch (error) {
      warn(`the session's background jobs were not reclaimed: ${getErrorMessage(error)}`)
    }
  }

  /** Stops polling every job, without killing it. */
  detachJobs(): void {
    for (const { detachController } of this.#attachedJobs.values()) detachController.abort()
  }

  #registerJob(agent: Agent, jobId: string, label: string): string {
    const registry = this.#ctx.get('jobs')
    if (!registry) throw new Error("DSH's job registry is unavailable")
    // From 0.2, an owner is a session id and output is pushed.
    const owner = registry.events ? agent.session.id : agent
    // DSH names a job KIND-N and restarts N at 1 when it restarts. With a shared kind, an id in the model's context
    // could then refer to a different job.
    const id = registry.start({ kind: jobId, label, owner, run: job => this.#followJob(agent, jobId, job?.append?.bind(job)) })
    const attachedJob = this.#attachedJobs.get(jobId)
    if (attachedJob) attachedJob.id = id
    return id
  }

  #followJob(agent: Agent, jobId: string, pushOutput?: (text: string) => void): JobHooks {
    const detachController = new AbortController()
    this.#attachedJobs.set(jobId, { detachController })
    let consumedBytes: number | undefined
    let pendingOutput = { text: '', position: 0 }
    let pollController = new AbortController()
    const takeOutput = (): string => {
      const { text, position } = pendingOutput
      pendingOutput = { text: '', position }
      if (position > (consumedBytes ?? 0)) {
        consumedBytes = position
        // The pending poll covers the output that was just consumed, and would record it as unread.
        pollController.abort()
        // If this fails, a resumed session only receives some output twice.
        this.#peekOutput(agent, jobId, consumedBytes).catch(() => {})
      }
      return text
    }

    const pollUntilExit = async (): Promise<JobOutcome> => {
      for (;;) {
        pollController = new AbortController()
        const signal = AbortSignal.any([detachController.signal, pollController.signal])
        const follow = { from: consumedBytes, known: pendingOutput.position }
        const value = await this.#callJobTool(agent, { action: 'output', jobId }, follow, signal).catch(error => {
          if (detachController.signal.aborted || !pollController.signal.aborted) throw error
        })
        if (!value || pollController.signal.aborted) continue
        const notes = (value.notes ?? []).map(note => `(Note: ${note}.)`)
        pendingOutput = { text: [value.output, ...notes].filter(Boolean).join('\n'), position: value.position ?? 0 }
        if (pushOutput && pendingOutput.text) pushOutput(`${takeOutput()}\n`)
        const { state, exitCode } = value.jobs[0] ?? {}
        if (state === 'exited') return { status: 'completed', detail: `exit code: ${exitCode}` }
        if (state !== 'running') return { status: state === 'killed' ? 'killed' : 'failed' }
        await sleep(POLL_INTERVAL_MS, undefined, { signal: detachController.signal })
      }
    }
    return {
      cancel: reason => {
        if (TEARDOWN_REASON.test(reason ?? '')) detachController.abort()
        else this.#callJobTool(agent, { action: 'kill', jobId }, { from: consumedBytes, known: 0 }).catch(() => detachController.abort())
      },
      done: pollUntilExit()
        .catch((error): JobOutcome => ({ status: 'failed', detail: `no longer followed (${getErrorMessage(error)}); see \`quiver jobs\`` }))
        .finally(() => this.#attachedJobs.delete(jobId)),
      ...(pushOutput ? {} : { readOutput: takeOutput }),
    }
  }

  /** Returns the unread output without waiting. If `consumedBytes` is set, the engine also records that offset as read. */
  #peekOutput(agent: Agent, jobId: string, consumedBytes?: number): Promise<JobToolValue> {
    return this.#callJobTool(agent, { action: 'output', jobId, waitMs: 0 }, { from: consumedBytes, known: 0 })
  }

  /** Calls `ops_job` with full access, so that a session can still inspect or kill its jobs after it leaves that mode. */
  async #callJobTool(agent: Agent, args: JsonObject, follow?: JsonObject, signal = new AbortController().signal): Promise<JobToolValue> {
    if (!this.descriptor) throw new Error("quiver's engine is not running")
    const callContext = { root: getSessionRoot(agent), mode: 'full-access', session: agent.session.id, follow } as const
    // These calls are idempotent, so they are marked read-only to be retried after an engine restart.
    const descriptor = { ...this.descriptor, annotations: { readOnlyHint: true } }
    return (await this.#engine.call(descriptor, args, callContext, signal)).value as unknown as JobToolValue
  }
}

/** Returns whether `args` ask for a job, under any of the names and spellings that the engine accepts. */
function isBackground(args: JsonObject): boolean {
  return Object.entries(args).some(([name, value]) => /background$/i.test(name) && /^(true|yes|1)$/i.test(String(value).trim()))
}
