/* Preloaded into the target. It logs dangerous calls and comparisons, and makes one chosen call fail.
   calls.py is its other half. */
#define _GNU_SOURCE
#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS
#define __NO_INLINE__ 1 /* or the headers define some of these functions themselves */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <syslog.h>
#include <unistd.h>

enum { ALLOCATION, OPEN, WRITE, STRCPY, SPRINTF, MEMCPY, FORMAT, COMPARISON };
enum { ROOM = 4096, KEPT = 232, OPERAND = 64 };

static struct shared {
    uint32_t is_loaded, is_logging, logged;
    uint32_t failing, countdown; /* the call of this kind that brings it to zero fails */
    uint32_t unused;
    struct { uint64_t caller, size; uint32_t kind, kept; char data[KEPT]; } log[ROOM];
} *shared;

__attribute__((constructor)) static void attach(void) {
    const char *id = getenv("FUZZPROTO_CALLS");
    void *memory = id ? shmat(atoi(id), NULL, 0) : (void *)-1;
    if (memory != (void *)-1) (shared = memory)->is_loaded = 1;
}

static uint32_t note(uint32_t kind, void *caller, uint64_t size, const volatile char *data) {
    uint32_t at = __atomic_fetch_add(&shared->logged, 1, __ATOMIC_RELAXED), kept = 0;
    if (at >= ROOM) return at;
    for (; data && kept < size && kept < KEPT; kept++) shared->log[at].data[kept] = data[kept];
    shared->log[at].caller = (uintptr_t)caller;
    shared->log[at].size = size;
    shared->log[at].kind = kind;
    shared->log[at].kept = kept;
    return at;
}

static int is_due(uint32_t kind, int error) {
    if (!shared || !shared->countdown || shared->failing != kind) return 0;
    if (__atomic_sub_fetch(&shared->countdown, 1, __ATOMIC_RELAXED)) return 0;
    errno = error;
    return 1;
}

/* An older dlsym allocates, and does without if that fails. */
static __thread int is_resolving __attribute__((tls_model("initial-exec")));

static void *resolve(const char *name) {
    is_resolving = 1;
    void *function = dlsym(RTLD_NEXT, name);
    is_resolving = 0;
    return function;
}

#define REAL(name) ({ static __typeof__(name) *real; real ? real : (real = resolve(#name)); })
#define NOTE(kind, size, data) if (shared && shared->is_logging) note(kind, __builtin_return_address(0), size, data)
#define NOTE_TEXT(kind, text) NOTE(kind, (text) ? strlen(text) : 0, text)

#define ALLOCATES(name, parameters, arguments, size) \
    void *name parameters { \
        NOTE(ALLOCATION, size, NULL); \
        return is_resolving || is_due(ALLOCATION, ENOMEM) ? NULL : REAL(name) arguments; \
    }
ALLOCATES(malloc, (size_t size), (size), size)
ALLOCATES(calloc, (size_t count, size_t size), (count, size), count * size)

void *realloc(void *old, size_t size) { /* to no size at all, it frees */
    if (size) NOTE(ALLOCATION, size, NULL);
    return size && is_due(ALLOCATION, ENOMEM) ? NULL : REAL(realloc)(old, size);
}

#define FAILS(type, name, parameters, arguments, kind, error, failure) \
    type name parameters { \
        NOTE(kind, 0, NULL); \
        return is_due(kind, error) ? failure : REAL(name) arguments; \
    }
#define OPENS(name, parameters, arguments) \
    int name parameters { \
        va_list rest; \
        va_start(rest, flags); \
        int mode = va_arg(rest, int); \
        va_end(rest); \
        NOTE(OPEN, 0, NULL); \
        return is_due(OPEN, EMFILE) ? -1 : REAL(name) arguments; \
    }
OPENS(open, (const char *path, int flags, ...), (path, flags, mode))
OPENS(open64, (const char *path, int flags, ...), (path, flags, mode))
OPENS(openat, (int folder, const char *path, int flags, ...), (folder, path, flags, mode))
OPENS(openat64, (int folder, const char *path, int flags, ...), (folder, path, flags, mode))
FAILS(int, __open_2, (const char *path, int flags), (path, flags), OPEN, EMFILE, -1)
FAILS(int, __open64_2, (const char *path, int flags), (path, flags), OPEN, EMFILE, -1)
FAILS(FILE *, fopen, (const char *path, const char *mode), (path, mode), OPEN, EMFILE, NULL)
FAILS(FILE *, fopen64, (const char *path, const char *mode), (path, mode), OPEN, EMFILE, NULL)

/* Only a file can run out of space. A pipe or an eventfd is how threads wake each other. */
static int is_storage(int file) {
    struct stat status;
    int error = errno, is_file = file > STDERR_FILENO && !fstat(file, &status) && S_ISREG(status.st_mode);
    errno = error;
    return is_file;
}

#define WRITES(type, name, parameters, arguments, file, failure) \
    type name parameters { \
        if (!shared || !(shared->is_logging || shared->countdown) || !is_storage(file)) return REAL(name) arguments; \
        NOTE(WRITE, 0, NULL); \
        return is_due(WRITE, ENOSPC) ? failure : REAL(name) arguments; \
    }
