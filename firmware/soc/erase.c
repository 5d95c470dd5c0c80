/* The command that erases the keys. */
#include "request.h"
#include "soc.h"
#include "target.h"

#ifdef GUARD
#include "guard.h"
#define FIRST_USED GUARD_FIRST_DRAFT
#else
#define FIRST_USED (MAILBOX_BASE - 0x2000) /* the stack that link.ld promises */
#endif

extern uint8_t __bss_start[], __bss_end[];

SOC_LATE uint32_t erase_if_asked(void) {
    if (*MAILBOX(COMMAND) != COMMAND_ERASE)
        return STATUS_BAD_COMMAND;
    target_erase();
    slh_wipe(MAILBOX(SK_SEED), SECRET_BYTES);
    slh_wipe(MAILBOX(MASK_SEED), MASK_SEED_BYTES);
    slh_wipe(__bss_start, (size_t)(__bss_end - __bss_start)); /* as after reset: no key is loaded */
    uint32_t *live;
    __asm__ volatile("mv %0, sp" : "=r"(live));
    for (volatile uint32_t *word = (uint32_t *)FIRST_USED; word < live; word++)
        *word = 0;
#ifdef GUARD
    guard_start();
#endif
    soc_scrub_registers();
    return STATUS_OK;
}
