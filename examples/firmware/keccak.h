/* SHAKE256, for outputs of one block. */
#ifndef KECCAK_H
#define KECCAK_H

#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint64_t lanes[25];
    size_t used;
} shake;

void shake_start(shake *state);
void shake_absorb(shake *state, const void *data, size_t length);
void shake_finish(shake *state, uint8_t *out, size_t length);

#endif
