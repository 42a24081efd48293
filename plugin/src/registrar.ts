/**
 * Decides which tools each agent gets, and registers them.
 *
 * DSH looks a tool up in the agent, then its preset, then globally, and a subagent's tool filter applies to the last two
 * only. So a replacement for a stock tool is registered on each agent that can see the stock one, which beats the preset
 * and leaves the stock tool in place underneath. Any other tool is registered globally, where filters can name it, and
 * is hidden from the agents that should not have it. A name that a replaced plugin holds is treated like a stock tool's.
 */
import type { Agent, Context, Dispose, Tool } from './host.js'
import { ACCESS_MODES, type HostPolicy, type ToolDescriptor } from './protocol.js'
import type { PluginOverlap } from './replaced-plugins.js'
import { getSessionMode } from './session.js'
import { getErrorMessage, warn } from './warn.js'

export interface ToolRegistration {
  descriptor: ToolDescriptor
  tool: Tool
}

export class ToolRegistrar {
  readonly #ctx: Context
  readonly #overlap: PluginOverlap
  readonly #onGrepRegistered: (agent: Agent) => void
  /** Registrations on an agent outlive the plugin unless it disposes of them. */
  readonly #disposersByAgent = new Map<Agent, Dispose[]>()
  readonly #globalDisposers: Dispose[] = []
  #tools: ToolRegistration[] = []
  #policy: HostPolicy | undefined

