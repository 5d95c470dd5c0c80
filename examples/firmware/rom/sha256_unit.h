/* The registers of a SHA-256 peripheral, as offsets from its address. */
#ifndef SHA256_UNIT_H
#define SHA256_UNIT_H

enum {
    SHA256_COMMAND = 0x00, /* write SHA256_START or SHA256_FINISH */
    SHA256_DATA = 0x04,    /* write 1, 2 or 4 bytes of the message */
    SHA256_DONE = 0x08,    /* reads 1 once the digest is there */
    SHA256_DIGEST = 0x20,  /* 32 bytes */
};
enum { SHA256_START = 1, SHA256_FINISH = 2 };

#endif
