// A temporary directory that holds everything one test file makes: workspaces, QUIVER_HOME and DSH_HOME.
import { execFileSync, spawnSync } from 'node:child_process'
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { dirname, join, resolve } from 'node:path'
import { after } from 'node:test'
import { Dsh } from './dsh.mjs'

export const REPOSITORY = resolve(import.meta.dirname, '../..')
const DSH_BIN = join(REPOSITORY, 'node_modules/.bin/dsh')

export class Sandbox {
  root = realpathSync(mkdtempSync(join(tmpdir(), 'quiver-')))
  quiverBin = requirePathVariable('QUIVER_BIN')
  dshHome = join(this.root, 'dsh')
  env = {
    ...process.env,
    QUIVER_HOME: join(this.root, 'quiver'),
    // The user's own git config and global ignore file must not change a result.
    HOME: this.createTree({}),
    XDG_CONFIG_HOME: this.createTree({}),
    GIT_CONFIG_NOSYSTEM: '1',
    TMPDIR: this.createTree({}),
  }
  #installedProfiles = new Set()
  #dshInstances = []

  /** Create one sandbox for each test file. Its processes are stopped when the file's tests end. */
  constructor() {
    after(async () => {
      await Promise.all(this.#dshInstances.map(dsh => dsh.stop()))
      this.runQuiver(this.root, 'stop')
      rmSync(this.root, { recursive: true, force: true, maxRetries: 5 })
    })
  }

  /** Creates a directory with `files`, given as `{path: content}`, and returns its path. */
  createTree(files) {
    const directory = mkdtempSync(join(this.root, 't'))
    writeFiles(directory, files)
    return directory
  }

  /** Creates a git repository with `files` committed, and returns its path. */
  createRepository(files) {
    const directory = this.createTree(files)
    this.commitAll(directory)
    return directory
  }

  commitAll(directory) {
    const runGit = (...args) => execFileSync('git', args, { cwd: directory, env: this.env, stdio: 'pipe' })
    runGit('init', '--quiet')
    runGit('add', '--all')
    runGit('-c', 'user.name=test', '-c', 'user.email=test@example.invalid', 'commit', '--quiet', '--message=Add files')
  }

  /** Restricts the disk index to `roots`. By default, it would crawl the whole machine. */
  setDiskIndexRoots(...roots) {
    writeFiles(this.env.QUIVER_HOME, { 'config.toml': `[find]\nroots = ${JSON.stringify(roots)}\ntimeoutMs = 60000\n` })
  }

  /** Runs a program to its end, and returns `{status, stdout, stderr}`. */
  runProgram(cwd, program, ...args) {
    const options = { cwd, env: this.env, encoding: 'utf8', maxBuffer: 1 << 28, stdio: ['ignore', 'pipe', 'pipe'] }
    const { error, status, stdout, stderr } = spawnSync(program, args, options)
    if (error) throw error
    return { status, stdout, stderr }
  }

  runQuiver(cwd, ...args) {
    return this.runProgram(cwd, this.quiverBin, ...args)
  }

  /**
   * Runs headless DSH with the packed plugin, and returns the transcript with DSH's `stderr`.
   * Options: `config` (the plugin's row), `rows` (more patch entries), `mode`.
   */
  async runHeadless(cwd, steps, options) {
    const dsh = this.#createDsh('headless', cwd, options)
    return { ...(await dsh.runHeadless(steps)), stderr: dsh.stderr }
  }

  /** Starts web DSH with the packed plugin, in an empty directory. It takes the options of `runHeadless`. */
  startWeb(options) {
    return this.#createDsh('web', this.createTree({}), options).startWeb()
  }

  #createDsh(profile, cwd, { config, rows = [], mode } = {}) {
    this.#installPlugin(profile)
    // JSON is YAML.
    const patch = JSON.stringify(config ? [{ id: 'quiver', config }, ...rows] : rows)
    const patches = [join(this.createTree({ 'patch.yml': patch }), 'patch.yml')]
    const dsh = new Dsh({ bin: DSH_BIN, home: this.dshHome, cwd, patches, mode, env: this.env })
    this.#dshInstances.push(dsh)
    return dsh
  }

  #installPlugin(profile) {
    if (this.#installedProfiles.has(profile)) return
    this.#installedProfiles.add(profile)
    execFileSync(DSH_BIN, ['plugin', '--profile', profile, 'add', '--offline', requirePathVariable('QUIVER_PLUGIN')], {
      env: { ...this.env, DSH_HOME: this.dshHome, DSH_TELEMETRY_DISABLED: '1', npm_config_update_notifier: 'false' },
      encoding: 'utf8',
      stdio: 'pipe',
    })
  }
}

export function writeFiles(directory, files) {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(directory, path)), { recursive: true })
    writeFileSync(join(directory, path), content)
  }
}

function requirePathVariable(name) {
  if (!process.env[name]) throw new Error(`${name} is not set. \`cargo xtask e2e\` builds what these tests need and sets it.`)
  return resolve(process.env[name])
}
