#include "agent/attach/injection.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "agent/attach/remote.h"
#include "agent/attach/remote_symbols.h"

/* The portable tarball's libunwind looks for the last three beside itself. */
static const char *const names[INJECTION_FILES] = {
    "libsmolder.so.0", TRACEE_LIBUNWIND,         "libunwind.so.8",       "liblzma.so.5",
    "libz.so.1",       "libunwind-smolder.so.8", "liblzma-smolder.so.5", "libz-smolder.so.1"};

void injection_prepare(struct injection *injection, const char *library)
{
    *injection = (struct injection){.paths = {library}};
    for (size_t i = 1; i < INJECTION_FILES; i++) {
        void *handle = dlopen(names[i], RTLD_LAZY);
        const struct link_map *module;
        if (handle && dlinfo(handle, RTLD_DI_LINKMAP, &module) == 0)
            injection->paths[i] = module->l_name;
    }
}

/* What the loader maps, which leaves out the debug information. */
static size_t loaded_size(int file, const ElfW(Ehdr) * head)
{
    size_t size = 0;
    ElfW(Phdr) header;
    for (size_t i = 0;
         i < head->e_phnum && pread(file, &header, sizeof header,
                                    (off_t)(head->e_phoff + i * sizeof header)) == sizeof header;
         i++)
        size = header.p_offset + header.p_filesz > size ? header.p_offset + header.p_filesz : size;
    return size;
}

/* The ELF header comes last. The loader refuses a file without one, but would crash on a short one.
 */
static void fill(int copy, const char *path)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ElfW(Ehdr) head;
    off_t start = sizeof head;
    if (pread(file, &head, sizeof head, 0) == sizeof head &&
        lseek(copy, start, SEEK_SET) == start) {
        size_t rest = loaded_size(file, &head) - sizeof head;
        head.e_shoff = head.e_shnum = head.e_shstrndx = 0;
        if (sendfile(copy, file, &start, rest) == (ssize_t)rest && lseek(copy, 0, SEEK_SET) == 0 &&
            pwrite(copy, &head, sizeof head, 0) != sizeof head)
            ftruncate(copy, 0);
    }
    if (file >= 0)
        close(file);
}

static const char *file_asked_for(const struct visit *visit, const struct system_call *call)
{
    const struct injection *injection = visit->context;
    const struct remote_module *loader = visit->target->loader;
    uintptr_t pc = tracee_pc(&visit->thread->registers);
    char path[128];
    if (call->number != SYS_openat || pc < loader->start || pc >= loader->end)
        return NULL;
    remote_read_text(visit->thread->id, call->arguments[1], path, sizeof path);
    if (strncmp(path, ATTACH_FOLDER, strlen(ATTACH_FOLDER)) != 0)
        return NULL;
    for (size_t i = 0; i < INJECTION_FILES; i++) {
        if (strcmp(path + strlen(ATTACH_FOLDER), names[i]) == 0)
            return injection->paths[i];
    }
    return NULL;
}

static void observe(struct visit *visit, bool is_entering)
{
    struct injection *injection = visit->context;
    tracee_registers registers = visit->thread->registers;
    struct system_call call = tracee_system_call(&registers);
    if (is_entering && (injection->due = file_asked_for(visit, &call))) {
        injection->original = call;
        call =
            (struct system_call){SYS_memfd_create, call.result, {call.arguments[1], MFD_CLOEXEC}};
    } else if (!is_entering && injection->due) {
        int copy = call.result < 0
                       ? -1
                       : remote_descriptor(visit->target->pid, visit->thread->id, (int)call.result);
        if (copy >= 0) {
            fill(copy, injection->due);
            close(copy);
        }
        injection->original.result = call.result;
        injection->due = NULL;
        call = injection->original;
    } else {
        return;
    }
    tracee_set_system_call(&registers, &call);
    held_thread_set_registers(visit->thread, &registers);
}

void injection_observe(struct injection *injection, struct visit *visit)
{
    visit->observer = observe;
    visit->context = injection;
}

static bool explain(const char *message, struct error *error)
{
    const char *advice = strstr(message, "static TLS")
                             ? "; other libraries have used up that room, "
                               "so start it with \"smolder run\""
                         : strstr(message, "GLIBC_") ? "; its glibc is too old for this build of "
                                                       "smolder"
                                                     : "";
    const char *own_name = ATTACH_LIBRARY ": ";
    if (strncmp(message, own_name, strlen(own_name)) == 0)
        message += strlen(own_name);
    return error_set(error, "it cannot load smolder's library: %s%s", message, advice);
}

bool injection_load(struct visit *visit, struct error *error)
{
    const struct remote_module *libc = visit->target->libc;
    uintptr_t handle, text;
    if (!remote_write(visit->thread->id, visit->room, ATTACH_LIBRARY, sizeof ATTACH_LIBRARY))
        return error_set(error, "it has ended");
    if (!visit_call(visit, remote_function(libc, "dlopen"), visit->room, RTLD_NOW, &handle, error))
        return false;
    if (handle)
        return true;
    char message[256];
    if (!visit_call(visit, remote_function(libc, "dlerror"), 0, 0, &text, error))
        return false;
    remote_read_text(visit->thread->id, text, message, sizeof message);
    return visit_call(visit, remote_function(libc, "dlerror"), 0, 0, NULL, error) && /* frees it */
           explain(message, error);
}
