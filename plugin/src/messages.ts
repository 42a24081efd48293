/** Translates the messages that the settings card shows, by their codes. */
import { isObject } from './host.js'
import type { CodedMessage } from './protocol.js'
import { getErrorMessage } from './warn.js'

/** The Chinese template of each code. `{0}` is the first parameter; a list is joined, and a message is translated. */
export const CHINESE_TEMPLATES: Record<string, string> = {
  'config:invalid': 'config.toml 无效：{0}',
  'config:locked': 'config.toml 被另一个进程锁定，请稍后重试',
  'config:path': '{0}；未列出的设置使用默认值',
  'config:syntax': '第 {0} 行有语法错误',
  'config:undecodable': 'config.toml 含有无法解码的字节，不能安全地编辑',
  'config:unencodable': 'config.toml 的编码是 {0}，无法表示“{1}”，请将其转换为 UTF-8',
  'everything:auto-start': '{0}，或由下一次搜索自动配置',
  'everything:degraded': '可以响应，但有警告。运行 quiver doctor 查看详情',
  'everything:es': '通过 es.exe 响应',
  'everything:es-failed': '{0} 运行失败',
  'everything:es-outdated': '{0} 版本过旧，请更新',
  'everything:exclude-conflict': 'Everything 无法应用 `[find] exclude`。请删除该设置，或将 `[find] backend` 设为 `auto` 或 `index`',
  'everything:failed': '查询失败。运行 quiver doctor 查看详情',
  'everything:fallback': '{0}。在此之前使用 quiver 自己的索引',
  'everything:http': '通过 HTTP 响应',
  'everything:login-refused': 'HTTP 服务器拒绝登录，请检查 `[find] httpUsername` 和 `httpPassword`',
  'everything:no-channel': '无法连接 Everything，请设置 `[find] httpPort` 或 `esPath`',
  'everything:not-running': 'Everything 未运行，请启动它',
  'everything:timed-out': 'Everything 响应超时',
  'everything:unexpected-response': '端口 {0} 上的服务器不是 Everything，请检查 `[find] httpPort`',
  'everything:unreachable': '端口 {0} 无响应，请开启 Everything 的 HTTP 服务器或更正 `[find] httpPort`',
  'everything:unused': '未使用；`everything_search` 使用 quiver 自己的索引',
  'file:open-failed': '无法打开 {1}：{0}',
  'file:too-large': '{0} 超过 1 MiB 的上限',
  'git:found': '版本 {0}',
  'git:missing': '不在 PATH 中。只有智能体自己的命令需要它',
  'incident:at-path': '{0} 分钟前，位于 {1}。运行 quiver doctor 查看原因',
  'incident:without-path': '{0} 分钟前。运行 quiver doctor 查看原因',
  'inherited:conflicting-scans': '{0} 同时设置了互斥的 `scanProject` 和 `scanParents`',
  'inherited:invalid-json': '{0} 的内容无效',
  'instructions:conflicting-scans': '`scanProject` 与 `scanParents` 互斥，只能开启其中一个',
  'instructions:invalid-name': '每一项都必须是不含目录的文件名',
  'io:is-a-directory': '该路径是目录',
  'io:not-a-directory': '该路径不是目录',
  'io:not-found': '文件或目录不存在',
  'io:other': '文件读写失败',
  'io:permission-denied': '没有访问该文件的权限',
  'io:read-only': '文件系统只读',
  'io:storage-full': '磁盘空间不足',
  'loaded:cwd': '工作目录 · {0} 字节',
  'loaded:global': 'DSH 主目录 · {0} 字节',
  'loaded:parents': '上级目录 · {0} 字节',
  'loaded:project': '项目 · {0} 字节',
  'provider:ambiguous-base-url': '密钥可能不属于 {1} 指定的服务器：请设置 `[web] baseUrls.{0}`',
  'provider:duplicate': '该提供方重复出现',
  'provider:engines-excluded': '它的所有引擎均已排除',
  'provider:excluded': '已排除',
  'provider:has-key': '已有密钥',
  'provider:keyless': '无需密钥',
  'provider:keyless-not-in-order': '无需密钥；不在提供方顺序中',
  'provider:keyless-on-request': '无需密钥；仅在指定时使用',
  'provider:missing-base-url': '缺少地址：请设置 `[web] baseUrls.{0}`',
  'provider:missing-key': '缺少密钥：请设置 {0}',
  'provider:misspelt': '没有这个提供方。是否想输入 `{0}`？',
  'provider:unknown': '没有这个提供方',
  'request:failed': 'quiver 未能完成请求。悬停可查看原始错误',
  'service:cache-unwritable': '无法写入 {1}（{0}），因此无法建立索引。请将 QUIVER_HOME 设为其他目录',
  'service:running': '进程 {0}，{1} 个项目，位于 {2}',
  'service:stopped': '未运行；首次搜索时启动',
  'service:unreachable': '无法连接（{0}）。如有已保存的索引，grep 将使用它',
  'setting:conflict': '`{0}` 已在别处被改为 {1}',
  'setting:file-only': '`{0}` 只能在 config.toml 中设置',
  'setting:invalid': '`{1}` 无效：{0}',
  'setting:misspelt': '未知设置 `{0}`。是否想输入 `{1}`？',
  'setting:secret': '已设置，来自 {0}',
  'setting:unknown': '未知设置 `{0}`',
  'setting:value': '{1}，来自 {0}',
  'shell:auto-install-off': '未安装，且 `[ops] autoInstall` 已关闭',
  'shell:found': '位于 {0}',
  'shell:installed-on-demand': '未安装；首次需要时自动下载',
  'shell:missing-bash': '未安装。请安装 bash，或设置 `[ops] bashPath`',
  'shell:windows-only': '未安装。只有 Windows 需要它',
  'skip:binary': '不是文本文件',
  'skip:broken-link': '链接已失效',
  'skip:duplicate': '与 {0} 重复',
  'skip:foreign-owner': '属于其他用户',
  'skip:over-budget': '超出 `maxBytes` 的总量上限',
  'skip:too-large': '超过 `maxSourceBytes`（{0} 字节）',
  'skip:unreadable': '无法读取：{0}',
  'skip:untrusted-link': '链接指向项目之外的非 Markdown 文件',
  'skip:world-writable': '任何用户都可写入其所在目录',
  'store:changed': 'DSH 的设置在保存期间被修改，请重新保存',
  'store:invalid': 'DSH 的设置文件无效或无法读取，请先修正该文件',
  'store:not-a-table': 'DSH 设置文件中的 `{0}` 必须是表，请在该文件中修正',
  'store:partly-saved': '只保存了磁盘索引的设置：{0}',
  'store:write-failed': 'DSH 未能保存设置，请检查其设置文件是否可写',
  'value:invalid-glob': '不是有效的通配符模式',
  'value:missing-directory': '目录 {0} 不存在',
  'value:not-a-program': '{0} 不是程序的绝对路径',
  'value:not-a-table': '必须是表',
  'value:relative-path': '必须是绝对路径',
  'value:unknown-encoding': '必须是 `gbk`、`shift_jis` 或 `utf-8` 之类的编码名称',
  'value:unknown-name': '必须是以下值之一：{0}',
  'value:wrong-type': '值的类型或范围不正确',
  'watches:low': '上限为 {0}，quiver 最多使用一半。大型项目的搜索会变慢',
  'watches:sufficient': '上限为 {0}，quiver 最多使用一半',
  'web:all-excluded': '所有提供方均已排除',
  'web:chain': '依次尝试 {0}',
  'web:not-in-order': '{0} 不在提供方顺序中',
  'web:unusable-order': '提供方顺序中没有可用的提供方：{0}',
  'web:unusable-provider': '{0}（{1}）',
}

