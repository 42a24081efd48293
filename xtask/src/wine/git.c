// A git.exe for Wine that runs Linux's git. A Linux process cannot use Wine's pipes, so the streams go through files.
// The compiler is given their directory as TEMPORARY.

#include <fcntl.h>
#include <io.h>
#include <stdio.h>
#include <windows.h>

// `env -i`, since the Linux side has the variables that Wine was started with, not those that the caller chose.
static char SCRIPT[] = "exec <\"$1\" >\"$2\" 2>\"$3\"; shift 3; exec env -i \"PATH=$PATH\" \"$@\"";

// Only what git reads: these become arguments, which other users can see.
static BOOL is_for_git(const WCHAR *variable) {
    const WCHAR *prefixes[] = {L"GIT_", L"HOME=", L"TZ=", L"XDG_CONFIG_HOME="};
    for (size_t i = 0; i < ARRAYSIZE(prefixes); i++)
        if (!wcsncmp(variable, prefixes[i], wcslen(prefixes[i]))) return TRUE;
    return FALSE;
}

// As UTF-8, with `Z:\a\b` or `NAME=Z:\a\b` spelled for Linux.
static char *for_linux(const WCHAR *wide) {
    int size = WideCharToMultiByte(CP_UTF8, 0, wide, -1, NULL, 0, NULL, NULL);
    char *text = malloc(size);
    WideCharToMultiByte(CP_UTF8, 0, wide, -1, text, size, NULL, NULL);
    char *path = strstr(text, "Z:\\");
    if (path && (path == text || path[-1] == '=')) {
        memmove(path, path + 2, strlen(path + 2) + 1);
        while ((path = strchr(path, '\\'))) *path = '/';
    }
    return text;
}

static void copy(int from, int to) {
    char buffer[16384];
    _setmode(from, _O_BINARY);
    _setmode(to, _O_BINARY);
    for (int count; (count = _read(from, buffer, sizeof buffer)) > 0;) _write(to, buffer, count);
}

int wmain(int count, WCHAR **arguments, WCHAR **variables) {
    size_t variable_count = 0;
    while (variables[variable_count]) variable_count++;
    char **command = calloc(8 + variable_count + count, sizeof *command), **next = command;
    *next++ = "sh";
    *next++ = "-c";
    *next++ = SCRIPT;
    *next++ = "git.exe";

    int files[3];
    for (int stream = 0; stream < 3; stream++) {
        WCHAR path[MAX_PATH];
        _snwprintf(path, MAX_PATH, L"%hs\\git-%lu-%d", TEMPORARY, GetCurrentProcessId(), stream);
        files[stream] = _wopen(path, _O_CREAT | _O_TRUNC | _O_RDWR | _O_TEMPORARY, 0600);
        if (files[stream] < 0) return perror("git.exe cannot make a temporary file"), 128;
        *next++ = for_linux(path);
    }
    for (; *variables; variables++)
        if (is_for_git(*variables)) *next++ = for_linux(*variables);
    *next++ = "git";
    for (int i = 1; i < count; i++) *next++ = for_linux(arguments[i]);

    if (!_isatty(0)) copy(0, files[0]);
    LONG (WINAPI *spawn)(char **, int) = (void *)GetProcAddress(GetModuleHandleA("ntdll"), "__wine_unix_spawnvp");
    LONG status = spawn(command, TRUE);
    copy(files[1], 1);
    copy(files[2], 2);
    return status;
}
