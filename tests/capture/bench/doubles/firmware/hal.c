/* The start from reset, and the HAL's functions. These are empty, since mcu.py does their work. */
#include "hal.h"

#include <string.h>

extern char data_image[], data_start[], data_end[], bss_end[], stack_top[];
int main(void);

void reset_handler(void) {
    memcpy(data_start, data_image, data_end - data_start);
    memset(data_end, 0, bss_end - data_end);
    main();
}

__attribute__((section(".vectors"))) void *const vectors[] = {stack_top, reset_handler};

void platform_init(void) {}
void init_uart(void) {}
void trigger_setup(void) {}
void trigger_high(void) {}
void trigger_low(void) {}

char getch(void) {
    return 0;
}

void putch(char c) {
    (void)c;
}
