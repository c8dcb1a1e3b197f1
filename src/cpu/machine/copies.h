/* cp.async, as hr_services describes it. */
#pragma once

#include "cpu/machine/state.h"

void hri_copies_add(hr_thread *thread, uint32_t to, uint64_t from, uint32_t filled,
                    hr_access access);
void hri_copies_commit(hr_thread *thread);
void hri_copies_await(hr_thread *thread, int64_t groups_left);