/** A message as the card receives it. */
export interface LocalizedMessage extends Pick<CodedMessage, 'code' | 'setting' | 'entryIndex'> {
  text: [english: string, chinese: string]
}

export function localizeMessage(message: CodedMessage): LocalizedMessage {
  const { code, setting, entryIndex } = message
  return { code, setting, entryIndex, text: [message.message, formatChinese(message)] }
}

/** Returns an error with the English text of `message`, from which {@link toCodedMessage} recovers all of it. */
export function createCodedError(message: CodedMessage): Error {
  return new Error(message.message, { cause: message })
}

/** Returns the message that `error` carries, or else its text with `fallbackCode`. */
export function toCodedMessage(error: unknown, fallbackCode = 'request:failed'): CodedMessage {
  if (Error.isError(error) && isCodedMessage(error.cause)) return error.cause
  return { code: fallbackCode, parameters: [], message: getErrorMessage(error) }
}

function isCodedMessage(value: unknown): value is CodedMessage {
  return isObject(value) && typeof value.code === 'string' && Array.isArray(value.parameters)
}

function formatChinese(value: unknown): string {
  if (Array.isArray(value)) return value.map(formatChinese).join('、')
  if (!isCodedMessage(value)) return String(value)
  // `ops.binaryPath` may name a newer engine, which has more codes.
  return CHINESE_TEMPLATES[value.code]?.replaceAll(/\{(\d)\}/g, (_, index) => formatChinese(value.parameters[index])) ?? value.message
}
