/* Many signers include <stdlib.h> for size_t alone. */
#ifndef SLHLAB_STDLIB_H
#define SLHLAB_STDLIB_H

__attribute__((noreturn)) void exit(int status);
__attribute__((noreturn)) void abort(void);

#endif
