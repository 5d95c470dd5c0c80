# Builds every C file of this folder with ChipWhisperer's HAL, into simpleserial-slhdsa-PLATFORM.hex.
#
#   make PLATFORM=CWLITEARM FIRMWAREPATH=/path/to/chipwhisperer/firmware/mcu
#
# PLATFORM=CWHUSKY is the Husky's SAM4S. With TINY=1 the signer has the toy parameter set of tiny.toml.
TARGET = simpleserial-slhdsa
SRC += $(wildcard *.c)
SS_VER = SS_VER_2_1
CRYPTO_TARGET = NONE

# For a set with longer signatures than 128f, add for example: CDEFS += -DSIGNATURE_BYTES=35664
ifeq ($(TINY),1)
CDEFS += -DHEIGHT=2 -DLAYERS=2 -DFORS_HEIGHT=2 -DFORS_TREES=2
endif

FIRMWAREPATH ?= ..
ifeq ($(wildcard $(FIRMWAREPATH)/Makefile.inc),)
$(error $(FIRMWAREPATH) has no Makefile.inc: set FIRMWAREPATH to the folder firmware/mcu of ChipWhisperer)
endif
include $(FIRMWAREPATH)/Makefile.inc

# Those rules would keep objects that were compiled with other settings.
.PHONY: always
$(OBJ): always