WRITES(ssize_t, write, (int file, const void *data, size_t size), (file, data, size), file, -1)
WRITES(ssize_t, writev, (int file, const struct iovec *parts, int count), (file, parts, count), file, -1)
WRITES(ssize_t, pwrite, (int file, const void *data, size_t size, off_t at), (file, data, size, at), file, -1)
WRITES(ssize_t, pwrite64, (int file, const void *data, size_t size, off64_t at), (file, data, size, at), file, -1)
WRITES(size_t, fwrite, (const void *data, size_t size, size_t count, FILE *stream), (data, size, count, stream),
       fileno(stream), 0)

#define COPIES_TEXT(name, checked) \
    char *name(char *to, const char *from) { NOTE_TEXT(STRCPY, from); return REAL(name)(to, from); } \
    char *checked(char *to, const char *from, size_t room) { \
        NOTE_TEXT(STRCPY, from); \
        return REAL(checked)(to, from, room); \
    }
COPIES_TEXT(strcpy, __strcpy_chk)
COPIES_TEXT(stpcpy, __stpcpy_chk)
COPIES_TEXT(strcat, __strcat_chk)

#define COPIES(name, checked) \
    void *name(void *to, const void *from, size_t size) { NOTE(MEMCPY, size, from); return REAL(name)(to, from, size); } \
    void *checked(void *to, const void *from, size_t size, size_t room) { \
        NOTE(MEMCPY, size, from); \
        return REAL(checked)(to, from, size, room); \
    }
COPIES(memcpy, __memcpy_chk)
COPIES(memmove, __memmove_chk)

/* Its size is that of the first operand, and the second follows. They get only half of the log, since they abound. */
static void note_operands(void *caller, const volatile char *one, const volatile char *other, size_t most, int is_text) {
    char both[2 * OPERAND];
    size_t size = 0, first;
    if (shared->logged >= ROOM / 2) return;
    for (size_t at = 0; at < most && at < OPERAND && !(is_text && !one[at]); at++) both[size++] = one[at];
    first = size;
    for (size_t at = 0; at < most && at < OPERAND && !(is_text && !other[at]); at++) both[size++] = other[at];
    uint32_t at = note(COMPARISON, caller, size, both);
    if (at < ROOM) shared->log[at].size = first;
}

#define COMPARES(type, name, parameters, arguments, most, is_text, has_failed) \
    type name parameters { \
        type result = REAL(name) arguments; \
        if (shared && shared->is_logging && has_failed) \
            note_operands(__builtin_return_address(0), one, other, most, is_text); \
        return result; \
    }
COMPARES(int, strcmp, (const char *one, const char *other), (one, other), OPERAND, 1, result)
COMPARES(int, strcasecmp, (const char *one, const char *other), (one, other), OPERAND, 1, result)
COMPARES(int, strncmp, (const char *one, const char *other, size_t most), (one, other, most), most, 1, result)
COMPARES(int, strncasecmp, (const char *one, const char *other, size_t most), (one, other, most), most, 1, result)
COMPARES(int, memcmp, (const void *one, const void *other, size_t most), (one, other, most), most, 0, result)
COMPARES(int, bcmp, (const void *one, const void *other, size_t most), (one, other, most), most, 0, result)
COMPARES(char *, strstr, (const char *one, const char *other), (one, other), OPERAND, 1, !result)

/* Defines a function of the printf family, and its twin that takes a va_list. `made` is what an unbounded one wrote. */
#define BARE(...) __VA_ARGS__
#define FORMATS(name, twin, parameters, arguments, made) \
    int twin(BARE parameters, va_list rest) { \
        NOTE_TEXT(FORMAT, format); \
        int size = REAL(twin)(BARE arguments, rest); \
        if (made && size > 0) NOTE(SPRINTF, size, made); \
        return size; \
    } \
    int name(BARE parameters, ...) { \
        va_list rest; \
        va_start(rest, format); \
        int size = twin(BARE arguments, rest); \
        va_end(rest); \
        return size; \
    }
FORMATS(sprintf, vsprintf, (char *to, const char *format), (to, format), to)
FORMATS(snprintf, vsnprintf, (char *to, size_t most, const char *format), (to, most, format), NULL)
FORMATS(printf, vprintf, (const char *format), (format), NULL)
FORMATS(fprintf, vfprintf, (FILE *to, const char *format), (to, format), NULL)
FORMATS(dprintf, vdprintf, (int to, const char *format), (to, format), NULL)
FORMATS(__sprintf_chk, __vsprintf_chk, (char *to, int flag, size_t room, const char *format), (to, flag, room, format), to)
FORMATS(__snprintf_chk, __vsnprintf_chk, (char *to, size_t most, int flag, size_t room, const char *format),
        (to, most, flag, room, format), NULL)
FORMATS(__printf_chk, __vprintf_chk, (int flag, const char *format), (flag, format), NULL)
FORMATS(__fprintf_chk, __vfprintf_chk, (FILE *to, int flag, const char *format), (to, flag, format), NULL)
FORMATS(__dprintf_chk, __vdprintf_chk, (int to, int flag, const char *format), (to, flag, format), NULL)

void __vsyslog_chk(int level, int flag, const char *format, va_list rest);
#define LOGS(name, twin, parameters, arguments) \
    void name(BARE parameters, ...) { \
        va_list rest; \
        va_start(rest, format); \
        NOTE_TEXT(FORMAT, format); \
        twin(BARE arguments, rest); \
        va_end(rest); \
    }
LOGS(syslog, vsyslog, (int level, const char *format), (level, format))
LOGS(__syslog_chk, __vsyslog_chk, (int level, int flag, const char *format), (level, flag, format))
