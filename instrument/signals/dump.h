/* SMOLDER_DUMP_SIGNAL: asks the agent for a dump of the live heap. */
#pragma once

/* Context: start-up. */
void dump_start(void);
