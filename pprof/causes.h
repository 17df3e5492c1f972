/* Why a file cannot be read. Each completes "FILE ...". */
#pragma once

#define CAUSE_EMPTY "is empty"
#define CAUSE_CUT "is cut short"
#define CAUSE_FOREIGN "is not a pprof profile"
#define CAUSE_TOO_LARGE "is too large when unpacked"
#define CAUSE_NO_MEMORY "does not fit in memory"
#define CAUSE_CORRUPT(why) "is corrupt: " why
