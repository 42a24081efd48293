// Outlines and definitions in real DSH.
import assert from 'node:assert/strict'
import { before, describe, test } from 'node:test'
import { createCall, getResultTexts } from './harness/dsh.mjs'
import { Sandbox } from './harness/sandbox.mjs'

const sandbox = new Sandbox()
const files = {
  'src/main.rs': 'fn main() {\n    Cat.speak();\n}\n',
  'src/pets.rs': `struct Cat;
impl Cat {
    /// Softly.
    #[inline]
    fn speak(&self) {
        purr();
    }
}
impl Dog {
    fn speak(&self) {}
}
`,
}

describe('code structure in DSH', () => {
  let dsh
  before(async () => (dsh = await sandbox.startWeb()))
  const runScript = async (...steps) => getResultTexts(await (await dsh.createSession(sandbox.createRepository(files))).runScript(steps))

  test('one call fetches a whole definition by name from a directory', async () => {
    const [reply] = await runScript(createCall('ops_read', { files: [{ path: '.', symbol: 'Cat.speak' }] }))
    assert.deepEqual(reply.split('\n').slice(1), [
      '--- src/pets.rs:3-7 (method) ---',
      '3\t    /// Softly.',
      '4\t    #[inline]',
      '5\t    fn speak(&self) {',
      '6\t        purr();',
      '7\t    }',
    ])
  })

  test('an outline is nested, and grep tells a definition from a use', async () => {
    const [outline, definitions] = await runScript(
      createCall('ops_read', { files: [{ path: 'src/pets.rs', view: 'outline' }] }),
      createCall('grep', { pattern: 'speak', output: 'definitions' }),
    )
    assert.match(outline, /^2-8 impl Cat\n 3-7 fn speak\(&self\)$/m)
    assert.match(definitions, /src\/pets\.rs[^]*3-7/)
    assert.doesNotMatch(definitions, /main\.rs/)
  })
})
