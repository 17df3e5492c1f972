#include "instrument/recorder/module_files.h"

#include <errno.h>
#include <sys/mman.h>

#include "instrument/os/memory_locks.h"
#include "instrument/os/own_memory.h"
#include "instrument/recorder/debug_files.h"
#include "instrument/recorder/family.h"
#include "instrument/recorder/home.h"
#include "instrument/recorder/recorder.h"
#include "instrument/unwind/exports.h"

/* A child inherits these. Modules below `next_to_send` have gone to the agent: those below
 * `first_sent` perhaps from a relative. */
static _Atomic uint32_t first_sent, next_to_send;
static uint64_t receiver;
static pid_t sender_pid;

void module_files_restart(bool is_first_of_process, uint64_t socket_identity)
{
    /* A launcher's socket has no identity, but there is only ever one launcher. */
    bool parent_has_sent = is_first_of_process && next_to_send > 1 && sender_pid != process_pid() &&
                           (home->opens_files || (socket_identity && socket_identity == receiver &&
                                                  system_call(SYS_getppid) == sender_pid));
    if (!parent_has_sent)
        next_to_send = 1;
    first_sent = next_to_send;
    receiver = socket_identity;
    sender_pid = process_pid();
}

bool module_files_are_owed(const struct segment *segment)
{
    bool wanted = segment->header->control.modules_wanted;
    if (wanted && first_sent > 1)
        return true;
    return next_to_send < recorder->modules_published;
}

/* With the agent's, so that a new agent gets the file anew. */
static uint64_t fingerprint_of(const struct module_description *module)
{
    uint64_t fingerprint = system_mix(receiver ^ module->inode) ^ (uint64_t)module->modified_ns;
    for (const char *at = module->path; *at; at++)
        fingerprint = system_mix(fingerprint + (uint8_t)*at);
    return fingerprint;
}

int module_files_pack(enum memory_kind memory, const void *bytes, size_t size)
{
    int file = fd_sender_create_memory(size);
    if (file < 0)
        return file;
    OWN_MEMORY_IN_FLUX;
    long start = memory_locks_map(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    bool copied = start >= 0 && system_populate((void *)start, size) &&
                  memory_copy(memory, (void *)start, (uintptr_t)bytes, size);
    if (start >= 0)
        system_call(SYS_munmap, start, size);
    if (!copied)
        system_call(SYS_close, file);
    return copied ? file : -ENOMEM;
}

int module_files_pack_exports(uint32_t number)
{
    const struct exports *exports = unwind_module_exports(number);
    return exports ? module_files_pack(MEMORY_STEADY, exports->bytes, exports->size) : -ENOENT;
}

/* False if it is worth trying again later. */
static bool send_module(struct fd_sender *sender, uint32_t number, bool is_wanted)
{
    const struct module_description *module = unwind_module(number);
    if (module->path[0] != '/')
        return true;
    /* Workers that start together would all send the same few files. */
    if (!is_wanted && module->inode && family_has_just_sent(fingerprint_of(module))) {
        first_sent = number + 1;
        return true;
    }
    if (!sender->is_open && fd_sender_open(sender) != 0)
        return false;
    int file = unwind_module_open(number);
    if (file < 0 && file != -EMFILE && file != -ENFILE)
        file = module_files_pack_exports(number);
    /* A launcher is sent the file only in case it is deleted, and looks for the rest itself. */
    bool searches = home->opens_files && !is_wanted;
    int debug_file = searches ? -ENOENT : debug_files_open(module, file);
    if (searches)
        first_sent = number + 1;

    int files[MESSAGE_MAX_DESCRIPTORS];
    size_t count = 0;
    if (file >= 0)
        files[count++] = file;
    if (debug_file >= 0)
        files[count++] = debug_file;
    if (!fd_sender_has_room(sender, count)) {
        fd_sender_close(sender);
        fd_sender_open(sender);
    }
    bool more = number + 1 < recorder->modules_published && fd_sender_has_room(sender, count + 1);
    bool sent =
        sender->is_open && fd_sender_send(sender, MESSAGE_MODULE, number, files, count, more) == 0;
    if (!more)
        fd_sender_close(sender);
    while (count)
        system_call(SYS_close, files[--count]);
    if (sent && file >= 0)
        family_note_sent(fingerprint_of(module));
    return sent && file != -EMFILE && file != -ENFILE;
}

void module_files_send(const struct segment *segment, struct fd_sender *sender)
{
    if (!module_files_are_owed(segment))
        return;
    bool is_wanted = segment->header->control.modules_wanted;
    if (is_wanted && atomic_exchange(&first_sent, 1) > 1)
        next_to_send = 1;
    uint32_t number = next_to_send;
    while (number < recorder->modules_published && send_module(sender, number, is_wanted) &&
           atomic_compare_exchange_strong(&next_to_send, &number, number + 1))
        number++;
}
