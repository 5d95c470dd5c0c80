/* Code and data from address 0; the stack grows down from the mailbox. */
ENTRY(_start)

PHDRS {
    code PT_LOAD FLAGS(5);
    data PT_LOAD FLAGS(6);
    late PT_LOAD FLAGS(5);
}

SECTIONS {
    . = 0;
    .text : { KEEP(*(.text.start)) *(.text*) *(.rodata* .srodata*) . = ALIGN(4); } :code
    .data : { *(.data* .sdata*) . = ALIGN(4); } :data
    .bss : { __bss_start = .; *(.sbss* .bss* COMMON) . = ALIGN(4); __bss_end = .; } :data
    .late : { *(.late) . = ALIGN(4); __image_end = .; } :late
    /DISCARD/ : { *(.eh_frame*) }
    __stack_top = MAILBOX_BASE;
    ASSERT(__image_end + 0x2000 <= __stack_top, "error: the firmware leaves less than 8 kB of stack")
}
