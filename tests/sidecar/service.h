/* What sidecar_service holds in hold_at_start, and in each call of hold_later. */
#pragma once

enum { START_BYTES = 3000001, LATER_BYTES = 70003, WORKERS = 3 };

#define SERVICE TEST_PROGRAM("sidecar_service")
