/* The interface of SimpleSerial 2.1, and the numbers of all versions. */
#include <stdint.h>

#define SS_VER_1_0 0
#define SS_VER_1_1 1
#define SS_VER_2_0 2
#define SS_VER_2_1 3

typedef uint8_t handler(uint8_t command, uint8_t option, uint8_t length, uint8_t *data);

void simpleserial_init(void);
int simpleserial_addcmd(char command, unsigned length, handler *function);
void simpleserial_get(void);
void simpleserial_put(char command, uint8_t size, uint8_t *data);
