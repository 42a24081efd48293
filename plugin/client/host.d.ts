/** Declares the part of DSH's web GUI that the card uses, and the plugin's responses. */
type Value = boolean | string | string[] | null | undefined
type Tables = Record<string, Record<string, Value> | undefined>

type Translations = readonly [english: string, chinese: string]

/** A message in both languages. `setting` is the `table.key` that it refuses, and `entryIndex` the entry of that list. */
interface Message {
  text: Translations
  code?: string
  setting?: string
  entryIndex?: number
}

/** The state that the card polls. `problems` lists the errors in the stored settings. */
interface CardState {
  values: Tables
  problems: Message[]
  disk?: { state: string; entries: number; bytes: number; ageSeconds: number | null } | null
}

interface Checks {
  providers: (Message & { id: string; hasKey: boolean; inChain: boolean })[]
  findings: (Message & { topic: string; level: string; remedy?: string })[]
}

/** The unsaved edits by `table.key`. `input` is a switch's value or a list's text; `expected` is the value it replaces. */
type Edits = Record<string, { input: boolean | string; expected: Value }>

interface Draft {
  edits: Edits
  directory: string
  phase: 'editing' | 'saving' | 'saved'
  saveError?: Message
}

type Preview = (Message & { displayPath: string })[]

interface Store<Snapshot> {
  getSnapshot(): Snapshot
  subscribe(listener: () => void): () => void
}

/** The API through which the browser stores settings in DSH 0.2. */
interface SettingsForm {
  set(field: string, value: unknown): Promise<unknown>
}

interface ClientContext {
  inject(services: string[], callback: (ctx: ClientContext) => void): void
  slots: { inject(name: string, callback: () => unknown): void; register(slot: { name: string; key: string }, view: unknown): unknown }
  locale: Store<{ active: string }>
  connection: { rpc: { call(channel: string, endpoint: string, payload: object): Promise<{ value: unknown; error?: { message: string } }> } }
  configForms: { get(row: string): SettingsForm }
}

interface Window {
  __ModuleLoader__: { load(module: { id: string; factory(require: (name: 'react') => typeof import('react')): object }): void }
}
