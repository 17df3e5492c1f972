/* Waits on an io_uring just after long work in the kernel, where a CPU timer is likely to fire.
 * Built with liburing as a shared library, and with it linked in. */
#include <errno.h>
#include <fcntl.h>
#include <liburing.h>
#include <sys/syscall.h>

#include "tests/time/programs/program.h"

static struct io_uring ring;

static void wait_in_liburing(void)
{
    io_uring_submit_and_wait(&ring, 2);
}

static void wait_through_libc(void)
{
    io_uring_smp_store_release(ring.sq.ktail, ring.sq.sqe_head = ring.sq.sqe_tail);
    syscall(SYS_io_uring_enter, ring.ring_fd, 2, 2, IORING_ENTER_GETEVENTS, NULL, 0);
}

NAMED void read_and_wait(void (*submit_and_wait)(void))
{
    static char buffer[1 << 20];
    if (io_uring_queue_init(8, &ring, 0) != 0) {
        tell("early", -1);
        return;
    }
    int zeroes = open("/dev/zero", O_RDONLY), early = 0;
    for (int64_t start = cpu_now(); cpu_now() - start < 300 * MS;) {
        struct __kernel_timespec moment = {0, 50000};
        struct io_uring_cqe *done;
        io_uring_prep_read(io_uring_get_sqe(&ring), zeroes, buffer, sizeof buffer, 0);
        io_uring_prep_timeout(io_uring_get_sqe(&ring), &moment, 0, 0);
        submit_and_wait();
        early += io_uring_cq_ready(&ring) < 2;
        for (int left = 2; left; left--) {
            while (io_uring_wait_cqe(&ring, &done) == -EINTR)
                early++;
            io_uring_cqe_seen(&ring, done);
        }
    }
    tell("early", early);
}

/* What it took to load the program is in no profile. */
NAMED void compute(int64_t start_ns)
{
    tell("compute", burn(200 * MS));
    tell("total", read_clock(CLOCK_PROCESS_CPUTIME_ID) - start_ns);
}

static void liburing(void)
{
    int64_t start_ns = read_clock(CLOCK_PROCESS_CPUTIME_ID);
    read_and_wait(wait_in_liburing);
    compute(start_ns);
}

static void libc(void)
{
    int64_t start_ns = read_clock(CLOCK_PROCESS_CPUTIME_ID);
    read_and_wait(wait_through_libc);
    compute(start_ns);
}

SCENARIOS(SCENARIO(liburing), SCENARIO(libc))
