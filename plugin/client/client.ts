/** The settings card. DSH loads it as one classic script, so it imports nothing and declares no global. */
// oxlint-disable-next-line no-underscore-dangle
globalThis.window.__ModuleLoader__.load({ id: 'dsh-quiver', factory(require) {
  const { createElement: h, Fragment, useEffect, useState, useSyncExternalStore } = require('react')
  type View = import('react').ReactNode
  type Translate = (...translations: Translations) => string
  type EditorProps = { ctx: ClientContext; form?: SettingsForm; t: Translate }
  type EngineState = { state?: CardState; checks?: Checks; connectionError?: Message; onState(state: CardState): void; buildIndex(): void }
  type Field = readonly [path: string, kind: 'switch' | 'deny' | 'names' | 'paths', ...Translations]

  const SECTIONS = {
    instructions: [
      ['instructions.scanCwd', 'switch', 'Working directory', '工作目录'],
      ['instructions.scanProject', 'switch', 'Up to the project root', '直到项目根目录'],
      ['instructions.scanParents', 'switch', 'Every parent directory', '所有上级目录'],
      ['instructions.scanGlobal', 'switch', 'DSH home', 'DSH 主目录'],
      ['instructions.instructionFileCandidates', 'names', 'File names', '文件名'],
      ['instructions.localInstructionFileCandidates', 'names', 'Local file names', '本地文件名'],
      ['instructions.projectRootMarkers', 'names', 'Project root markers', '项目根目录标记'],
    ],
    web: [['web.order', 'names', 'Provider order', '提供方顺序'], ['web.exclude', 'names', 'Excluded providers', '排除的提供方']],
    find: [['find.roots', 'paths', 'Directories to index', '要索引的目录'], ['find.exclude', 'paths', 'Left out of the index', '不索引的内容']],
    ops: [
      ['ops.enableShellTools', 'switch', 'Commands and jobs', '命令与后台任务'],
      ['ops.publishBashTool', 'switch', 'Offer ops_bash', '提供 ops_bash'],
      ['ops.promptPolicy', 'switch', 'Routing advice', '工具选择建议'],
      ['ops.shellPolicy', 'deny', "Hide DSH's own shell", '隐藏 DSH 自带的命令行工具'],
    ],
  } satisfies Record<string, Field[]>
  const FIELDS = Object.values<Field[]>(SECTIONS).flat()
  const MUTUALLY_EXCLUSIVE_FIELDS: Record<string, string> = {
    'instructions.scanProject': 'instructions.scanParents',
    'instructions.scanParents': 'instructions.scanProject',
  }
  /** The topics that are not the name of a program or of a setting. */
  const CHINESE_TOPICS: Record<string, string> = {
    'service': '后台服务',
    'last scan': '最近一次扫描',
    'last index error': '最近一次索引错误',
    'last panic': '最近一次崩溃',
    'watches': '文件监视',
    'everything': 'Everything',
    'web': '网页搜索',
    'settings': '设置文件',
    'instructions': '指令文件',
  }
  const PREVIEW_DELAY_MS = 250
  const POLL_INTERVAL_MS = 2000
  const MAX_LIST_ROWS = 20
  const STYLE = `
    .quiver { list-style: none; border: 1px solid var(--dsw-alias-border-l2); border-radius: 12px; padding: 14px 16px;
      background: var(--dsw-alias-bg-layer-3); color: var(--dsw-alias-label-primary); font-size: 13px; line-height: 1.5 }
    .quiver summary { cursor: pointer; font-size: 15px; font-weight: 600 }
    .quiver small { color: var(--dsw-alias-label-tertiary); font-size: 12px; font-weight: 400; overflow-wrap: anywhere }
    .quiver section { display: grid; grid-template-columns: 1fr 1fr; gap: 8px 12px; margin-top: 12px; padding-top: 12px;
      border-top: 1px solid var(--dsw-alias-border-l2) }
    .quiver section > :not(div), .quiver h4 { grid-column: 1 / -1; margin: 0; padding: 0; list-style: none }
    .quiver input { accent-color: var(--dsw-alias-brand-primary); margin: 0 8px 0 0; vertical-align: -2px }
    .quiver textarea, .quiver input[type=text], .quiver button { font: inherit; color: inherit; background: none;
      border: 1px solid var(--dsw-alias-border-l2); border-radius: 8px; padding: 5px 12px; box-sizing: border-box }
    .quiver textarea, .quiver input[type=text] { display: block; width: 100%; margin-top: 4px; resize: vertical }
    .quiver textarea { white-space: pre; overflow: auto }
    .quiver button { cursor: pointer } .quiver button:disabled { opacity: .4; cursor: default }
    .quiver footer { display: flex; gap: 8px; align-items: center; justify-content: flex-end; margin-top: 12px }
    .quiver footer button:last-child { background: var(--dsw-alias-label-primary); color: var(--dsw-alias-bg-layer-3) }
    .quiver [role=alert] { color: var(--dsw-alias-state-error-primary); margin: 4px 0 0; font-size: 12px }
    .quiver [aria-invalid=true] { border-color: var(--dsw-alias-state-error-primary) }`

  /** An error whose `detail` is in both languages. */
  class RequestError extends Error {
    readonly detail: Message

    constructor(detail: Message) {
      super(detail.text[0])
      this.detail = detail
    }
  }

  const toMessage = (error: unknown): Message => error instanceof RequestError
    ? error.detail
    : { text: [error instanceof Error ? error.message : String(error), '与 DSH 的连接失败，请重试'] }
  /** The tooltip is the English text, which may quote the operating system or a parser in more detail. */
  const renderMessage = (tag: string, { text }: Message, t: Translate, role?: string): View =>
    h(tag, { role, title: t('', text[0]) || undefined }, t(...text))
  const renderAlert = (message: Message | undefined, t: Translate): View => message && renderMessage('p', message, t, 'alert')
  const renderRows = (items: [name: string, detail: Message, command?: string][], t: Translate): View =>
    h('ul', null, ...items.map(([name, detail, command]) =>
      h('li', null, name, ' ', renderMessage('small', detail, t), command && h('small', null, t('. Run: ', '。请运行：'), h('code', null, command)))))
  const useStore = <Snapshot>(store: Store<Snapshot>): Snapshot =>
    useSyncExternalStore(listener => store.subscribe(listener), () => store.getSnapshot())

  /** The draft is kept outside React, because DSH unmounts the card when it is folded or the dialog is closed. */
  let draft: Draft = { edits: {}, directory: '', phase: 'editing' }
  const draftListeners = new Set<() => void>()
  const draftStore: Store<Draft> = {
    getSnapshot: () => draft,
    subscribe(listener) {
      draftListeners.add(listener)
      return () => draftListeners.delete(listener)
    },
  }
  function updateDraft(update: Partial<Draft>): void {
    draft = { ...draft, ...update }
    for (const listener of draftListeners) listener()
  }
  const setEdits = (edits: Edits): void => updateDraft({ edits, phase: 'editing', saveError: undefined })

  function getValue(values: Tables, path: string): Value {
    const [table = '', key = ''] = path.split('.')
    return values[table]?.[key]
  }

  /** Returns the entries in a list's `text`: one to a line, and names also between commas. `knownEntries` entries stay whole. */
  function parseList(text: string, kind: Field[1], knownEntries: Value): string[] {
    const parseLine = (line: string): string[] => {
      if (Array.isArray(knownEntries) && knownEntries.includes(line)) return [line]
      return (kind === 'names' ? line.split(/[,，、]/) : [line]).map(entry => entry.trim())
    }
    return text.split('\n').flatMap(parseLine).filter(Boolean)
  }

  /** Returns the edits of `fields` as the plugin takes them. An empty list is null, which unsets it. */
  function listChanges(fields: Field[], edits: Edits): object[] {
    return fields.flatMap(([path, kind]) => {
      if (!edits[path]) return []
      const { input, expected } = edits[path]
      const [table, key] = path.split('.')
      if (kind === 'switch' || kind === 'deny') return [{ table, key, expected, value: input as Value }]
      const entries = parseList(String(input), kind, expected)
      return [{ table, key, expected, value: entries.length > 0 ? entries : null }]
    })
  }

  /** Returns `edits` based on `values`. An edited list gains and loses the entries that were changed elsewhere. */
  function rebaseEdits(edits: Edits, values: Tables): Edits {
    const rebased = { ...edits }
    for (const [path, kind] of FIELDS) {
      const edit = edits[path]
      const current = getValue(values, path)
      if (!edit || JSON.stringify(current) === JSON.stringify(edit.expected)) continue
      rebased[path] = { input: edit.input, expected: current }
      if (!Array.isArray(current) || !Array.isArray(edit.expected)) continue
      const previousEntries = new Set(edit.expected)
      const currentEntries = new Set(current)
      const entries = new Set(parseList(String(edit.input), kind, edit.expected)).difference(previousEntries.difference(currentEntries))
      rebased[path].input = [...entries.union(currentEntries.difference(previousEntries))].join('\n')
    }
    return rebased
  }

  async function request<Result>(ctx: ClientContext, endpoint: string, payload: object = {}): Promise<Result> {
    const { value, error } = await ctx.connection.rpc.call('/quiver', endpoint, payload)
    if (error) throw new Error(error.message)
    const { failure } = value as { failure?: Message }
    if (failure) throw new RequestError(failure)
    return value as Result
  }

  /** Saves the draft, and passes the state that results to `onState`, whether or not the save succeeds. */
  async function saveDraft({ ctx, form }: EditorProps, onState: (state: CardState) => void): Promise<void> {
    const { edits } = draft
    const save = (): Promise<CardState & { unstored?: object }> => request(ctx, 'save', { changes: listChanges(FIELDS, edits) })
    updateDraft({ phase: 'saving', saveError: undefined })
    try {
      let state = await save()
      if (state.unstored && form) {
        await form.set('settings', state.unstored)
        state = await save()
      }
      if (state.unstored) {
        throw new RequestError({ text: ['DSH did not store the settings. Is its settings file writable?', 'DSH 未能保存设置，请检查其设置文件是否可写。'] })
      }
      onState(state)
      updateDraft({ edits: {}, phase: 'saved' })
    } catch (error) {
      const saveError = toMessage(error)
      const state = saveError.code === 'setting:conflict' ? await request<CardState>(ctx, 'state').catch(() => undefined) : undefined
      if (!state) return updateDraft({ phase: 'editing', saveError })
      onState(state)
      const [english, chinese] = saveError.text
      const text = [`${english}. The field now has both changes. Review it and save again.`, `${chinese}。该字段已合并两处修改，请检查后重新保存。`] as const
      updateDraft({ edits: rebaseEdits(edits, state.values), phase: 'editing', saveError: { ...saveError, text } })
    }
  }

  /** Polls the current values, and repeats the checks, which start programs, only when the values change. */
  function useEngineState(ctx: ClientContext): EngineState {
    const [state, setState] = useState<CardState>()
    const [checks, setChecks] = useState<Checks>()
    const [connectionError, setConnectionError] = useState<Message>()
    const onState = (next: CardState): void => setState(previous => ({ ...previous, ...next }))
    const runChecks = (endpoint: string): void =>
      void request<Checks>(ctx, endpoint).then(setChecks, error => setConnectionError(toMessage(error)))
    useEffect(() => {
      let isMounted = true
      let timer: number | undefined
      const poll = async (): Promise<void> => {
        setConnectionError(await request<CardState>(ctx, 'state').then(onState).then(() => undefined, toMessage))
        if (isMounted) timer = setTimeout(poll, POLL_INTERVAL_MS)
      }
      void poll()
      return () => {
        isMounted = false
        clearTimeout(timer)
      }
    }, [])
    useEffect(() => state && runChecks('checks'), [JSON.stringify(state?.values)])
    return { state, checks, connectionError, onState, buildIndex: () => runChecks('index') }
  }

  function InstructionPreview({ ctx, t, values }: EditorProps & { values: Tables }): View {
    const { directory, edits } = useStore(draftStore)
    const [preview, setPreview] = useState<Preview | Message>([])
    const payload = { directory, changes: listChanges(SECTIONS.instructions, edits) }
    useEffect(() => {
      let isCurrent = true
      const loadPreview = (): unknown =>
        request<Preview>(ctx, 'preview', payload).catch(toMessage).then(result => isCurrent && setPreview(result))
      const timer = setTimeout(loadPreview, PREVIEW_DELAY_MS)
      return () => {
        isCurrent = false
        clearTimeout(timer)
      }
    }, [JSON.stringify([payload, values.instructions])])
    return h(Fragment, null,
      h('label', null, t('Preview a directory', '预览目录'),
        h('input', { type: 'text', value: directory, onChange: event => updateDraft({ directory: event.target.value }) })),
      !Array.isArray(preview) ? renderMessage('small', preview, t)
        : preview.length === 0 ? h('small', null, t('No file would load.', '不会加载任何文件。'))
        : renderRows(preview.map(file => [file.displayPath, file]), t))
  }

  /** Returns `message` preceded by the entry of `entries` that it refuses, if there is one. */
  function nameEntry(message: Message, entries: string[]): Message {
    const entry = entries[message.entryIndex ?? -1]
    return entry === undefined ? message : { text: [`“${entry}”: ${message.text[0]}`, `“${entry}”：${message.text[1]}`] }
  }

  function renderField([path, kind, ...label]: Field, { values, problems }: CardState, t: Translate): View {
    const { edits, phase, saveError } = draft
    const value = edits[path]?.input ?? getValue(values, path)
    const error = [saveError, ...(edits[path] ? [] : problems)].find(message => message?.setting === path)
    const commonProps = { name: path, 'aria-invalid': Boolean(error), disabled: phase === 'saving' }
    const createEdit = (name: string, input: boolean | string): Edits =>
      ({ [name]: { input, expected: edits[name] ? edits[name].expected : getValue(values, name) } })
    const toggle = (isOn: boolean): void => {
      const exclusiveField = isOn && MUTUALLY_EXCLUSIVE_FIELDS[path]
      const shellPolicy = isOn ? 'deny-host-shell' : 'advise'
      setEdits({ ...edits, ...(exclusiveField && createEdit(exclusiveField, false)), ...createEdit(path, kind === 'deny' ? shellPolicy : isOn) })
    }
    const text = [value ?? []].flat().join('\n')
    const control = kind === 'names' || kind === 'paths'
      ? [t(...label), h('textarea', {
          ...commonProps, rows: Math.min(text.split('\n').length + 1, MAX_LIST_ROWS), spellCheck: false,
          placeholder: t('One to a line', '每行一项'), value: text,
          onChange: (event: { target: { value: string } }) => setEdits({ ...edits, ...createEdit(path, event.target.value) }),
        })]
      : [h('input', {
          ...commonProps, type: 'checkbox', checked: value === true || value === 'deny-host-shell', onChange: event => toggle(event.target.checked),
        }), t(...label)]
    const entries = Array.isArray(value) ? value : parseList(text, kind, edits[path]?.expected)
    return h('div', null, h('label', null, ...control), renderAlert(error && nameEntry(error, entries), t))
  }

  function Editor(props: EditorProps): View {
    const { ctx, t } = props
    const { edits, phase, saveError } = useStore(draftStore)
    const { state, checks, connectionError, onState, buildIndex } = useEngineState(ctx)
    if (!state) return renderAlert(connectionError, t) || t('Loading…', '加载中…')

    const renderSection = (title: string, fields: Field[], ...extraViews: View[]): View =>
      h('section', null, h('h4', null, title), ...fields.map(field => renderField(field, state, t)), ...extraViews)
    const mentionsField = (message?: Message): boolean => FIELDS.some(([path]) => message?.setting === path)
    const { disk, problems, values } = state
    const { providers = [], findings = [] } = checks ?? {}
    const progress = disk?.state === 'ready' ? t('Ready', '就绪') : t('Building', '构建中')
    const ageMinutes = typeof disk?.ageSeconds === 'number' && Math.round(disk.ageSeconds / 60)
    const areButtonsDisabled = phase === 'saving' || Object.keys(edits).length === 0
    return h('div', null,
      renderAlert(connectionError, t),
      ...problems.filter(problem => !mentionsField(problem)).map(problem => renderAlert(problem, t)),
      renderSection(t('Instructions', '指令文件'), SECTIONS.instructions, h(InstructionPreview, { ...props, values })),
      renderSection(t('Web search', '网页搜索'), SECTIONS.web,
        renderRows(providers.map(provider =>
          [`${provider.inChain ? '●' : '○'} ${provider.id}`, provider.hasKey ? { text: ['has a key', '已有密钥'] } : provider]), t)),
      renderSection(t('Disk index', '磁盘索引'), SECTIONS.find,
        h('p', null, disk
          ? [progress, `${disk.entries} ${t('entries', '项')}`, `${(disk.bytes / 2 ** 20).toFixed(1)} MiB`,
            ageMinutes !== false && t(`scanned ${ageMinutes} min ago`, `${ageMinutes} 分钟前扫描`)].filter(Boolean).join(' · ')
          : h('button', { disabled: SECTIONS.find.some(([path]) => path in edits), onClick: buildIndex }, t('Build the index', '构建索引')))),
      renderSection(t('Shell', '命令行'), SECTIONS.ops),
      renderSection(t('Checks', '检查'), [], renderRows(findings.map(finding => {
        const mark = { problem: '✗', off: '○' }[finding.level] ?? '✓'
        return [`${mark} ${t(finding.topic, CHINESE_TOPICS[finding.topic] ?? finding.topic)}`, finding, finding.remedy]
      }), t)),
      h('footer', null,
        renderAlert(mentionsField(saveError) ? { text: ['Not saved: see the marked field.', '未保存：请查看标出的字段。'] } : saveError, t),
        phase === 'saved' && h('small', { role: 'status' }, t('Saved', '已保存')),
        h('button', { disabled: areButtonsDisabled, onClick: () => setEdits({}) }, t('Discard', '放弃')),
        h('button', { disabled: areButtonsDisabled, onClick: () => void saveDraft(props, onState) }, t('Save', '保存'))))
  }

  function mountCard(ctx: ClientContext, slot: { name: string; key: string }, form?: SettingsForm): void {
    function Card(): View {
      const isChinese = useStore(ctx.locale).active.startsWith('zh')
      const t: Translate = (english, chinese) => (isChinese ? chinese : english)
      const hasEdits = Object.keys(useStore(draftStore).edits).length > 0
      const [isOpen, setOpen] = useState(false)
      const onToggle = ({ currentTarget }: { currentTarget: HTMLDetailsElement }): void => {
        setOpen(currentTarget.open)
        if (draft.phase === 'saved') updateDraft({ phase: 'editing' })
      }
      const subtitle = hasEdits ? t('Unsaved changes', '有未保存的修改') : t('Instructions, web search, disk index and shell', '指令文件、网页搜索、磁盘索引与命令行')
      return h('li', { className: 'quiver' }, h('style', null, STYLE),
        h('details', { onToggle }, h('summary', null, 'quiver ', h('small', null, subtitle)), isOpen && h(Editor, { ctx, form, t })))
    }
    ctx.slots.inject(slot.name, () => ctx.slots.register(slot, Card))
  }

  return {
    inject: ['slots'],
    apply(root: ClientContext) {
      root.inject(['settingsScope', 'connection', 'remote', 'locale'], ctx =>
        mountCard(ctx, { name: 'settings.plugin.item', key: 'quiver' }))
      // From DSH 0.2.
      root.inject(['configForms', 'connection', 'remote', 'locale'], ctx =>
        mountCard(ctx, { name: 'plugins.bundle.config', key: 'dsh-quiver' }, ctx.configForms.get('quiver')))
    },
  }
} })
