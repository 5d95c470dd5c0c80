/* The memory of the STM32F303 on a ChipWhisperer Lite. */
ENTRY(reset_handler)
MEMORY {
    flash (rx) : ORIGIN = 0x08000000, LENGTH = 256K
    ram (rw) : ORIGIN = 0x20000000, LENGTH = 40K
}

SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text* .rodata*) } >flash
    .data : { data_start = .; *(.data*) data_end = .; } >ram AT>flash
    .bss : { *(.bss* COMMON) bss_end = .; } >ram
    data_image = LOADADDR(.data);
    stack_top = ORIGIN(ram) + LENGTH(ram);
}