  /** `onGrepRegistered` is called with each agent that receives the engine's grep. */
  constructor(ctx: Context, overlap: PluginOverlap, onGrepRegistered: (agent: Agent) => void) {
    this.#ctx = ctx
    this.#overlap = overlap
    this.#onGrepRegistered = onGrepRegistered
    // A restriction does not cover a tool that another plugin registers later or on the agent itself.
    ctx.tools.guard(({ name }) => (this.#policy?.denied.includes(name) ? `${name} is denied by quiver's ops.shellPolicy` : undefined))
    ctx.on('agent/created', ({ agent }) => this.#configureAgent(agent))
    ctx.on('agent/disposed', ({ agent }) => void this.#disposersByAgent.delete(agent))
    // A session that has not started keeps its agent when it switches preset.
    ctx.on('agent-preset/selected', sessionId => this.#configureSession(sessionId))
    ctx.on('session/event', (session, event) => {
      if (event.type === 'sandbox/mode') this.#configureSession(session.id)
    })
    // Shadowing with an empty section of the same name would throw if the other plugin registers its section on the
    // agent.
    ctx.on('system-prompt/assemble', async (_assembly, _context, next) => {
      const assembly = await next()
      if (this.#tools.length === 0) return assembly
      return { ...assembly, sections: assembly.sections.filter(({ name }) => !overlap.sections.includes(name)) }
    })
  }

  /** Replaces all registered tools with `tools`. An empty list restores DSH's stock behaviour. */
  setTools(tools: ToolRegistration[], policy?: HostPolicy): void {
    this.#policy = policy
    for (const disposers of [...this.#disposersByAgent.values(), this.#globalDisposers]) disposeAll(disposers)
    this.#tools = tools.filter(({ descriptor, tool }) =>
      descriptor._meta.replacesStock
      || this.#overlap.conflictingTools.includes(tool.name)
      || tryRegister(`${tool.name} is not offered`, () => this.#globalDisposers.push(this.#ctx.tools.register(tool))))
    if (tools.length > 0) for (const agent of this.#ctx.agents.list()) this.#configureAgent(agent)
  }

  #configureSession(sessionId: string): void {
    const agent = this.#ctx.agents.get(sessionId)
    // A session's initial mode is set before `agent/created`, whose listener configures the agent.
    if (agent && this.#disposersByAgent.has(agent)) this.#configureAgent(agent)
  }

  #configureAgent(agent: Agent): void {
    const disposers = this.#disposersByAgent.getOrInsert(agent, [])
    disposeAll(disposers)
    for (const registration of this.#tools) {
      tryRegister(`${registration.tool.name} is not offered`, () => this.#registerForAgent(agent, registration, disposers))
    }
    // This follows registration, because the engine's shell is registered only while the stock shell is visible.
    for (const name of new Set(this.#policy?.denied)) tryRegister(`${name} is not hidden`, () => this.#hideTool(agent, name, disposers))
    for (const [supersededName, replacementName] of Object.entries(this.#overlap.supersededTools)) {
      const hasReplacement = this.#tools.some(({ tool }) => tool.name === replacementName) && this.#ctx.tools.get(replacementName, agent)
      if (hasReplacement) tryRegister(`${supersededName} is not hidden`, () => this.#hideTool(agent, supersededName, disposers))
    }
    if (this.#presetHasGrep(agent)) this.#addRoutingPrompt(agent, disposers)
  }

  #hideTool(agent: Agent, name: string, disposers: Dispose[]): void {
    if (!this.#ctx.tools.get(name, agent)) return
    disposers.push(agent.ctx.tools.restrict({ deny: [name] }))
    disposers.push(hideToolGuidance(agent, name))
  }

  #addRoutingPrompt(agent: Agent, disposers: Dispose[]): void {
    const sentences = this.#policy?.routing.filter(({ needs }) => needs.every(name => this.#ctx.tools.get(name, agent))) ?? []
    if (!sentences.some(({ needs }) => needs.length > 0)) return
    // DSH fails the turn over a `{{x}}` in a section, but leaves the value of a variable as it is.
    disposers.push(
      agent.ctx.systemPrompt.variable('quiver_routing', () => sentences.map(({ text }) => text).join(' ')),
      agent.ctx.systemPrompt.section({ name: 'quiver:routing', order: getGuidanceOrder(this.#ctx), text: '{{quiver_routing}}' }),
    )
  }

  #registerForAgent(agent: Agent, { descriptor, tool }: ToolRegistration, disposers: Dispose[]): void {
    const { name, _meta: { replacesStock, stockPeer, minMode } } = descriptor
    const isConflicting = this.#overlap.conflictingTools.includes(name)
    const isVisible = this.#ctx.tools.get(name, agent) !== undefined
    // The replaced plugin may be disabled, or have failed. No filter can name the tool then, so its stock peer decides.
    const isUnclaimed = isConflicting && !this.#ctx.tools.get(name) && this.#ctx.tools.get(stockPeer, agent) !== undefined
    if (!isVisible && !isUnclaimed) return
    const isModeAllowed = ACCESS_MODES.indexOf(getSessionMode(this.#ctx, agent)) >= ACCESS_MODES.indexOf(minMode)

    if (replacesStock) {
      if (!isModeAllowed) return
      disposers.push(agent.ctx.tools.register(tool), hideToolGuidance(agent, name))
    } else if (!isModeAllowed || !(stockPeer === 'grep' ? this.#presetHasGrep(agent) : this.#canUseStockTool(agent, stockPeer))) {
      if (isVisible) disposers.push(agent.ctx.tools.restrict({ deny: [name] }))
      return
    } else if (isConflicting) {
      disposers.push(agent.ctx.tools.register(tool), hideToolGuidance(agent, name))
    }
    if (name === 'grep') this.#onGrepRegistered(agent)
  }

  /** Returns whether `agent` may use `stockTool`. An agent that is denied a mutating stock tool must not get its equivalent. */
  #canUseStockTool(agent: Agent, stockTool: string): boolean {
    return this.#ctx.tools.get(stockTool, agent) !== undefined && this.#presetHasGrep(agent)
  }

  /**
   * Returns whether the preset of `agent` includes grep. A preset without it, such as `minimal`, gets no extra tools. A
   * subagent inherits its parent's preset, but its own filter may hide grep while allowing one of the engine's tools.
   */
  #presetHasGrep(agent: Agent): boolean {
    if (this.#ctx.tools.get('grep', agent)) return true
    const { origin, parentSession } = agent.session.header
    const parent = origin === 'subagent' && parentSession ? this.#ctx.agents.get(parentSession) : undefined
    return parent !== undefined && this.#presetHasGrep(parent)
  }
}

/** Returns the order of stock DSH's search guidance among the system prompt's sections. */
function getGuidanceOrder(ctx: Context): number {
  return ctx.systemPrompt.getSectionOrder?.('TOOL_GREP') ?? 104
}

/** Hides the stock guidance for `tool`, which has been replaced or hidden. */
function hideToolGuidance(agent: Agent, tool: string): Dispose {
  return agent.ctx.systemPrompt.section({ name: `tool:${tool}`, order: 0, text: '' })
}

function disposeAll(disposers: Dispose[]): void {
  for (const dispose of disposers.splice(0)) dispose()
}

/** Calls `register` and returns whether it succeeded. DSH throws on a name conflict, which must affect only that tool. */
function tryRegister(warningPrefix: string, register: () => unknown): boolean {
  try {
    register()
    return true
  } catch (error) {
    warn(`${warningPrefix}: ${getErrorMessage(error)}`)
    return false
  }
}
