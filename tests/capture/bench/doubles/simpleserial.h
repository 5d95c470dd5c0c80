/* The interface of SimpleSerial 2.1. */
#include <stdint.h>

typedef uint8_t handler(uint8_t command, uint8_t option, uint8_t length, uint8_t *data);

void simpleserial_init(void);
int simpleserial_addcmd(char command, unsigned length, handler *function);
void simpleserial_get(void);
void simpleserial_put(char command, uint8_t size, uint8_t *data);
