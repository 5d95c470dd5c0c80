/* Drives the hash unit at random, also in ways that no driver would. SEED decides the commands, and the
 * trace's input decides the data and the taps. The build defines SEED. */
#include "soc.h"

static uint32_t next(uint32_t *state) {
    *state ^= *state << 13;
    *state ^= *state >> 17;
    return *state ^= *state << 5;
}

void detour(void) {
    uint32_t control = 0x9e3779b9u * SEED, data = *MAILBOX(OPT_RAND) | 1, unread = 0, core = 0;
    for (;;) {
        uint32_t choice = next(&control) >> 28, fields = next(&control);
        if (choice < 3) {
            for (uint32_t words = fields % 40; words; words--)
                REG(DATA) = next(&data);
        } else if (choice < 6) {
            for (uint32_t i = 0; i < 6; i++)
                IO[REG_LAYER + (fields + 7 * i) % (REG_RESULT - REG_LAYER)] = next(&data);
        } else if (choice == 6) {
            REG(CONFIG) = fields % 5 ? fields & ~(1u << CONFIG_MASKS_OFF) : fields;
        } else if (choice == 7) {
            ((volatile uint8_t *)&REG(INDEX))[fields % 4] = (uint8_t)next(&data);
            ((volatile uint16_t *)&REG(DATA))[fields % 2] = (uint16_t)(data + REG(CYCLES));
        } else {
            uint32_t op = fields >> FIELD_OP & 7, taps = 3 << FIELD_TAP_STEP | 1 << FIELD_TAP_ENABLE;
            /* Padding on one SHA-2 core what was begun on the other would never end. */
            if (op == OP_SECRET || op == OP_OPEN || op == OP_RAW || op == OP_KEYED)
                core = fields >> 20 & 3 ? fields & 3 << FIELD_CORE : CORE_KECCAK;
            REG(COMMAND) = (fields & 0x3ff & ~(3 << FIELD_CORE)) | core | (next(&data) & taps);
            /* Like the real driver, it reads a result while the next command runs. */
            uint32_t answers = op == OP_SECRET || op == OP_CLOSE || op == OP_EMIT;
            for (unread += answers; unread > answers; unread--) {
                data ^= IO[REG_TAP + 1 + fields % 7] + IO[REG_RESULT + 1 + fields % 7];
                data = (data + REG(RESULT)) | 1;
            }
        }
    }
}
