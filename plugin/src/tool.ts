/** Turns a tool that the engine lists into a DSH tool. */
import { isDeepStrictEqual } from 'node:util'
import { resolveCredentials } from './credentials.js'
import type { Engine } from './engine.js'
import { type Context, isObject, type JsonObject, type Tool } from './host.js'
import type { InstructionLoader } from './instructions.js'
import { resolveUrls } from './internal-urls.js'
import { COMMAND_TOOL, type JobBridge } from './jobs.js'
import { reportObservedFiles } from './observed-files.js'
import { type CallContext, isReadOnly, type ToolDescriptor, type ToolResult } from './protocol.js'
import { getSessionMode, getSessionRoot } from './session.js'
import { moveToSpillStore } from './spill.js'

interface ToolDependencies {
  engine: Engine
  jobs: JobBridge
  instructions: InstructionLoader
}

export function defineTool(ctx: Context, { engine, jobs, instructions }: ToolDependencies, descriptor: ToolDescriptor): Tool {
  // DSH renders from a copy of the value, but the engine has already made the text and the card. The arguments object
  // is the one thing that `execute` and `render` share, and DSH makes a new one for every call.
  const resultsByArguments = new WeakMap<object, ToolResult>()

  // Another plugin may replace the value, for example to redact it. The engine's text would expose the original.
  function findResult(args: object, value: unknown): ToolResult | undefined {
    const result = resultsByArguments.get(args)
    return isDeepStrictEqual(result?.value, value) ? result : undefined
  }

  return {
    name: descriptor.name,
    description: descriptor.description,
    parameters: descriptor.inputSchema,
    output: {
      schema: descriptor.outputSchema,
      render: (args, value) => [{ type: 'text', text: findResult(args, value)?.text ?? JSON.stringify(value) }],
      presentationMeta: (args, value) => findResult(args, value)?.card ?? {},
    },
    async execute(args, execution) {
      // DSH passes the raw text when the model's JSON does not parse.
      if (!isObject(args)) {
        throw new Error(`the arguments of ${descriptor.name} are not a valid JSON object; check the quotes and escapes`)
      }
      const { agent, signal } = execution
      const callContext: CallContext = { root: getSessionRoot(agent), mode: getSessionMode(ctx, agent), session: agent?.session.id }
      if (JSON.stringify(args).includes('://')) callContext.credentials = await resolveCredentials(ctx, descriptor._meta.credentials ?? [])
      Object.assign(callContext, await resolveUrls(ctx, execution, args))
      const reply = descriptor.name === COMMAND_TOOL && agent
        ? await jobs.runCommand(agent, formatArgument(args.command ?? args.cmd ?? args.script), descriptor, args, callContext, signal)
        : await engine.call(descriptor, args, callContext, signal)
      const result = await moveToSpillStore(ctx, execution, reply)
      await reportObservedFiles(ctx, execution, result.observed)
      instructions.recordTouchedFiles(agent, result.observed)
      resultsByArguments.set(args, result)
      return result.value
    },
    isConcurrencySafe: () => isReadOnly(descriptor),
    presentCall: args => (isObject(args) ? buildCallCard(descriptor, args) : undefined),
    presentResult: (_args, { meta, isError }) =>
      !isError && isObject(meta) && 'shape' in meta ? { ...meta, card: 'search' } : undefined,
  }
}

/** Returns a card titled like stock DSH's, such as `Grep needle in src`. The subject is the tool's first argument. */
function buildCallCard(descriptor: ToolDescriptor, args: JsonObject): JsonObject {
  const name = descriptor.name.replace(/^ops_|_search$/, '')
  const verb = name.charAt(0).toUpperCase() + name.slice(1)
  const subject = formatArgument(args[Object.keys(descriptor.inputSchema.properties)[0] ?? ''] ?? Object.values(args)[0])
  const path = formatArgument(args.path) === subject ? '' : formatArgument(args.path)
  return {
    card: 'generic',
    title: [verb, subject, path && `in ${path}`].filter(Boolean).join(' '),
    kind: isReadOnly(descriptor) ? 'search' : 'other',
    rawInput: subject,
  }
}

function formatArgument(argument: unknown): string {
  return [argument].flat().map(item => (isObject(item) ? item.path : item)).filter(item => typeof item === 'string').join(' ')
}
