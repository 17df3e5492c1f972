#include "agent/report/frame_kinds.h"

#include <fnmatch.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

/* Shell patterns for a function's qualified name. Names that programs use for real work of their
 * own, such as buffer_alloc, must not match. */
static const char *const allocator_names[] = {
    /* The C library, and allocators that are linked in. */
    "malloc", "calloc", "realloc", "reallocarray", "memalign", "posix_memalign", "aligned_alloc",
    "valloc", "pvalloc", "strdup", "strndup", "wcsdup", "asprintf", "vasprintf", "__strdup",
    "__strndup", "__asprintf*", "___asprintf*", "__vasprintf*", "__libc_*alloc*", "__GI_*alloc*",
    "__GI_*dup", "__GI_*asprintf*", "_obstack_*", "rtld_?alloc", "je_*alloc*", "tc_*alloc",
    "tc_new*", "mi_*alloc*", "mi_new*", "tcmalloc::*", "libtcmalloc*", "libjemalloc",
    "prof_backtrace*", "je_prof_*", "prof_alloc_prep", "prof_tctx_create", "imalloc*",
    "malloc_default",
    /* The customary names: xmalloc, zmalloc, emalloc and so on. */
    "[a-z][mc]alloc", "[a-z]realloc", "[xz]zalloc", "[a-z]strdup", "[a-z]strndup", "xmemdup*",
    "x[in][mc]alloc", "x*nrealloc", "xpalloc", "xreallocarray", "xasprintf", "xvasprintf",
    "safe_*[mce]alloc", "my_[mc]alloc", "my_realloc", "checked_[mc]alloc", "checked_realloc",
    /* Redis, GLib, CPython, nginx, OpenSSL, FFmpeg, libxml2, libuv and APR. */
    "z*[mce]alloc_usable*", "ztry*alloc", "zmalloc_*", "zcalloc_num", "g_*malloc*", "g_*realloc*",
    "g_slice_alloc*", "g_slice_copy", "g_memdup*", "g_strdup*", "g_strndup", "PyMem_*", "_PyMem_*",
    "_PyObject_*alloc", "PyObject_*alloc", "pymalloc_*", "_PyObject_GC_Alloc", "_PyObject_GC_New*",
    "_PyObject_New*", "PyType_GenericAlloc", "_PyType_AllocNoTrack", "ngx_alloc", "ngx_calloc",
    "ngx_memalign", "ngx_p*alloc*", "CRYPTO_*alloc", "CRYPTO_*dup", "av_*[mce]alloc*", "av_strdup",
    "xmlMalloc*", "xmlRealloc", "xmlStr*dup", "uv__*alloc", "apr_p*alloc", "allocator_alloc",
    /* PostgreSQL, SQLite, talloc, Lua, Ruby, PHP and Perl. */
    "palloc*", "repalloc*", "AllocSet*lloc*", "MemoryContextAlloc*", "MemoryContextStrdup",
    "pstrdup", "pnstrdup", "AllocSetContextCreate*", "sqlite3*StrDup", "sqlite3*StrNDup",
    "sqlite3*[mM]alloc*", "sqlite3*[rR]ealloc*", "dbMallocRawFinish", "mallocWithAlarm", "_talloc*",
    "__talloc*", "talloc_*", "l_alloc", "luaM_*", "ruby_x*alloc*", "ruby_sized_x*",
    "objspace_x*alloc*", "__zend_*alloc", "_e[mc]alloc*", "_erealloc*", "Perl_safesys*",
    /* The JVM. */
    "os::malloc", "os::realloc", "AllocateHeap", "ReallocateHeap",
    /* C++ and Rust. */
    "operator new*", "*::operator new*", "_Zn[wa][mj]*", "__cxa_allocate_exception",
    "__rust_*alloc*", "__rdl_*", "__rg_*", "__rustc*::*", "smolder::allocator::*"};

/* clang-format off */
static const char *const standard_names[] = {
    "std::*", "__gnu_cxx::*", "__gthread_*", "__glibcxx_rwlock_*", "libstdc++", "alloc::*",
    "<alloc::*", "core::*", "<core::*", "<std::*", "hashbrown::*", "<hashbrown::*",
    "<* as alloc::*", "<* as core::alloc::*", "<&core::*", "<&alloc::*", "<&std::*",
    "<&mut core::*", "<&mut alloc::*", "<&mut std::*", "<dyn core::*"};

/* The next two are for whole names, without the underscores that they may start with. */
static const char *const system_names[] = {
    "memset", "memcpy", "mempcpy", "memmove", "memcmp", "memchr", "memrchr", "bzero", "strlen",
    "strnlen", "strcmp", "strncmp", "strchr", "strrchr", "strcpy", "strncpy", "*_sse[24]*",
    "*_ssse3*", "*_avx2*", "*_avx512*", "*_evex*", "*_erms", "mem*_chk*", "pthread_*lock",
    "pthread_cond_*", "pthread_*join*", "pthread_mutex_*", "pthread_rwlock_*",
    "pthread_barrier_wait", "*sem_*wait*", "lll_*", "futex_*", "syscall", "*syscall_cancel*",
    "sleep", "usleep", "nanosleep", "clock_nanosleep", "pause", "poll", "ppoll", "select",
    "pselect", "epoll_*wait", "accept", "accept4", "connect", "read", "readv", "pread", "pread64",
    "write", "writev", "pwrite", "pwrite64", "recv", "recvfrom", "recvmsg", "send", "sendto",
    "sendmsg", "fsync", "fdatasync", "wait4", "waitpid", "libc_read", "libc_write",
    "libc.so.6+0x*"};

