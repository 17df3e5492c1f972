/* Shells and Perl replace the environment's list, and free the old one, without telling libc. So
 * on our threads, the libraries that we load read the list that the process started with. */
#pragma once

/* Context: the first act of each thread of ours. */
void environment_claim_thread(void);
