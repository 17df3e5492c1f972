smolder_unit_test(ring_test SOURCES ring_test.c LIBS Threads::Threads LABELS threads)
