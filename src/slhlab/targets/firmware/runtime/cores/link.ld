/* For the instruction-set cores. The lab loads each segment at its address, and has the stack elsewhere. */
PHDRS {
    code PT_LOAD FLAGS(5);
    data PT_LOAD FLAGS(6);
    tls PT_TLS;
}

SECTIONS {
    . = CODE_BASE;
    .text : { LONG(0) *(.text*) *(.rodata* .srodata*) . = ALIGN(4); } :code
    .init_array : { KEEP(*(SORT(.init_array*))) } :code
    . = MAX(DATA_BASE, ALIGN(0x2000));
    .data : { *(.data* .sdata*) } :data
    .tdata : ALIGN(16) { *(.tdata* .tbss*) } :data :tls
    .bss : {
        *(.sbss* .bss* COMMON)
        . = ALIGN(16);
        __heap_start = .;
        . += HEAP_BYTES + 16;
        __heap_end = .;
    } :data
    /DISCARD/ : { *(.eh_frame* .ARM.exidx* .ARM.extab*) }
}
