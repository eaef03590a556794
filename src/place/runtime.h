/* Asks the CUDA runtime what only it knows, in short-lived processes: rankup never starts CUDA. */
#ifndef RANKUP_PLACE_RUNTIME_H
#define RANKUP_PLACE_RUNTIME_H

#include "place/plan.h"

identify_gpus runtime_identify_gpus;

#endif
