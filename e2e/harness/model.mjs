// A model on loopback that makes scripted tool calls and records what it is sent.
import { once } from 'node:events'
import { createServer } from 'node:http'

const COMPACTION_PROMPT = 'You are now acting as a compaction engine'
export const SUMMARY = 'A scripted summary.'

export class ScriptedModel {
  #server = createServer((request, response) => this.#handleRequest(request, response))
  #script
  #callCount = 0

  static async start() {
    const model = new ScriptedModel()
    await once(model.#server.listen(0, '127.0.0.1'), 'listening')
    return model
  }

  get url() {
    return `http://127.0.0.1:${this.#server.address().port}`
  }

  /**
   * Answers the coming requests, one step each, and then ends the turn. A step is
   * - `{name, arguments}`: a tool call. A string for `arguments` is sent verbatim.
   * - a list of calls, made in one message. An empty list ends a turn, which is how a subagent finishes.
   * - a function of the results so far that returns either. It runs while DSH waits for the model.
   *
   * The transcript fills as DSH goes: `requests` holds `{receivedAt, tools, messages}`, and `results` holds
   * `{name, arguments, content, latencyMs}` in the order of the calls.
   */
  runScript(steps) {
    const transcript = { requests: [], results: [] }
    const finished = Promise.withResolvers()
    this.#script = { steps: [...steps], transcript, finished, pendingCalls: new Map() }
    return { transcript, finished: finished.promise }
  }

  stop() {
    this.#server.closeAllConnections()
    this.#server.close()
  }

  async #handleRequest(request, response) {
    const receivedAt = performance.now()
    try {
      const body = Buffer.concat(await request.toArray()).toString()
      if (!request.url.endsWith('/chat/completions')) return void response.writeHead(404).end('{}')
      const { tools, messages } = JSON.parse(body)
      // A request without tools asks for the session's title.
      if (!tools?.length) return sendReply(response, { content: 'Scripted run' }, 'stop')
      if (messages.at(-1).content?.startsWith?.(COMPACTION_PROMPT)) return sendReply(response, { content: SUMMARY }, 'stop')
      await this.#runStep(response, { receivedAt, tools: tools.map(tool => tool.function), messages })
    } catch (error) {
      sendReply(response, { content: 'failed' }, 'stop')
      this.#script?.finished.reject(error)
    }
  }

  async #runStep(response, request) {
    const { steps, transcript, finished, pendingCalls } = this.#script
    transcript.requests.push(request)
    for (const message of request.messages) {
      const call = pendingCalls.get(message.tool_call_id)
      if (!call) continue
      pendingCalls.delete(message.tool_call_id)
      Object.assign(call.result, { content: message.content, latencyMs: roundToTenths(request.receivedAt - call.sentAt) })
    }

    if (steps.length === 0) {
      sendReply(response, { content: 'done' }, 'stop')
      return finished.resolve()
    }
    const step = steps.shift()
    const calls = [typeof step === 'function' ? await step(transcript.results) : step]
      .flat()
      .map(call => ({ id: `call_${this.#callCount++}`, name: call.name, arguments: call.arguments ?? {} }))
    if (calls.length === 0) return sendReply(response, { content: 'done' }, 'stop')

    sendReply(response, { tool_calls: calls.map(formatToolCall) }, 'tool_calls')
    const sentAt = performance.now()
    for (const { id, ...call } of calls) {
      const result = { ...call, content: null, latencyMs: null }
      transcript.results.push(result)
      pendingCalls.set(id, { result, sentAt })
    }
  }
}

export function roundToTenths(ms) {
  return Math.round(ms * 10) / 10
}

function formatToolCall({ id, name, arguments: args }, index) {
  return { index, id, type: 'function', function: { name, arguments: typeof args === 'string' ? args : JSON.stringify(args) } }
}

function sendReply(response, delta, finishReason) {
  const choices = [{ index: 0, delta }, { index: 0, delta: {}, finish_reason: finishReason }]
  const events = [...choices.map(choice => JSON.stringify({ choices: [choice] })), '[DONE]']
  response.writeHead(200, { 'content-type': 'text/event-stream' })
  response.end(events.map(event => `data: ${event}\n\n`).join(''))
}
