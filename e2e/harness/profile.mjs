// A DSH profile on a clean home of its own, for tests that choose what is installed.
import { execFileSync } from 'node:child_process'
import { join } from 'node:path'
import { Dsh } from './dsh.mjs'
import { REPOSITORY } from './sandbox.mjs'

const DSH_BIN = join(REPOSITORY, 'node_modules/.bin/dsh')

export class Profile {
  #sandbox
  #name

  constructor(sandbox, name) {
    this.#sandbox = sandbox
    this.#name = name
    this.home = sandbox.createTree({})
  }

  addPackages(...packages) {
    this.runCommand('plugin', '--profile', this.#name, 'add', '--offline', ...packages)
    return this
  }

  /** Runs `dsh` with these arguments. */
  runCommand(...args) {
    const env = { ...this.#sandbox.env, DSH_HOME: this.home, DSH_TELEMETRY_DISABLED: '1', npm_config_update_notifier: 'false', npm_config_offline: 'true' }
    execFileSync(DSH_BIN, args, { cwd: this.home, env, encoding: 'utf8', stdio: 'pipe' })
  }

  /** Returns an unstarted DSH that is stopped when the test `t` ends. `rows` are patch entries. */
  createDsh(t, cwd, { rows = [], mode } = {}) {
    const patches = [join(this.#sandbox.createTree({ 'patch.yml': JSON.stringify(rows) }), 'patch.yml')]
    const dsh = new Dsh({ bin: DSH_BIN, home: this.home, cwd, patches, mode, env: this.#sandbox.env })
    t.after(() => dsh.stop())
    return dsh
  }
}

/** Extracts the packed plugin outside the checkout, and returns its directory. */
export function unpackPlugin(sandbox) {
  const directory = sandbox.createTree({})
  execFileSync('tar', ['-xzf', process.env.QUIVER_PLUGIN, '-C', directory, '--strip-components=1'])
  return directory
}
