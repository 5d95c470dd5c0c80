// Comes before Verilator's library, so that a design can neither end the process nor write to its output.
#pragma once

#include <cstdarg>
#include <cstdio>
#include <fstream>

#define VL_USER_FINISH
#define VL_USER_STOP
#define VL_USER_FATAL
#define VL_USER_WARN
#define VL_PRINTF design_printf
#define VL_VPRINTF design_vprintf

int design_printf(const char *format, ...);
int design_vprintf(const char *format, va_list arguments);
FILE *design_fopen(const char *name, const char *mode);
namespace std {
using ::design_fopen;
}
#define fopen design_fopen
