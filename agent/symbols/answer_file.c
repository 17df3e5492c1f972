/* The file is a run of records, and is only ever appended to or deleted. That needs no lock: each
 * append is one write, and each record is checked when it is used. Damage costs the whole file. */
#include "agent/symbols/answer_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <lzma.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/appender.h"
#include "base/array.h"

enum { WINDOW_SIZE = 8 * 1024, ANSWER_MAX = 1 << 20 };

struct record {
    uint64_t checksum; /* of the key, and of all that follows */
    uint64_t question;
    uint64_t size; /* of the answer: code_facts as far as they are used, or frames */
};

/* The name, the system name and the file follow, each with its zero byte. */
struct stored_frame {
    uint32_t line, start_line;
};

struct bytes {
    char *data;
    size_t size, capacity;
};

struct window {
    int descriptor;
    uint64_t start;
    size_t size;
    char bytes[WINDOW_SIZE];
};

static uint64_t hash(uint64_t so_far, const void *bytes, size_t size)
{
    return lzma_crc64(bytes, size, so_far);
}

/* 0 if the module's answers are not kept. */
static uint64_t key_of(const struct disk_cache *cache, const struct module *module)
{
    const struct elf_file *program = module->files[ROLE_PROGRAM];
    if (!cache->limit_bytes || !program || program->memory || !program->build_id.size)
        return 0;
    uint64_t key = hash(cache->maker, module->path, strlen(module->path) + 1);
    for (size_t role = 0; role < ROLE_COUNT; role++) {
        const struct elf_file *file = module->files[role];
        if (file)
            key = elf_file_hash_identity(file, hash(key, &role, sizeof role));
    }
    return key;
}

/* It must be closed either way. */
static bool open_file(struct disk_file *file, const struct disk_cache *cache,
                      const struct module *module, uint64_t key, int flags)
{
    const struct build_id *id = &module->files[ROLE_PROGRAM]->build_id;
    struct appender name = appender_on(file->name, sizeof file->name);
    for (size_t i = 0; i < id->size; i++)
        append_format(&name, "%02x", id->bytes[i]);
    append_format(&name, "-%016" PRIx64 DISK_CACHE_SUFFIX, key);
    return disk_file_open(file, cache, flags);
}

/* Answers that were added together tend to be asked for together. */
static bool read_near(struct window *window, uint64_t offset, void *out, size_t size)
{
    if (size > sizeof window->bytes)
        return pread(window->descriptor, out, size, (off_t)offset) == (ssize_t)size;
    if (offset < window->start || offset + size > window->start + window->size) {
        ssize_t got = pread(window->descriptor, window->bytes, sizeof window->bytes, (off_t)offset);
        window->start = offset;
        window->size = got > 0 ? (size_t)got : 0;
        if (window->size < size)
            return false;
    }
    memcpy(out, window->bytes + (offset - window->start), size);
    return true;
}

/* Takes in the records that are new since the last time. False if the file is damaged. */
static bool extend_index(struct answer_index *index, struct window *window, uint64_t end)
{
    while (index->size < end) {
        struct record record;
        if (!read_near(window, index->size, &record, sizeof record))
            return false;
        if (record.size == 0 || record.size > ANSWER_MAX ||
            index->size + sizeof record + record.size > end)
            return false;
        if (!array_reserve(&index->offsets, &index->capacity, index->questions.count + 1,
                           sizeof *index->offsets))
            break;
        uint32_t slot = intern_add(&index->questions, &record.question, sizeof record.question);
        if (slot == INTERN_NONE)
            break;
        index->offsets[slot] = index->size;
        index->size += sizeof record + record.size;
    }
    return true;
}

static uint64_t checksum_of(uint64_t key, const struct record *record, const char *answer)
{
    return hash(hash(key, &record->question, sizeof *record - sizeof record->checksum), answer,
                record->size);
}

static bool read_answer(struct window *window, uint64_t key, uint64_t offset, uint64_t question,
                        struct bytes *answer)
{
    struct record record;
    if (!read_near(window, offset, &record, sizeof record) || record.question != question ||
        record.size > ANSWER_MAX ||
        !array_reserve(&answer->data, &answer->capacity, record.size + 1, 1))
        return false;
    answer->size = record.size;
    answer->data[answer->size] = '\0';
    return read_near(window, offset + sizeof record, answer->data, answer->size) &&
           checksum_of(key, &record, answer->data) == record.checksum;
}

static bool take_facts(struct symbol_cache *found, uint64_t question, const struct bytes *answer)
{
    struct code_facts facts = {0};
    if (answer->size > sizeof facts)
        return false;
    memcpy(&facts, answer->data, answer->size);
    return code_facts_size(&facts) == answer->size &&
           symbol_cache_keep_facts(found, question, &facts);
}

static bool take_frames(struct symbol_cache *found, uint64_t question, const struct bytes *answer)
{
    size_t at = 0;
    for (struct stored_frame frame; at + sizeof frame < answer->size;) {
        memcpy(&frame, answer->data + at, sizeof frame);
        at += sizeof frame;
        const char *texts[] = {"", "", ""};
        for (size_t i = 0; i < 3 && at < answer->size; i++) {
            texts[i] = answer->data + at;
            at += strlen(texts[i]) + 1;
        }
        symbol_cache_draft(
            found, &(struct symbol){texts[0], texts[1], texts[2], frame.line, frame.start_line});
    }
    if (at > 0 && at == answer->size)
        return symbol_cache_keep(found, question);
    symbol_cache_discard(found);
    return false;
}

