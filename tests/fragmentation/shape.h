/* What pinning.c does, for its test to check against. */
#pragma once

enum {
    BLOCK = 1024,     /* of every site, so that they share jemalloc's slabs */
    SLAB_BLOCKS = 64, /* at most; that is with the pages of 64 KiB that it assumes on arm64 */
    GLIBC_CHUNK = 1040,
    GROUPS = 16384, /* of four blocks. One stays from `pins_much`, or three from `pins_little` */
    MUCH_EVERY = 2, /* runs of groups, each of which fills whole slabs */
    CROWD = 300000,
    BYSTANDERS = 8192 /* have no free memory near them */
};
