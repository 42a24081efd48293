// Runs a real DeepSeek Harness against a scripted model.
import { execFileSync, spawn } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { mkdirSync } from 'node:fs'
import { resolve } from 'node:path'
import { ScriptedModel } from './model.mjs'
import { waitUntil } from './wait.mjs'

export const API_KEY = 'scripted-model-key'
const TASK = 'Run the scripted calls.'

export class Dsh {
  stdout = ''
  stderr = ''
  exitCode = null
  /** The transcript of the latest script, which may be incomplete. */
  transcript = { requests: [], results: [] }
  #options
  #model
  #child
  #closed
  #isRunning = false

  /** `options` has `bin`, `home` and `cwd`, and optionally `patches` (file paths), `mode`, `task` and `env`. */
  constructor(options) {
    this.#options = { patches: [], task: TASK, env: process.env, ...options }
  }

  /** Returns the process ids of this DSH's running engines. */
  listEnginePids() {
    return execFileSync('ps', ['-A', '-ww', '-o', 'pid=,ppid=,args='], { encoding: 'utf8' })
      .split('\n')
      .map(line => line.trim().split(/\s+/))
      .filter(([, parent, ...args]) => Number(parent) === this.#child.pid && args.includes('--host'))
      .map(([pid]) => Number(pid))
  }

  /** Runs the headless profile through `steps` to its exit. */
  async runHeadless(steps) {
    this.#model = await ScriptedModel.start()
    const transcript = await this.#runScript(steps, () => this.#spawnProfile('headless', [this.#options.task]))
    await this.#closed
    if (this.exitCode !== 0) throw this.#createExitError()
    return transcript
  }

  /** Starts the web profile, which then serves any number of sessions, one script at a time. */
  async startWeb() {
    this.#model = await ScriptedModel.start()
    this.#spawnProfile('web', ['--no-open', '--host', '127.0.0.1', '--port', '0'])
    this.origin = await waitUntil('the web address', () => {
      if (!this.#isRunning) throw this.#createExitError()
      return this.stdout.match(/http:\/\/127\.0\.0\.1:\d+(?=\D)/)?.[0]
    })
    return this
  }

  /** Opens a web session the way the GUI does. */
  async createSession(cwd, preset) {
    const { sessionId } = await this.#sendRpc('session.create', { cwd: resolve(cwd), agentPreset: preset })
    return this.resumeSession(sessionId)
  }

  /**
   * Returns a handle for the existing session `sessionId`, which may be from an earlier DSH process. Its first prompt
   * resumes it.
   */
  resumeSession(sessionId) {
    const rpc = (method, payload) => this.#sendRpc(method, { sessionId, ...payload })
    const prompt = () => rpc('session.prompt', { mode: 'queue', content: [{ type: 'text', text: this.#options.task }] })
    return {
      id: sessionId,
      rpc,
      prompt,
      runScript: steps => this.#runScript(steps, prompt),
      runCommand: line => this.#sendRpc('commands/execute', { args: { agentId: sessionId, line, images: [] } }),
    }
  }

  async stop() {
    this.#child?.kill('SIGTERM')
    const timer = setTimeout(() => this.#child.kill('SIGKILL'), 8000)
    await this.#closed
    clearTimeout(timer)
    this.#model?.stop()
  }

  async #runScript(steps, start) {
    const { transcript, finished } = this.#model.runScript(steps)
    this.transcript = transcript
    await start()
    await Promise.race([finished, this.#closed.then(() => Promise.reject(this.#createExitError()))])
    return transcript
  }

  #spawnProfile(profile, args) {
    const { bin, home, cwd, patches, mode, env } = this.#options
    mkdirSync(home, { recursive: true })
    this.startedAt = performance.now()
    this.#isRunning = true
    this.#child = spawn(bin, ['--profile', profile, ...patches.flatMap(file => ['--patch', resolve(file)]), ...args], {
      cwd,
      stdio: ['ignore', 'pipe', 'pipe'],
      env: {
        ...env,
        DSH_HOME: resolve(home),
        DSH_TELEMETRY_DISABLED: '1',
        DEEPSEEK_API_KEY: API_KEY,
        DEEPSEEK_BASE_URL: this.#model.url,
        // The stock search provider has its own endpoint; keep it on loopback too.
        DEEPSEEK_SEARCH_BASE_URL: `${this.#model.url}/search`,
        ...(mode && { DSH_PERMISSION_MODE: mode }),
      },
    })
    this.#child.stdout.setEncoding('utf8').on('data', text => (this.stdout += text))
    this.#child.stderr.setEncoding('utf8').on('data', text => (this.stderr += text))
    this.#child.on('error', error => (this.stderr += `${error.message}\n`))
    this.#closed = new Promise(resolveClosed => {
      this.#child.on('close', code => {
        this.#isRunning = false
        this.exitCode = code
        resolveClosed()
      })
    })
  }

  async #sendRpc(method, payload) {
    const response = await fetch(`${this.origin}/api/${method}`, {
      method: 'POST',
      // DSH drops an idle connection, which a test that blocks on a child process would notice too late.
      headers: { 'content-type': 'application/json', connection: 'close' },
      body: JSON.stringify({ type: 'client-request', rpcId: randomUUID(), method, payload }),
    })
    const text = await response.text()
    const result = response.ok ? JSON.parse(text).result : undefined
    if (!result?.ok) throw new Error(`${method}: ${response.status} ${text}`)
    return result.value
  }

  #createExitError() {
    return new Error(`DSH exited with code ${this.exitCode}`, { cause: this.stderr })
  }
}

export const createCall = (name, args) => ({ name, arguments: args })

/** Returns the text that the model received for each call in `transcript`. */
export const getResultTexts = transcript => transcript.results.map(result => result.content)

export const getToolNames = request => request.tools.map(tool => tool.name)

/** Returns who provides the tool `name` in `request`: `quiver`, `stock` or `none`. Only quiver's grep and glob take a cursor. */
export function getToolProvider(request, name) {
  const tool = request.tools.find(candidate => candidate.name === name)
  if (!tool) return 'none'
  return 'cursor' in tool.parameters.properties ? 'quiver' : 'stock'
}
