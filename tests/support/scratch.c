#include "tests/support/scratch.h"

#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/test.h"

static char root[] = "/tmp/smolder-test-XXXXXX";
static pid_t root_owner;

/* Keeps what we hand out reachable, for LeakSanitizer. */
static struct kept {
    struct kept *next;
    char *text;
} *volatile kept_texts;

static const char *keep(char *text)
{
    struct kept *kept = malloc(sizeof *kept);
    require(kept, "out of memory");
    *kept = (struct kept){kept_texts, text};
    kept_texts = kept;
    return text;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    remove(path);
    return 0;
}

static void remove_root(void)
{
    if (getpid() == root_owner)
        nftw(root, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

const char *scratch_folder(void)
{
    static int folders;
    if (!root_owner) {
        require(mkdtemp(root) && chmod(root, 0755) == 0, "cannot make %s", root);
        root_owner = getpid();
        atexit(remove_root);
    }
    const char *path = scratch_text("%s/%d", root, ++folders);
    require(mkdir(path, 0777) == 0 && chmod(path, 0777) == 0, "cannot make %s", path);
    return path;
}

const char *scratch_text(const char *format, ...)
{
    va_list arguments;
    char *text;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    require(length >= 0, "out of memory");
    return keep(text);
}

const char *scratch_read(const char *path, size_t *size)
{
    char *bytes, block[65536];
    size_t total, got;
    FILE *file = fopen(path, "re");
    require(file, "cannot read %s", path);
    FILE *copy = open_memstream(&bytes, &total);
    while ((got = fread(block, 1, sizeof block, file)) > 0)
        fwrite(block, 1, got, copy);
    fclose(file);
    fclose(copy);
    if (size)
        *size = total;
    return keep(bytes);
}

void scratch_write(const char *path, const void *bytes, size_t size)
{
    FILE *file = fopen(path, "we");
    require(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0, "cannot write %s",
            path);
}

size_t scratch_count(const char *text, const char *part)
{
    size_t count = 0;
    for (; (text = strstr(text, part)); text += strlen(part))
        count++;
    return count;
}
