/* A C++ plugin for a host written in C. */
#include <cstdio>
#include <initializer_list>
#include <new>
#include <pthread.h>
#include <unistd.h>

namespace
{
struct guard {
    const char *name;
    ~guard()
    {
        printf("unwound by %s\n", name);
    }
};

void *exits(void *)
{
    guard scope{"pthread_exit"};
    pthread_exit(nullptr);
}

void *is_cancelled(void *)
{
    guard scope{"pthread_cancel"};
    pthread_cancel(pthread_self());
    pause();
    return nullptr;
}
} // namespace

extern "C" __attribute__((visibility("default"))) void unwind_three_ways(size_t too_much)
{
    for (auto body : {exits, is_cancelled}) {
        pthread_t thread;
        if (pthread_create(&thread, nullptr, body, nullptr) == 0)
            pthread_join(thread, nullptr);
    }
    try {
        guard scope{"throw"};
        operator delete(operator new(too_much));
    } catch (const std::bad_alloc &) {
        puts("bad_alloc");
    }
}
