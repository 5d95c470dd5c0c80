/* The device's side of simpleserial.py. Build it as a project of ChipWhisperer's firmware/mcu folder, with
 * SS_VER=SS_VER_2_1, beside your signer and these two functions. `init --template firmware` has an example.
 */
#include "hal.h"
#include "simpleserial.h"

#include <stddef.h>
#include <stdint.h>
#include <string.h>

void slhlab_load_key(const uint8_t *sk, size_t n);
/* slh_sign_internal of FIPS 205. Returns the length of the signature, or 0 to withhold it. */
size_t slhlab_sign(uint8_t *sig, const uint8_t *message, size_t length, const uint8_t *opt_rand);

#ifndef SIGNATURE_BYTES
#define SIGNATURE_BYTES 17088 /* of the 128f sets */
#endif
#define CHUNK 96
#define BAD_REQUEST 0x10

static uint8_t signature[SIGNATURE_BYTES + CHUNK], request[128];
static size_t n, request_bytes;

static uint8_t load_key(uint8_t command, uint8_t option, uint8_t length, uint8_t *data) {
    (void)command, (void)option;
    if (length != 64 && length != 96 && length != 128)
        return BAD_REQUEST;
    n = length / 4;
    slhlab_load_key(data, n);
    return 0;
}

/* opt_rand, and then the message. */
static uint8_t load_message(uint8_t command, uint8_t option, uint8_t length, uint8_t *data) {
    (void)command, (void)option;
    if (!n || length < n || length > sizeof request)
        return BAD_REQUEST;
    memcpy(request, data, length);
    request_bytes = length;
    return 0;
}

static uint8_t sign(uint8_t command, uint8_t option, uint8_t length, uint8_t *data) {
    (void)command, (void)option, (void)length, (void)data;
    if (!request_bytes)
        return BAD_REQUEST;
    trigger_high(); /* for a short window, move this to just before your signer's first PRF call */
    uint32_t size = (uint32_t)slhlab_sign(signature, request + n, request_bytes - n, request);
    trigger_low();
    uint8_t answer[4] = {(uint8_t)size, (uint8_t)(size >> 8), (uint8_t)(size >> 16), (uint8_t)(size >> 24)};
    simpleserial_put('r', sizeof answer, answer);
    return 0;
}

static uint8_t read_signature(uint8_t command, uint8_t option, uint8_t length, uint8_t *data) {
    (void)command, (void)option;
    if (length != 4)
        return BAD_REQUEST;
    uint32_t at = data[0] | (uint32_t)data[1] << 8;
    if (at >= SIGNATURE_BYTES)
        return BAD_REQUEST;
    simpleserial_put('r', CHUNK, signature + at);
    return 0;
}

int main(void) {
    platform_init();
    init_uart();
    trigger_setup();
    simpleserial_init();
    simpleserial_addcmd('k', 128, load_key);
    simpleserial_addcmd('m', 128, load_message);
    simpleserial_addcmd('s', 0, sign);
    simpleserial_addcmd('r', 4, read_signature);
    for (;;)
        simpleserial_get();
}
