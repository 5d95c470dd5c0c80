/* What ChipWhisperer's HAL offers to a target's code. */
void platform_init(void);
void init_uart(void);
void trigger_setup(void);
void trigger_high(void);
void trigger_low(void);
char getch(void);
void putch(char c);
