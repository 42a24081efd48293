/**
 * Gives DeepSeek Harness agents the tools of the quiver engine.
 *
 * An {@link Engine} keeps one `quiver mcp` process running and reports the tools it lists. `defineTool` turns each
 * descriptor into a DSH tool, and the {@link ToolRegistrar} decides which agent is offered which. No tool is described here.
 */
import { registerCardHandler } from './card.js'
import { Engine } from './engine.js'
import { type Context, isObject } from './host.js'
import { InstructionLoader, INSTRUCTIONS_TOOL } from './instructions.js'
import { JOB_TOOL, JobBridge } from './jobs.js'
import { launchEngine } from './launch.js'
import { overridePwshPath } from './pwsh.js'
import { ReplacedPlugins } from './replaced-plugins.js'
import { describeRestrictions, enforceRestrictions, publishRestrictions, readRestrictions, type Restrictions } from './restrictions.js'
import { ToolRegistrar } from './registrar.js'
import { getSessionRoot } from './session.js'
import { SettingsStore } from './settings.js'
import { defineTool } from './tool.js'
import { getErrorMessage, warn } from './warn.js'
import { setSearchBackend, WEB_TOOL } from './web.js'

export { Config } from './settings.js'
export const name = 'quiver'
export const inject = ['agents', 'subprocess', 'systemPrompt', 'tools']

/** Loads the plugin with the config `row`. DSH awaits this before its first model request, and a throw aborts its boot. */
export async function apply(ctx: Context, row: unknown): Promise<void> {
  const { settings, ...tables } = isObject(row) ? row : {}
  const config = isObject(row) ? tables : (row ?? {})
  let isRequired = isObject(config) && isObject(config.ops) && config.ops.required === true
  /** The reason that the engine is unavailable, or `undefined` while it runs. */
  let failureReason: string | undefined = 'the engine is still starting'
  const readCurrentRestrictions = (reason: string): Restrictions => readRestrictions(ctx, [config, store.read()], reason)
  const replacedPlugins = new ReplacedPlugins(ctx)
  const registrar = new ToolRegistrar(ctx, replacedPlugins, agent => engine.startIndexing(getSessionRoot(agent)))
  const engine: Engine = new Engine(() => launchEngine(ctx, config), config, {
    onReady: (descriptors, policy) => {
      failureReason = undefined
      // DSH's own job tools replace `ops_job`, so its schema is not sent to the model.
      jobs.descriptor = ctx.get('jobs') && descriptors.find(descriptor => descriptor.name === JOB_TOOL)
      setSearchBackend(engine, descriptors.find(descriptor => descriptor.name === WEB_TOOL))
      instructions.descriptor = descriptors.find(descriptor => descriptor.name === INSTRUCTIONS_TOOL)
      const modelTools = descriptors.filter(descriptor =>
        descriptor !== jobs.descriptor && descriptor !== instructions.descriptor && descriptor.name !== WEB_TOOL)
      registrar.setTools(modelTools.map(descriptor => ({ descriptor, tool: defineTool(ctx, { engine, jobs, instructions }, descriptor) })), policy)
    },
    onUnavailable: reason => {
      failureReason = reason
      instructions.descriptor = undefined
      registrar.setTools([])
      setSearchBackend(engine, undefined)
      if (!isRequired) warn(`${reason}\nDSH's stock tools are in use.${describeRestrictions(readCurrentRestrictions(reason))}`)
    },
  })
  const store: SettingsStore = new SettingsStore(ctx, settings, () => {
    engine.configure(store.read()).catch(error => warn(`the card's settings were not applied: ${getErrorMessage(error)}`))
  })
  const unpublishRestrictions = publishRestrictions(() => (failureReason === undefined ? undefined : readCurrentRestrictions(failureReason)))
  enforceRestrictions(ctx)
  const jobs: JobBridge = new JobBridge(ctx, engine)
  const instructions: InstructionLoader = new InstructionLoader(ctx, engine, () => !readCurrentRestrictions('').forbidsStockInstructions)
  // instruction-scan, if it is still installed, may already provide this service.
  if (!ctx.get('instructionScanProvider')) ctx.provide('instructionScanProvider', { name, list: instructions.list.bind(instructions) })
  overridePwshPath(ctx, engine)
  ctx.effect(() => () => {
    unpublishRestrictions(readCurrentRestrictions('the plugin is being reloaded'))
    registrar.setTools([])
    setSearchBackend(engine, undefined)
    jobs.detachJobs()
    return engine.stop()
  })
  // The first tool list must already follow the stored settings.
  await store.loaded
  await engine.configure(store.read())
  await engine.start()
  if (failureReason && isRequired) throw new Error(`quiver is required: ${failureReason}`)
  isRequired = false
  if (!failureReason) replacedPlugins.warnIfInstalled()
  registerCardHandler(ctx, engine, store)
  for (const agent of ctx.agents.list()) void jobs.reattachJobs(agent)
}
