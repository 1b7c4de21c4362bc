/* Nothing in libweft.so is torn down at exit, when other threads may still be in OpenBLAS. */
SECTIONS { /DISCARD/ : { *(.fini_array .fini_array.*) } } INSERT AFTER .data;
