# Stands in for ChipWhisperer's rules. It has their variables, their defaults and their outputs' names.
ifeq ($(PLATFORM),)
$(error Invalid or empty PLATFORM)
endif
ifneq ($(CRYPTO_TARGET),NONE)
$(error Unknown or blank CRYPTO_TARGET)
endif
SS_VER ?= SS_VER_1_1
OPT ?= s
VPATH += $(FIRMWAREPATH)
SRC += hal.c simpleserial.c
OBJ = $(SRC:%.c=objdir-$(PLATFORM)/%.o)
CFLAGS += -mcpu=cortex-m4 -mthumb -mfloat-abi=soft -O$(OPT) -std=gnu99 -funsigned-char -Wall -Wextra -Werror
CFLAGS += -I. -I$(FIRMWAREPATH) $(CDEFS) -DSS_VER=$(SS_VER)

$(TARGET)-$(PLATFORM).bin: $(TARGET)-$(PLATFORM).elf
	arm-none-eabi-objcopy -O binary $< $@

$(TARGET)-$(PLATFORM).elf: $(OBJ)
	arm-none-eabi-gcc $(CFLAGS) $^ -o $@ --specs=nano.specs -nostartfiles -T $(FIRMWAREPATH)/link.ld

objdir-$(PLATFORM)/%.o: %.c
	mkdir -p $(@D)
	arm-none-eabi-gcc -c $(CFLAGS) $< -o $@
