smolder_process_test(stored_test SOURCES stored_test.c)
