/* Tests of what two passes share. A lasting fault there would mislead both alike. */
#ifndef SELF_TEST_H
#define SELF_TEST_H

#include <stdint.h>

/* Notes what the code looks like. Call it before any key is loaded. */
void self_test_start(void);

/* Zero if the code is unchanged. */
uint32_t self_test_code(void);

/* Zero if the core and the hash unit work. It reconfigures the unit, and halts on a broken register. */
uint32_t self_test_hardware(void);

#endif
