// Connects the official MCP client to `quiver mcp`.
import { pathToFileURL } from 'node:url'
import { Client } from '@modelcontextprotocol/sdk/client/index.js'
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js'
import { ListRootsRequestSchema } from '@modelcontextprotocol/sdk/types.js'

/** The client is closed when the test `t` ends. With `root`, it offers that directory as its MCP root. */
export async function connectMcpClient(t, sandbox, args, { root, cwd = sandbox.createTree({}) } = {}) {
  const client = new Client({ name: 'quiver-e2e', version: '0' }, { capabilities: root ? { roots: {} } : {} })
  if (root) client.setRequestHandler(ListRootsRequestSchema, () => ({ roots: [{ uri: pathToFileURL(root).href }] }))
  t.after(() => client.close())
  await client.connect(new StdioClientTransport({ command: sandbox.quiverBin, args: ['mcp', ...args], cwd, env: sandbox.env }))
  return client
}
