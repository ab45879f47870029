/* For qsort()'s comparisons, where a subtraction could overflow. Chain them with ?: to break ties. */
#pragma once

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))
