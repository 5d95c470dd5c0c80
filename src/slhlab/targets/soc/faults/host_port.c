/* The SoC's mailbox, seal and control registers, as a peripheral of the instruction-set core. It ends a run
 * where the firmware answers, or waits for a command. As in rtl/soc/soc_seal.sv and soc_control.sv. */
#include "soc_map.h"

#include <stdint.h>

enum { RUNNING, ANSWERED, WAITING };
enum { MOST_QUEUED = LIMIT_MESSAGE / 4 + 64 };

/* The host reads all of this. */
struct {
    uint32_t state, started;
    uint32_t words[(RAM_BYTES - MAILBOX_BASE) / 4];
} port;

/* The words of a second command, which the host writes once the first has succeeded. */
struct {
    uint32_t count;
    struct {
        uint32_t index, word;
    } writes[MOST_QUEUED];
} queue;

static uint32_t sealed, vouched;

static void stop(uint32_t state) {
    port.state = state;
    __builtin_trap();
}

uint32_t mailbox_read(uint32_t offset) {
    return port.words[offset / 4] >> offset % 4 * 8;
}

void mailbox_write(uint32_t offset, uint32_t value, uint32_t bytes) {
    const uint32_t on_the_bus = value * (bytes == 4 ? 1 : bytes == 2 ? 0x00010001 : 0x01010101);
    const uint32_t mask = ~0u >> (32 - 8 * bytes) << offset % 4 * 8;
    if (offset % bytes || (sealed && on_the_bus != vouched))
        stop(RUNNING);
    port.words[offset / 4] ^= (port.words[offset / 4] ^ on_the_bus) & mask;
    vouched = 0;
}

uint32_t control_read(uint32_t offset) {
    if (offset == 4 * REG_WAIT && !port.started)
        stop(WAITING);
    return 0;
}

void control_write(uint32_t offset, uint32_t value) {
    if (SEALED && offset == 4 * REG_VOUCH)
        sealed = 1, vouched = value;
    if (offset != 4 * REG_DONE)
        return;
    if (!queue.count || port.words[(MAILBOX_STATUS - MAILBOX_BASE) / 4] != STATUS_OK)
        port.started = 0, stop(ANSWERED);
    for (; queue.count; queue.count--)
        port.words[queue.writes[queue.count - 1].index] = queue.writes[queue.count - 1].word;
}
