// A fiber is a stack that can be suspended. Each CUDA thread is one; swapcontext would cost a system call a switch.
#pragma once
#include <sys/mman.h>

#include "internal.h"

// Non-null when ThreadSanitizer is loaded.
extern "C" {
__attribute__((weak)) void* __tsan_get_current_fiber();
__attribute__((weak)) void* __tsan_create_fiber(unsigned flags);
__attribute__((weak)) void __tsan_switch_to_fiber(void* fiber, unsigned flags);
__attribute__((weak)) void __tsan_acquire(void* address);
__attribute__((weak)) void __tsan_release(void* address);
void switch_stacks(void** suspended, void* resumed);
}

// Saves the registers that a callee must preserve on one stack and takes them from the other (x86-64 System V).
asm(R"(
    .pushsection .text
switch_stacks:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    pop %rax
    jmp *%rax
    .popsection
)");

namespace emulator {

class Fiber {
  public:
    // Makes this stand for the code that is running now.
    void adopt_caller() { race_detector_fiber = __tsan_get_current_fiber ? __tsan_get_current_fiber() : nullptr; }

    // Makes the next switch to this fiber call `entry`, which must not return. The stack is kept for reuse.
    void restart(void (*entry)()) {
        if (!stack_top) allocate_stack();
        // Six saved registers, the address to jump to, and a null return address that ends stack traces.
        void** frame = reinterpret_cast<void**>(stack_top) - 8;
        for (int slot = 0; slot < 8; slot++) frame[slot] = slot == 6 ? reinterpret_cast<void*>(entry) : nullptr;
        stack_pointer = frame;
    }

    void switch_to(Fiber& other) {
        constexpr unsigned WITHOUT_ORDERING = 1;
        if (__tsan_switch_to_fiber) __tsan_switch_to_fiber(other.race_detector_fiber, WITHOUT_ORDERING);
        switch_stacks(&stack_pointer, other.stack_pointer);
    }

  private:
    void allocate_stack() {
        constexpr size_t BYTES = 256 << 10;
        void* stack = mmap(nullptr, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (stack == MAP_FAILED) fail("the host has no memory for another thread's stack");
        // Staggered tops keep the stacks out of each other's cache sets.
        static unsigned created = 0;
        stack_top = static_cast<char*>(stack) + BYTES - created++ % 64 * 320;
        if (__tsan_create_fiber) race_detector_fiber = __tsan_create_fiber(0);
    }

    char* stack_top = nullptr;
    void* stack_pointer = nullptr;
    void* race_detector_fiber = nullptr;
};

// Tells ThreadSanitizer that what came before each `arrive` precedes what follows a later `depart`.
struct Ordering {
    void arrive() {
        if (__tsan_release) __tsan_release(this);
    }
    void depart() {
        if (__tsan_acquire) __tsan_acquire(this);
    }
    uint64_t unique_address;
};

}  // namespace emulator