static const char *const start_up_names[] = {
    "start", "libc_start_*main*", "start_thread", "clone", "clone3", "thread_start",
    "execute_native_thread_routine"};
/* clang-format on */

/* Inlined functions often come with a bare name, but their file gives them away. */
static const char *const standard_files[] = {"*/include/c++/*", "*library/alloc/src/*",
                                             "*library/core/src/*", "*library/std/src/*",
                                             "*/hashbrown-*/src/*"};

static const char *const system_files[] = {"*/sysdeps/*", "./nptl/*", "*/bits/string_fortified.h"};
static const char *const start_up_files[] = {"*csu/*", "*libstdc++*"};

#define MATCHES_ANY(text, patterns) \
    matches_any(text, patterns, sizeof(patterns) / sizeof *(patterns))

/* node and V8. Their own scripts' names start with "node:". */
static const char *const engine_names[] = {"v8::*", "node::*", "Builtins_*"};
static const char *const script_files[] = {"*.js", "*.[cm]js", "*.ts", "*.[cm]ts"};

static bool matches_any(const char *text, const char *const *patterns, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        char first = patterns[i][0]; /* which rules most out, far sooner than fnmatch would */
        if ((first == *text || first == '*' || first == '[') && fnmatch(patterns[i], text, 0) == 0)
            return true;
    }
    return false;
}

/* "void std::vector<int>::grow<int>(int&&) [clone .cold]" becomes "std::vector::grow", and
 * "zmalloc.part.0" becomes "zmalloc". Rust's "<T as Trait>::method" stays as it is. */
static void plain_name(char *out, size_t size, const char *name)
{
    size_t length = 0, nesting = 0;
    for (const char *at = name; *at && length + 1 < size; at++) {
        if (name[0] == '<' || (nesting == 0 && strncmp(at, "operator", strlen("operator")) == 0)) {
            snprintf(out + length, size - length, "%s", at);
            return;
        }
        if (*at == '<' || strncmp(at, "(anonymous", strlen("(anonymous")) == 0) {
            nesting++;
        } else if (nesting) {
            nesting += *at == '(';
            nesting -= *at == '>' || *at == ')';
        } else if (*at == '(' || *at == '.' || *at == '@' || (at[0] == ' ' && at[1] == '[')) {
            break;
        } else if (*at == ' ') {
            length = 0; /* That was the return type. */
        } else {
            out[length++] = *at;
        }
    }
    out[length] = '\0';
}

/* Rust's "<u64 as core::fmt::Display>::fmt" and "<[u8]>::to_vec" name no type of a program's, so
 * only the standard library may define them. "<u64 as core::convert::From<shop::Id>>" does. */
static bool is_method_of_rust_primitive(const char *name)
{
    const char *end = name[0] == '<' ? strstr(name, ">::") : NULL;
    if (!end)
        return false;
    const char *trait = memmem(name, (size_t)(end - name), " as ", strlen(" as "));
    if (memchr(name, ':', (size_t)((trait ? trait : end) - name)))
        return false;
    const char *arguments = trait ? memchr(trait, '<', (size_t)(end - trait)) : NULL;
    return !trait ||
           (!(arguments && memchr(arguments, ':', (size_t)(end - arguments))) &&
            (fnmatch(" as core::*", trait, 0) == 0 || fnmatch(" as std::*", trait, 0) == 0));
}

/* A program's own function with a name such as "read" has a file of its own, or none. */
static enum frame_kind kind_in_system(const char *name, const char *file)
{
    const char *bare = name + strspn(name, "_");
    bool in_system = MATCHES_ANY(file, system_files);
    if ((in_system || !*file || MATCHES_ANY(file, start_up_files)) && strcmp(name, "start") != 0 &&
        MATCHES_ANY(bare, start_up_names))
        return KIND_START_UP;
    if (in_system || (!*file && MATCHES_ANY(bare, system_names)))
        return KIND_SYSTEM;
    return strstr(name, "+0x") ? KIND_NAMELESS : KIND_CALLER;
}

enum frame_kind frame_kind_of(const char *name, const char *file)
{
    char plain[512];
    plain_name(plain, sizeof plain, name);
    if (name[0] == '[')
        return KIND_MARKER;
    if (MATCHES_ANY(plain, allocator_names))
        return KIND_ALLOCATOR;
    if (is_method_of_rust_primitive(plain) || MATCHES_ANY(plain, standard_names) ||
        MATCHES_ANY(file, standard_files))
        return KIND_STANDARD;
    if (strncmp(file, "node:", strlen("node:")) == 0 || MATCHES_ANY(plain, engine_names))
        return KIND_ENGINE;
    return MATCHES_ANY(file, script_files) ? KIND_SCRIPT : kind_in_system(name, file);
}
