/* C++'s new and delete. */
#pragma once

/* Finds the operators that come after ours. Context: start-up; calls the loader. */
void operators_prepare(void);
