/* Access to the SoC's registers and mailbox, by the names in rtl/registers.toml. */
#ifndef SOC_H
#define SOC_H

#include "soc_map.h"

#include <stdint.h>

#define IO ((volatile uint32_t *)IO_BASE)
#define REG(name) IO[REG_##name]

/* The host touches the mailbox only between commands, so it is ordinary memory. */
#define MAILBOX(name) ((uint32_t *)MAILBOX_##name)

/* For code that no trace shows. It is linked behind all else, and so moves no address that a trace does show.
 */
#define SOC_LATE __attribute__((section(".late")))

/* Stalls until the host starts a command. */
static inline void soc_wait(void) {
    (void)REG(WAIT);
    __asm__ volatile("" : : : "memory");
}

/* Zeroes the registers that a call may have left a secret in. They would leak it when next overwritten. */
static inline void soc_scrub_registers(void) {
    __asm__ volatile(".irp r, t0, t1, t2, t3, t4, t5, t6, a0, a1, a2, a3, a4, a5, a6, a7\n"
                     "li \\r, 0\n"
                     ".endr"
                     :
                     :
                     : "t0", "t1", "t2", "t3", "t4", "t5", "t6", "a0", "a1", "a2", "a3", "a4", "a5", "a6",
                       "a7");
}

#ifdef GUARD
/* Lets `word` pass the seal, once. Derive the word that you store afresh after this call: then no fault can
 * make both the same secret. */
static inline void soc_vouch(uint32_t word) {
    REG(VOUCH) = word;
    __asm__ volatile("" : : : "memory");
}
#endif

/* Hands the mailbox back to the host. */
static inline void soc_answer(uint32_t status) {
#ifdef GUARD
    soc_vouch(status);
    __asm__ volatile("andi %0, %0, 15" : "+r"(status));
#endif
    *MAILBOX(STATUS) = status;
    __asm__ volatile("" : : : "memory");
    REG(DONE) = 0;
}

#endif
