/* As much of <string.h> as most signers need, so that they build without a C library. */
#ifndef SLHLAB_STRING_H
#define SLHLAB_STRING_H

void *memcpy(void *to, const void *from, size_t bytes);
void *memmove(void *to, const void *from, size_t bytes);
void *memset(void *to, int value, size_t bytes);
int memcmp(const void *first, const void *second, size_t bytes);
size_t strlen(const char *text);

#endif
