/* What picolibc and newlib ask of a system: a heap, and somewhere for printf to write. */
#include <stdio.h>

extern char __heap_start[], __heap_end[];
void slhlab_out_of_heap(void);

void *sbrk(ptrdiff_t bytes) {
    static char *top = __heap_start;
    if (bytes > __heap_end - top)
        slhlab_out_of_heap();
    top += bytes;
    return top - bytes;
}

#ifndef __PICOLIBC__
void *_sbrk(ptrdiff_t bytes) __attribute__((alias("sbrk")));
#else
static int discard(char character, FILE *file) {
    (void)file;
    return (unsigned char)character;
}

static FILE nowhere = FDEV_SETUP_STREAM(discard, NULL, NULL, _FDEV_SETUP_WRITE);
__attribute__((weak)) FILE *const stdout = &nowhere, *const stderr = &nowhere;
#endif
