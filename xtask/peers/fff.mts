// Times fff in-process, without transport overhead.
//
//   node fff.mts ROOT grep|glob ROUNDS PATTERN...
//
// Prints [{ms: [one time per round], results: the size of the first page}], one element per pattern.
import { FileFinder, type Result } from '@ff-labs/fff-node'

function unwrap<T>(result: Result<T>): T {
  if (!result.ok) throw new Error(`fff: ${result.error}`)
  return result.value
}

const [root, tool, rounds, ...patterns] = process.argv.slice(2)
const finder = unwrap(FileFinder.create({ basePath: root }))
if (!unwrap(await finder.waitForIndexReady(120_000))) throw new Error('fff: the index was not ready in time')

function fetchFirstPage(pattern: string): number {
  if (tool === 'glob') return unwrap(finder.glob(pattern, { pageSize: 100 })).items.length
  // Plain mode is fff's fastest, so it gets every pattern that it can take.
  const mode = /^\w+$/.test(pattern) ? 'plain' : 'regex'
  const page = unwrap(finder.grep(pattern, { mode, smartCase: false, pageSize: 50 }))
  if (page.regexFallbackError) throw new Error(`fff: ${page.regexFallbackError}`)
  return page.items.length
}

const timings = patterns.map(() => ({ ms: [] as number[], results: 0 }))
for (let round = 0; round < Number(rounds); round++) {
  for (const [index, timing] of timings.entries()) {
    const start = performance.now()
    timing.results = fetchFirstPage(patterns[index])
    timing.ms.push(performance.now() - start)
  }
}
finder.destroy()
console.log(JSON.stringify(timings))
