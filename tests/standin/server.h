/* The stand-in's state, shared by its own files. */
#pragma once

#include <pthread.h>

#include "tests/standin/certificate.h"
#include "tests/standin/store.h"

struct standin {
    struct standin_options options;
    struct certificate certificate;
    const char *url;
    int reservation; /* a bound socket, which keeps the port ours during a pause */
    struct MHD_Daemon *daemon;

    pthread_mutex_t mutex; /* guards the rest */
    pthread_cond_t changed;
    bool pausing;
    struct standin_trouble trouble;
    uint64_t injections;
    struct standin_traffic traffic;
    char last_request[16384];
    struct store store;
};

/* Serves the listening socket, which the daemon then owns. NULL on failure. */
struct MHD_Daemon *server_start(struct standin *standin, int listener);