static const uint64_t *offset_of(const struct answer_index *index, uint64_t question)
{
    uint32_t slot = intern_find(&index->questions, &question, sizeof question);
    return slot == INTERN_NONE ? NULL : &index->offsets[slot];
}

/* In the order of the file. Returns how many those are. */
static size_t put_stored_first(const struct answer_index *index, uint64_t *questions, size_t count)
{
    struct spans order = {0};
    for (size_t i = 0; i < count; i++) {
        const uint64_t *offset = offset_of(index, questions[i]);
        if (offset && spans_add(&order, *offset, *offset + 1, questions[i]))
            questions[i] = questions[order.count - 1];
    }
    spans_sort(&order);
    size_t stored = order.count;
    for (size_t i = 0; i < stored; i++)
        questions[i] = order.items[i].value;
    spans_clear(&order);
    return stored;
}

size_t answer_file_read(const struct disk_cache *cache, struct module *module, uint64_t *questions,
                        size_t count, struct symbol_cache *found)
{
    struct answer_index *index = &module->stored;
    uint64_t key = key_of(cache, module);
    struct disk_file file = {.folder = -1, .descriptor = -1};
    bool is_open = key && open_file(&file, cache, module, key, O_RDONLY);
    if (!is_open || key != index->key || file.status.st_ino != index->inode ||
        (uint64_t)file.status.st_size < index->size) {
        answer_index_clear(index);
        *index = (struct answer_index){.key = key, .inode = file.status.st_ino};
    }
    struct window window = {.descriptor = file.descriptor};
    bool is_sound = is_open && extend_index(index, &window, file.status.st_size);
    size_t taken = is_sound ? put_stored_first(index, questions, count) : 0;
    struct bytes answer = {0};
    for (size_t i = 0; i < taken; i++) {
        uint64_t question = questions[i];
        is_sound =
            read_answer(&window, key, *offset_of(index, question), question, &answer) &&
            (question_is_about_code(question) ? take_facts : take_frames)(found, question, &answer);
        if (!is_sound)
            taken = i;
    }
    free(answer.data);
    if (is_open && !is_sound) {
        disk_file_delete(&file);
        index->inode = 0;
    } else if (taken) {
        disk_file_note_use(&file);
    }
    disk_file_close(&file);
    return taken;
}

static bool put(struct bytes *bytes, const void *data, size_t size)
{
    if (!array_reserve(&bytes->data, &bytes->capacity, bytes->size + size, 1))
        return false;
    memcpy(bytes->data + bytes->size, data, size);
    bytes->size += size;
    return true;
}

static bool put_answer(struct bytes *bytes, const struct symbol_cache *found, uint64_t question)
{
    const struct code_facts *facts = symbol_cache_find_facts(found, question);
    if (facts)
        return put(bytes, facts, code_facts_size(facts));
    const struct symbol *frames;
    size_t count = symbol_cache_find(found, question, &frames);
    bool ok = count > 0;
    for (size_t i = 0; ok && i < count; i++) {
        struct stored_frame frame = {frames[i].line, frames[i].start_line};
        ok = put(bytes, &frame, sizeof frame) &&
             put(bytes, frames[i].name, strlen(frames[i].name) + 1) &&
             put(bytes, frames[i].system_name, strlen(frames[i].system_name) + 1) &&
             put(bytes, frames[i].file, strlen(frames[i].file) + 1);
    }
    return ok;
}

/* Leaves it out if it would make `bytes` larger than `room`. */
static void put_record(struct bytes *bytes, uint64_t room, uint64_t key,
                       const struct symbol_cache *found, uint64_t question)
{
    size_t start = bytes->size;
    struct record record = {.question = question};
    if (!put(bytes, &record, sizeof record) || !put_answer(bytes, found, question) ||
        bytes->size > room || (record.size = bytes->size - start - sizeof record) > ANSWER_MAX) {
        bytes->size = start;
        return;
    }
    record.checksum = checksum_of(key, &record, bytes->data + start + sizeof record);
    memcpy(bytes->data + start, &record, sizeof record);
}

void answer_file_append(const struct disk_cache *cache, const struct module *module,
                        const uint64_t *questions, size_t count, const struct symbol_cache *found)
{
    uint64_t key = key_of(cache, module), room = disk_cache_largest_file(cache);
    if (!key || key != module->stored.key || !module_answers_are_repeatable(module))
        return;
    struct bytes records = {0};
    for (size_t i = 0; i < count; i++)
        put_record(&records, room, key, found, questions[i]);
    struct disk_file file = {.folder = -1, .descriptor = -1};
    if (records.size && open_file(&file, cache, module, key, O_WRONLY | O_APPEND | O_CREAT)) {
        /* A full file starts again, so that it comes to hold what is asked for now. On a disk
         * that is nearly full, it gives its room back. */
        off_t end = -1;
        if (file.status.st_size + records.size <= room &&
            disk_cache_has_room(file.folder, records.size) &&
            write(file.descriptor, records.data, records.size) == (ssize_t)records.size)
            end = lseek(file.descriptor, 0, SEEK_CUR);
        if (end < 0)
            disk_file_delete(&file);
        else
            disk_cache_note_growth(cache, file.folder, end - records.size, end);
    }
    disk_file_close(&file);
    free(records.data);
}
