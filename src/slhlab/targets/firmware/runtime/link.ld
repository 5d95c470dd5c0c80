/* Code, data and heap from address 0. The stack has the rest, down from the mailbox. */
ENTRY(_start)

PHDRS {
    code PT_LOAD FLAGS(5);
    data PT_LOAD FLAGS(6);
    tls PT_TLS;
}

SECTIONS {
    . = 0;
    .text : { KEEP(*(.text.start)) *(.text*) *(.rodata* .srodata*) . = ALIGN(4); __code_end = .; } :code
    .init_array : { __init_array_start = .; KEEP(*(SORT(.init_array*))) __init_array_end = .; } :data
    .data : { *(.data* .sdata*) } :data
    .tdata : ALIGN(16) { __tls_base = .; *(.tdata* .tbss*) } :data :tls
    .bss : { *(.sbss* .bss* COMMON) . = ALIGN(16); } :data
    /DISCARD/ : { *(.eh_frame*) }
    __bss_end = ADDR(.bss) + SIZEOF(.bss);
    __heap_start = __bss_end;
    __heap_end = __heap_start + HEAP_BYTES;
    __stack_top = MAILBOX_BASE;
}
