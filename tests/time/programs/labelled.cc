// Tags its work with labels and spans.
#include <mutex>
#include <smolder.h>
#include <string>
#include <thread>

#include "tests/time/programs/program.h"

static std::mutex contested;
static void *volatile kept;

NAMED void serve(const char *name, size_t bytes)
{
    int64_t begin = now();
    kept = malloc(bytes);
    tell((std::string(name) + "_cpu").c_str(), burn(300 * MS));
    contested.lock();
    std::thread waiter([name, labels = smolder_labels_save(), span = smolder_span_set(0)] {
        smolder_labels_restore(labels);
        smolder::span_scope linked(span);
        int64_t asked = now();
        std::lock_guard<std::mutex> held(contested);
        tell((std::string(name) + "_delay").c_str(), now() - asked);
    });
    while (contested.native_handle()->__data.__lock != 2) // glibc's mark of a waiter
        usleep(1000);
    usleep(200000);
    contested.unlock();
    waiter.join();
    tell((std::string(name) + "_wall").c_str(), now() - begin);
}

static void requests()
{
    pthread_setname_np(pthread_self(), "front");
    {
        smolder::label_scope route("route", "search");
        {
            smolder::label_scope inner("route", "forgotten");
        }
        smolder::span_scope span(0x00f067aa0ba902b7);
        serve("search", 64 << 20);
    }
    CHECK(smolder_labels_save() == 0 && smolder_span_set(0) == 0);
    CHECK(smolder_label_set("route", "buy") == SMOLDER_OK);
    serve("buy", 32 << 20);
    smolder_label_clear("route");
    kept = malloc(128 << 20);
    tell("plain_cpu", burn(200 * MS));
}

static void excess()
{
    const std::string long_text(5000, 'x');
    const char *keys[] = {"user",    "__name__", "service_name",    "span_id",
                          "9 a\xff", "9_a_",     long_text.c_str(), "a.b"};
    for (const char *key : keys)
        CHECK(smolder_label_set(key, (long_text + "\xc3").c_str()) == SMOLDER_OK);
    CHECK(smolder_label_set("ninth", "key") == SMOLDER_ERROR_LIMIT);
    CHECK(smolder_label_set(nullptr, "value") == SMOLDER_ERROR_INVALID);
    CHECK(smolder_label_set("a.b", "bad \xff\xfe\n bytes") == SMOLDER_OK);
    int64_t accepted = 0;
    for (int user = 0; user < 300; user++) {
        accepted += smolder_label_set("user", std::to_string(user).c_str()) == SMOLDER_OK;
        kept = malloc(16 << 20);
        free(kept);
    }
    burn(50 * MS);
    tell("accepted", accepted);
}

SCENARIOS(SCENARIO(requests), SCENARIO(excess))
