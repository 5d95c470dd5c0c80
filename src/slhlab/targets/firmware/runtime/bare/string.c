/* Byte by byte, as in picolibc. A signer's own versions replace these. */
#include <string.h>

#define WEAK __attribute__((weak))

WEAK void *memcpy(void *to, const void *from, size_t bytes) {
    for (size_t i = 0; i < bytes; i++)
        ((uint8_t *)to)[i] = ((const uint8_t *)from)[i];
    return to;
}

WEAK void *memmove(void *to, const void *from, size_t bytes) {
    for (size_t i = 0; i < bytes; i++) {
        size_t at = (uintptr_t)to < (uintptr_t)from ? i : bytes - 1 - i;
        ((uint8_t *)to)[at] = ((const uint8_t *)from)[at];
    }
    return to;
}

WEAK void *memset(void *to, int value, size_t bytes) {
    for (size_t i = 0; i < bytes; i++)
        ((uint8_t *)to)[i] = (uint8_t)value;
    return to;
}

WEAK int memcmp(const void *first, const void *second, size_t bytes) {
    for (const uint8_t *a = first, *b = second; bytes--; a++, b++)
        if (*a != *b)
            return *a - *b;
    return 0;
}

WEAK size_t strlen(const char *text) {
    size_t length = 0;
    while (text[length])
        length++;
    return length;
}
